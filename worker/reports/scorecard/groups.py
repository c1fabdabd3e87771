"""A feature's values in a few groups, with the evidence in each."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.codes import ABOVE_MAXIMUM, BELOW_MINIMUM, EMPTY
from ccrwatch.ingest.jit import Bytes, Flags, Floats, Ints
from ccrwatch.ingest.recipe import features as columns
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.model.formulas.primitives import Scale
from ccrwatch.model.formulas.tree import Feature, Tree, Variable
from ccrwatch.model.formulas.words import number_words

_MOST_GROUPS = 6
_PRIOR_COUNT = 0.5  # added to each count, so that a group without cases has a finite weight of evidence


class Group(NamedTuple):
    label: str
    records: float
    cases: float
    weight_of_evidence: float  # above zero where cases are commoner than on the whole
    information_value: float
    points: float  # the mean over its records


class Spans(NamedTuple):
    """For each record, the least and the most that a feature can be. NaN where an input has no value."""

    low: Floats
    high: Floats
    gap_label: str = "empty"

    @staticmethod
    def of(feature: Feature, values: Floats, codes: Bytes, recipe: Recipe | None) -> Spans:
        """`values` hold a stand-in for an empty cell, and the start of a bin for all that is in it."""
        tree, is_gap, is_all_empty = feature.tree, np.zeros(len(values), np.bool_), True
        for variable in _read_as_numbers(tree):
            own = codes[:, variable.slot]
            is_valueless = np.isnan(variable.values)[own]
            is_all_empty &= bool((own[is_valueless] == EMPTY).all())
            is_gap |= is_valueless
        low = high = values
        if isinstance(tree, Variable) and recipe and tree.slot < len(recipe.features):
            column = recipe.features[tree.slot]
            if isinstance(column, columns.Scale):
                low, high = (ends[codes[:, tree.slot]] for ends in _bin_ends(column, tree.values))
        label = "empty" if is_all_empty else "empty or without a value"
        label = label if len(tree.variables) == 1 else f"an input is {label}"
        return Spans(np.where(is_gap, np.nan, low), high, label)


class Grouping(NamedTuple):
    """Records without a value are a group of their own, after the others."""

    starts: Floats  # the least value in each group

    @staticmethod
    def of(values: Floats) -> Grouping:
        """Each end that many records share has a group to itself, and the rest are filled equally."""
        levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        if len(levels) <= _MOST_GROUPS:
            return Grouping(levels)
        heaped = counts[[0, -1]] > counts.sum() / _MOST_GROUPS / 2
        inner = slice(int(heaped[0]), len(levels) - int(heaped[1]))
        shares = np.linspace(0, 1, _MOST_GROUPS - heaped.sum(), endpoint=False)
        quantiles = np.quantile(levels[inner], shares, weights=counts[inner], method="inverted_cdf")
        return Grouping(np.unique([levels[0], *quantiles, *levels[[0, -1]][heaped]]))

    def places(self, values: Floats) -> Ints:
        return np.where(np.isnan(values), len(self.starts), np.searchsorted(self.starts[1:], values, "right"))

    def sizes(self, values: Floats, weights: Floats | None = None) -> Floats:
        return np.bincount(self.places(values), weights, len(self.starts) + 1).astype(np.float64)

    def describe(
        self, spans: Spans, is_case: Flags, weights: Floats, points: Floats, is_binary: bool
    ) -> list[Group]:
        """`weights` holds the real records that each stands for, and `points` what the feature adds to it."""
        values, places = spans.low, self.places(spans.low)
        held = np.unique(places)
        records, cases = self.sizes(values, weights)[held], self.sizes(values, weights * is_case)[held]
        case_shares = _shares(self.sizes(values[is_case])[held])
        other_shares = _shares(self.sizes(values[~is_case])[held])
        evidence = np.log(case_shares / other_shares)
        means = self.sizes(values, weights * points)[held] / records + 0.0
        labels = [_label(spans, places == group, is_binary) for group in held]
        figures = records, cases, evidence, (case_shares - other_shares) * evidence, means
        return [Group(*row) for row in zip(labels, *(column.tolist() for column in figures), strict=True)]


def _read_as_numbers(tree: Tree) -> set[Variable]:
    """A condition says in its own words what it makes of an empty cell."""
    if isinstance(tree, Variable):
        return {tree}
    return set() if tree.scale == Scale.BINARY else set().union(*map(_read_as_numbers, tree.arguments))


def _bin_ends(column: columns.Scale, values: Floats) -> tuple[Floats, Floats]:
    """By code. A common value with a code of its own goes with the bin that lies round it."""
    low, high = values.copy(), values.copy()
    starts = np.array(list(column.bins.values()))
    low[[BELOW_MINIMUM, *column.bins, ABOVE_MAXIMUM]] = starts[0], *starts, starts[-1]
    high[[BELOW_MINIMUM, ABOVE_MAXIMUM]] = starts[0], column.maximum
    high[list(column.bins)] = np.append(starts[1:] - column.is_whole, column.maximum)
    for code, value in column.top_values.items():
        if starts[0] <= value <= column.maximum:
            low[code] = starts[starts <= value][-1]
    return low, high


def _shares(counts: Floats) -> Floats:
    shares: Floats = (counts + _PRIOR_COUNT) / (counts + _PRIOR_COUNT).sum()
    return shares


def _label(spans: Spans, rows: Flags, is_binary: bool) -> str:
    least, most = float(spans.low[rows].min()), float(spans.high[rows].max())
    if np.isnan(least):
        return spans.gap_label
    if is_binary:
        return "yes" if least else "no"
    low, high = (
        number_words(float(f"{end:.4g}") if abs(end) < 1000 else round(end)) for end in (least, most)
    )
    return low if low == high else f"{low} to {high}"
