"""A tree in words, with the variables' names."""

from itertools import groupby

import numpy as np

from ccrwatch.ingest.jit import Flags
from ccrwatch.model.formulas.primitives import MAX_MAGNITUDE, Scale
from ccrwatch.model.formulas.program import code_table
from ccrwatch.model.formulas.simplify import one_column
from ccrwatch.model.formulas.tree import Node, Tree, Variable

_INFIX = {"all": " and ", "any": " or ", "sum": " + ", "difference": " − ", "product": " × ", "ratio": " / "}
_OPERATORS = (*_INFIX, "inverse", "monomial", "polynomial")
_EXPONENTS = {0.5: "^0.5", 1.5: "^1.5", 2.0: "²", 3.0: "³"}
_MOST_LABELS = 12


def words(tree: Tree) -> str:
    if isinstance(tree, Variable):
        return tree.name
    if _is_condition(tree):
        (variable,) = tree.variables
        return _condition(variable, code_table(tree) > 0)
    match tree:
        case Node("negate", (Node("all" | "any" as joint, parts),)):
            opposite = "any" if joint == "all" else "all"
            return _INFIX[opposite].join(_operand(_opposite(part), opposite) for part in parts)
    if tree.primitive in _INFIX:
        return _INFIX[tree.primitive].join(_operand(argument, tree.primitive) for argument in tree.arguments)
    x, numbers = tree.arguments[0], [number_words(number) for number in tree.numbers]
    match tree.primitive:
        case "column":
            return words(one_column(x, int(tree.numbers[0])))
        case "segments":
            return f"ramp({words(x)}, {' → '.join(numbers)})"
        case "bands":
            return _interval(words(x), tree.numbers[0], tree.numbers[-1])
        case "negate" if isinstance(x, Node) and x.primitive == "bands":
            return _outside(words(x.arguments[0]), *x.numbers)
        case "negate":
            return f"not {_operand(x)}"
        case "polynomial":
            return _polynomial(_operand(x), tree.numbers)
        case "inverse":
            return f"1 / {_operand(x)}"
        case "monomial":
            return _operand(x) + _EXPONENTS[tree.numbers[0]]
    return f"{tree.primitive}({', '.join([words(x), *numbers])})"


def number_words(number: float) -> str:
    text = f"{number:,.0f}" if 1e5 <= abs(number) < 1e15 else f"{number:z,.6g}"
    return text.replace("-", "−")


def _polynomial(x: str, coefficients: tuple[float, ...]) -> str:
    terms = [
        f"{number_words(coefficient)} {power}".strip() if coefficient != 1 or not power else power
        for coefficient, power in zip(coefficients, ("", x, f"{x}²", f"{x}³"), strict=False)
        if coefficient
    ]
    return " + ".join(reversed(terms)).replace("+ −", "− ") or "0"


def _opposite(tree: Tree) -> Tree:
    if isinstance(tree, Node) and tree.primitive == "negate":
        return tree.arguments[0]
    return Node("negate", (tree,))


def _is_condition(tree: Tree) -> bool:
    return tree.scale == Scale.BINARY and len(tree.variables) == 1


def _operand(tree: Tree, within: str = "") -> str:
    text = words(tree)
    if isinstance(tree, Variable):
        return text
    if tree.scale == Scale.BINARY:
        plain = within in ("all", "any") and _INFIX["any" if within == "all" else "all"] not in text
    else:
        plain = tree.primitive == within == "product" or tree.primitive not in _OPERATORS
    return text if plain else f"({text})"


def _condition(variable: Variable, holds: Flags) -> str:
    """Say for which codes a condition holds, however its tree is built."""
    if variable.scale != Scale.LINEAR:
        return _membership(variable, holds)
    valueless = np.isnan(variable.values)
    parts = _intervals(variable, holds)
    all_named = not valueless[list(variable.labels)].all()  # as a variable with few levels has them
    if holds[~valueless].all() or (all_named and (len(parts) > 1 or holds[~valueless].sum() == 1)):
        return _membership(variable, holds)
    named = [label for code, label in variable.labels.items() if holds[code] and valueless[code]]
    return " or ".join(parts + ([f"{variable.name} is {_listed(named)}"] if named else [])) or "never"


def _membership(variable: Variable, holds: Flags) -> str:
    inside = [label for code, label in variable.labels.items() if holds[code]]
    outside = [label for code, label in variable.labels.items() if not holds[code]]
    if outside and (not inside or np.delete(holds, list(variable.labels)).mean() > 0.5):
        return f"{variable.name} is not {_listed(outside)}"
    return f"{variable.name} is {_listed(inside)}" if inside else f"{variable.name} has a value"


def _listed(labels: list[str]) -> str:
    if len(labels) == 1:
        return labels[0]
    more = f" and {len(labels) - _MOST_LABELS} more" if len(labels) > _MOST_LABELS else ""
    return f"in {{{', '.join(labels[:_MOST_LABELS])}{more}}}"


def _intervals(variable: Variable, holds: Flags) -> list[str]:
    order = np.argsort(variable.values, kind="stable")[: np.count_nonzero(~np.isnan(variable.values))]
    runs = [list(run) for _, run in groupby(order, holds.__getitem__)]
    edges = [-MAX_MAGNITUDE, *(variable.values[run[0]] for run in runs[1:]), MAX_MAGNITUDE]
    return [_interval(variable.name, *edges[i : i + 2]) for i, run in enumerate(runs) if holds[run[0]]]


def _interval(name: str, low: float, high: float) -> str:
    if high >= MAX_MAGNITUDE:
        return f"{name} ≥ {number_words(low)}"
    if low == high:  # the highest value: the code for anything above it starts there too
        return f"{name} is {number_words(low)}"
    if low <= -MAX_MAGNITUDE:
        return f"{name} < {number_words(high)}"
    return f"{number_words(low)} ≤ {name} < {number_words(high)}"


def _outside(name: str, low: float, high: float) -> str:
    sides = [(-MAX_MAGNITUDE, low), (high, MAX_MAGNITUDE)]
    return " or ".join(_interval(name, start, end) for start, end in sides if start < end) or "never"
