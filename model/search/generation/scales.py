"""Scale conversion and the outlier cut."""

from collections.abc import Sequence

import numpy as np

from ccrwatch.ingest.codes import (
    ABOVE_MAXIMUM,
    BELOW_MINIMUM,
    CODES,
    FIRST_BIN,
    LAST_BIN,
    describe_code,
    slot_name,
)
from ccrwatch.ingest.jit import Floats, Ints
from ccrwatch.ingest.recipe import features as rules
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.model.formulas.primitives import MAX_COLUMNS, MAX_MAGNITUDE, Scale
from ccrwatch.model.formulas.tree import Feature, Node, Tree, Variable

_SCALES = {rules.NOMINAL: Scale.NOMINAL, rules.BOOLEAN: Scale.NOMINAL, rules.ORDINAL: Scale.ORDINAL}
_FEW_LEVELS = 16  # an ordered variable with no more than these may also be grouped freely


def describe_slot(slot: int, counts: Ints, recipe: Recipe | None) -> Variable:
    """With no recipe, a bin's number is its value, and other codes have none."""
    seen = np.flatnonzero(counts).tolist()
    if recipe is None or slot >= len(recipe.features):
        name, scale, values = slot_name(slot), Scale.LINEAR, _bin_numbers()
        labels = {code: describe_code(code) for code in seen}
    else:
        column = recipe.features[slot]
        name, scale = column.column, _SCALES.get(column.kind, Scale.LINEAR)
        values = _bin_starts(column) if isinstance(column, rules.Scale) else column.values()
        labels = {code: column.describe(code) for code in seen}
    valued = [code for code in seen if not np.isnan(values[code])]
    if scale == Scale.NOMINAL or not valued:
        return Variable(slot, name, Scale.NOMINAL, np.full(CODES, np.nan), 0.0, labels)
    if scale == Scale.LINEAR and len(seen) > _FEW_LEVELS:
        labels = {code: label for code, label in labels.items() if np.isnan(values[code])}
    median = np.quantile(values[valued], 0.5, weights=counts[valued], method="inverted_cdf")
    return Variable(slot, name, scale, values, float(median), labels)


def categories(variable: Variable) -> list[int]:
    """The codes that may be grouped in any way."""
    return list(variable.labels)


def to_binary(variable: Variable) -> list[Node]:
    """Nominal to one-hot and ordinal to cumulative, as matrices of up to four columns."""
    if variable.scale == Scale.ORDINAL:
        levels = np.unique(variable.values[categories(variable)])
        cuts = levels[~np.isnan(levels)][1:].tolist()
        starts = range(0, len(cuts), MAX_COLUMNS)
        return [Node("cumulative", (variable,), tuple(cuts[at : at + MAX_COLUMNS])) for at in starts]
    groups = [(code,) for code in categories(variable)]
    starts = range(0, len(groups), MAX_COLUMNS)
    return [Node("onehot", (variable,), groups=tuple(groups[at : at + MAX_COLUMNS])) for at in starts]


def columns_of(matrix: Node) -> list[Node]:
    return [Node("column", (matrix,), (number,)) for number in range(1, matrix.columns + 1)]


def threshold(variable: Variable, cut: float, also: Sequence[int]) -> Node:
    """The variable is at least `cut`, or has one of the codes in `also`."""
    step = Node("cumulative", (variable,), (cut,))
    return Node("any", (step, Node("onehot", (variable,), groups=(tuple(also),)))) if also else step


def knots_of(values: Floats, counts: Ints, shares: Floats) -> Floats:
    """Distinct quantiles, rising and rounded for reading."""
    quantiles = np.quantile(values, shares, weights=counts, method="inverted_cdf")
    return np.unique(rounded(quantiles, quantiles[-1] - quantiles[0]))


def rounded(numbers: Sequence[float] | Floats, spread: float) -> tuple[float, ...]:
    """Three significant digits, or more for a number that is large beside the spread."""
    extra = np.log10(np.clip(np.abs(numbers) / max(spread, 1e-100), 1, 1e12)).round().astype(int)
    return tuple(float(f"{number:.{3 + digits}g}") for number, digits in zip(numbers, extra, strict=True))


def cut_outliers(tree: Tree, values: Floats, deviations: float = 3.0) -> Feature:
    """Hold a feature within three standard deviations of its mean, and within the range seen."""
    if is_bounded(tree):
        return Feature(tree)
    mean, reach = values.mean(), deviations * values.std()
    low, high = max(values.min(), mean - reach), min(values.max(), mean + reach)
    return Feature(tree, *sorted(rounded([low, high], high - low)))


def span_of(tree: Tree, values: Floats) -> float:
    """The unit in which a feature's weight gets its prior: its range, without a long tail. 0 if constant."""
    span = float(np.ptp(values) if is_bounded(tree) else min(np.ptp(values), 6 * values.std()))
    return span if span > 1e-9 * max(abs(values[0]), 1e-90) else 0.0


def is_bounded(tree: Tree) -> bool:
    """Whether its values lie between 0 and 1. A rare 1 is then a finding, not an outlier."""
    if isinstance(tree, Variable):
        return False
    if tree.primitive == "product":
        return all(map(is_bounded, tree.arguments))
    return tree.scale == Scale.BINARY or tree.primitive in ("segments", "sigmoid", "rbf")


def _bin_numbers() -> Floats:
    values = np.full(CODES, np.nan)
    values[FIRST_BIN : LAST_BIN + 1] = range(FIRST_BIN, LAST_BIN + 1)
    values[BELOW_MINIMUM], values[ABOVE_MAXIMUM] = FIRST_BIN - 0.5, LAST_BIN + 0.5
    return values


def _bin_starts(column: rules.Scale) -> Floats:
    """A bin is read as its lower edge, so that a threshold on the bins is true of the real values.

    The least and the greatest value seen may be wild, so they are drawn in towards their neighbours.
    """
    values, edges = column.values(), list(column.bins.values())
    values[list(column.bins)] = edges
    if len(edges) > _FEW_LEVELS:
        ends = [next(iter(column.bins)), BELOW_MINIMUM, ABOVE_MAXIMUM]
        values[ends] = values[ends].clip(2 * edges[1] - edges[3], 2 * edges[-1] - edges[-3])
    return values.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
