"""Samples of a history that may not fit in memory, each drawn in one pass."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.jit import Floats, Ints
from ccrwatch.model.core.objective import CASE, UNLABELLED
from ccrwatch.model.core.training import Examples, Status, TrainingSet
from ccrwatch.model.sampling.delay import arrived_shares, delays_around
from ccrwatch.model.sampling.store import Rows, Store

_LEAST_MATURITY = 0.05  # so that a history shorter than the label delay still has records


class Thinning(NamedTuple):
    """Cases and other records, each kept at its own rate.

    That leaves the positive-unlabelled likelihood in the same form, with another c and a
    shifted logit. So no fit needs weights, and a difference in loss is a true likelihood ratio.
    """

    case_weight: float = 1.0  # the real records that each one kept stands for
    other_weight: float = 1.0

    def offset(self, c: float) -> float:
        """A logit among the records kept, less the logit in the real stream."""
        return math.log(1 - c + c * self.other_weight / self.case_weight)

    def labelled_share(self, c: float) -> float:
        """What c is among the records kept."""
        return 1 - (1 - c) / math.exp(self.offset(c))

    def weights(self, status: Status) -> Floats:
        return np.where(status == CASE, self.case_weight, self.other_weight)


def maturity(history: TrainingSet, examples: Examples) -> Floats:
    """How much each record counts. An unlabelled one counts by the chance that its label would have come.

    The newest records would otherwise make cases look rarer than they are.
    """
    if history.labels_until_ms is None:
        return np.ones(len(examples.keys))
    shares = arrived_shares(examples.times_ms, delays_around(history.label_delay_ms), history.labels_until_ms)
    return np.where(examples.status == UNLABELLED, np.maximum(shares, _LEAST_MATURITY), 1.0)


def draw_stratified(
    history: TrainingSet, most_cases: int, most_others: int, rng: np.random.Generator
) -> tuple[Thinning, Iterator[Examples]]:
    """A uniform choice of the cases, and another of the other records: all, if they fit.

    The fits that use it have no weights, so an immature record is left out at random instead.
    """
    totals = history.cases, history.records - history.cases
    ranks = [
        np.sort(rng.choice(total, min(total, most), replace=False))
        for total, most in zip(totals, (most_cases, most_others), strict=True)
    ]

    def chosen() -> Iterator[Examples]:
        seen, has_others = [0, 0], False
        for examples in history.read():
            strata: list[Ints] = []
            for stratum, members in enumerate([examples.status == CASE, examples.status != CASE]):
                rows = np.flatnonzero(members)
                first, last = np.searchsorted(ranks[stratum], [seen[stratum], seen[stratum] + len(rows)])
                strata.append(rows[ranks[stratum][first:last] - seen[stratum]])
                seen[stratum] += len(rows)
            cases, others = strata
            if history.labels_until_ms is not None and len(others):
                is_kept = rng.random(len(others)) < maturity(history, examples)[others]
                is_kept[0] |= not has_others  # no fit can do with cases alone
                others, has_others = others[is_kept], True
            rows = np.sort(np.concatenate([cases, others]))
            yield Examples._make(column[rows] for column in examples)

    case_weight, other_weight = (total / len(each) for total, each in zip(totals, ranks, strict=True))
    return Thinning(case_weight, other_weight * history.unlabelled_weight), chosen()


def draw_balanced(history: TrainingSet, most_rows: int, seed: int) -> tuple[Thinning, Iterator[Examples]]:
    """At most `most_rows` records, with as many cases as fit in a third of them or in the room left over."""
    cases = min(history.cases, max(most_rows // 3, most_rows - (history.records - history.cases)))
    return draw_stratified(history, cases, most_rows - cases, np.random.default_rng(seed))


def draw_by_importance(
    history: TrainingSet, importance: Callable[[Rows], Floats], capacity: int, seed: int, spare_columns: int
) -> Store:
    """A weighted store of the records that matter most. Its weights take no account of maturity.

    It holds only the features that are kept, and after them `spare_columns` of zeros.
    """
    kept = history.statistics.kept
    store, seeds = Store(capacity, len(kept) + spare_columns), count(seed + 1)

    def thin() -> None:
        store.thin(importance(store.rows), capacity * 2 // 3, next(seeds))

    for examples in history.read():
        codes = np.zeros((len(examples.keys), len(kept) + spare_columns), np.uint8)
        codes[:, : len(kept)] = examples.codes.take(kept, axis=1)
        rows = Rows(
            examples.keys,
            np.minimum(examples.times_ms, history.end_ms),
            examples.status.astype(np.uint8),
            np.where(examples.status == UNLABELLED, float(history.unlabelled_weight), 1.0),
            codes,
        )
        store.extend(rows, thin)
    return store
