"""Apply a primitive to arguments, with parameters that suit their values."""

from collections.abc import Callable, Iterator

import numpy as np

from ccrwatch.ingest.jit import Floats
from ccrwatch.model.formulas.primitives import EXPONENTS, PRIMITIVES, Scale
from ccrwatch.model.formulas.tree import InadmissibleError, Node, Tree, Variable
from ccrwatch.model.search.generation.scales import columns_of, rounded, to_binary

ValuesOf = Callable[[Tree], Floats]

UNARY = tuple(name for name, primitive in PRIMITIVES.items() if 1 in primitive.arity and name != "column")
BINARY = tuple(name for name, primitive in PRIMITIVES.items() if 2 in primitive.arity)


def apply(name: str, arguments: tuple[Tree, ...], values_of: ValuesOf) -> list[Node]:
    """Each admissible one-column tree with this primitive on top. There may be none."""
    if any(argument.scale not in PRIMITIVES[name].takes for argument in arguments):
        return []
    try:
        matrices = list(_parameterised(name, arguments, values_of))
        return [tree for each in matrices for tree in (columns_of(each) if each.columns > 1 else [each])]
    except InadmissibleError:
        return []


def _parameterised(name: str, arguments: tuple[Tree, ...], values_of: ValuesOf) -> Iterator[Node]:
    x = arguments[0]
    if 0 in PRIMITIVES[name].parameters:
        yield Node(name, arguments)
    elif name == "monomial":
        yield from (Node(name, arguments, (exponent,)) for exponent in EXPONENTS)
    elif isinstance(x, Variable) and (name == "onehot" or x.scale == Scale.ORDINAL):
        yield from (matrix for matrix in to_binary(x) if matrix.primitive == name)
    elif name != "onehot":
        quantiles = np.quantile(values_of(x), [0.01, 0.25, 0.5, 0.75, 0.99], method="inverted_cdf")
        knots = tuple(sorted(set(rounded(quantiles, quantiles[-1] - quantiles[0]))))
        centre, width = knots[len(knots) // 2], (knots[-1] - knots[0]) / 4
        if name == "rbf":
            yield Node(name, arguments, (centre, *rounded([width], width)))
        elif name == "polynomial":  # the distance from the centre, and its square
            yield Node(name, arguments, (-centre, 1.0))
            yield Node(name, arguments, (centre**2, -2 * centre, 1.0))
        else:
            yield Node(name, arguments, knots[1:] if name == "cumulative" else knots)
