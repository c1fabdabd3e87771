"""A feature's values in a few groups, with the evidence in each."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.jit import Flags, Floats, Ints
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


class Grouping(NamedTuple):
    starts: Floats  # the least value in each group

    @staticmethod
    def of(values: Floats) -> Grouping:
        """Each end that many records share has a group to itself, and the rest are filled equally."""
        levels, counts = np.unique(values, return_counts=True)
        if len(levels) <= _MOST_GROUPS:
            return Grouping(levels)
        heaped = counts[[0, -1]] > len(values) / _MOST_GROUPS / 2
        inner = slice(int(heaped[0]), len(levels) - int(heaped[1]))
        shares = np.linspace(0, 1, _MOST_GROUPS - heaped.sum(), endpoint=False)
        quantiles = np.quantile(levels[inner], shares, weights=counts[inner], method="inverted_cdf")
        return Grouping(np.unique([levels[0], *quantiles, *levels[[0, -1]][heaped]]))

    def places(self, values: Floats) -> Ints:
        return np.searchsorted(self.starts[1:], values, "right")

    def sizes(self, values: Floats, weights: Floats | None = None) -> Floats:
        return np.bincount(self.places(values), weights, len(self.starts)).astype(np.float64)

    def describe(
        self, values: Floats, is_case: Flags, weights: Floats, points_per_unit: float, is_binary: bool
    ) -> list[Group]:
        """`weights` holds the real records that each stands for."""
        records, cases = self.sizes(values, weights), self.sizes(values, weights * is_case)
        case_shares = _shares(self.sizes(values[is_case]))
        other_shares = _shares(self.sizes(values[~is_case]))
        evidence = np.log(case_shares / other_shares)
        points = points_per_unit * self.sizes(values, weights * values) / records + 0.0
        places = self.places(values)
        labels = [_label(values[places == group], is_binary) for group in range(len(self.starts))]
        columns = records, cases, evidence, (case_shares - other_shares) * evidence, points
        return [Group(*row) for row in zip(labels, *(column.tolist() for column in columns), strict=True)]


def _shares(counts: Floats) -> Floats:
    shares: Floats = (counts + _PRIOR_COUNT) / (counts + _PRIOR_COUNT).sum()
    return shares


def _label(values: Floats, is_binary: bool) -> str:
    if is_binary:
        return "yes" if values[0] else "no"
    low, high = (
        number_words(float(f"{end:.4g}") if abs(end) < 1000 else round(end))
        for end in (values.min(), values.max())
    )
    return low if low == high else f"{low} to {high}"
