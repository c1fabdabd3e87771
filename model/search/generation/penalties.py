"""Complexity penalties: the log-likelihood that a feature must gain to be chosen.

The best of N useless candidates gains about ln N by chance. So each choice that went into a
feature (an input, a cut, a group of categories) has a penalty near the logarithm of its options.
"""

import math

from ccrwatch.ingest.jit import kernel
from ccrwatch.model.formulas.tree import Node, Tree, Variable, subtrees
from ccrwatch.model.search.generation.scales import categories

WEIGHT_PENALTY = 1.5
CUT_PENALTY = 3.5
RAMP_PENALTY = 0.5  # ramps with other knots are much alike, and they hold up better than cuts on new records
_JOIN_PENALTY = 1.5  # for each argument after a primitive's first
_CURVE_PENALTY = 1.0


def input_penalty(inputs: int) -> float:
    """Counted once for an input, however many features read it."""
    return math.log(inputs)


def feature_penalty(tree: Tree, surcharge: float = 0.0) -> float:
    """The surcharge is added once for the weight, and each time that the formula names a variable."""
    mentions = sum(isinstance(subtree, Variable) for _, subtree in subtrees(tree))
    return WEIGHT_PENALTY + _parts_penalty(tree) + surcharge * (1 + mentions)


@kernel
def group_penalty(size: int, categories: int) -> float:
    """Groups overlap so much that each further category costs far less than the first."""
    smaller, total = max(min(size, categories - size), 1), max(categories, 1)
    ways = math.lgamma(total + 1) - math.lgamma(smaller + 1) - math.lgamma(total - smaller + 1)
    return 0.3 * math.log(total) + 0.6 * ways


def _parts_penalty(tree: Tree) -> float:
    match tree:
        case Variable():
            return 0.0
        case Node("onehot", (Variable() as variable,)):
            return group_penalty(len(tree.groups[0]), len(categories(variable)))
        case Node("cumulative" | "bands"):
            own = CUT_PENALTY
        case Node("segments", (argument,)):
            own = RAMP_PENALTY + _CURVE_PENALTY * isinstance(argument, Node)
        case Node("negate" | "all" | "product"):
            own = 0.0
        case Node("any") if len(tree.variables) == 1:  # a step with the codes that have no value
            own = -_JOIN_PENALTY / 2
        case _:
            own = _CURVE_PENALTY + len(tree.numbers) / 2
    return own + _JOIN_PENALTY * (len(tree.arguments) - 1) + sum(map(_parts_penalty, tree.arguments))
