"""The fixed normalisation statistics, from one streaming pass (Selman 2015, §1.1.5)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ccrwatch.ingest.codes import CODES, EMPTY, LAST_BIN
from ccrwatch.ingest.jit import Bytes, Floats, Ints, kernel


@dataclass(frozen=True)
class Statistics:
    counts: Ints  # [feature, code]: how often the history held it
    copy_of: Ints  # the first feature that equalled this one in every record; itself if none did

    @property
    def features(self) -> int:
        return len(self.counts)

    @cached_property
    def constant(self) -> Ints:
        return np.flatnonzero(np.count_nonzero(self.counts, axis=1) <= 1)

    @cached_property
    def usual_codes(self) -> Ints:
        return np.asarray(self.counts.argmax(axis=1))

    @cached_property
    def duplicate(self) -> Ints:
        return np.setdiff1d(np.flatnonzero(self.copy_of != np.arange(self.features)), self.constant)

    @cached_property
    def kept(self) -> Ints:
        """The features that learners use."""
        return np.setdiff1d(np.arange(self.features), np.union1d(self.constant, self.duplicate))

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """Each feature's mean and standard deviation, with codes past the bins read as 0."""
        return _welford(self.counts)


class StatisticsBuilder:
    def __init__(self, slots: int) -> None:
        self._counts = np.zeros((slots, CODES), np.int64)
        self._copy_of = np.zeros(slots, np.int64)

    def add(self, codes: Bytes) -> None:
        count_codes(codes, self._counts)
        start = 0
        while len(followers := np.flatnonzero(self._copy_of != np.arange(len(self._copy_of)))):
            start = _first_difference(codes, start, followers, self._copy_of)
            if start == len(codes):
                break
            # This record tells apart features that were equal so far.
            groups = self._copy_of * CODES + codes[start, : len(self._copy_of)]
            _, leaders, group = np.unique(groups, return_index=True, return_inverse=True)
            self._copy_of = leaders[group]

    def build(self) -> Statistics:
        """Leave off the slots after the last one that was ever filled."""
        filled = np.flatnonzero(self._counts[:, EMPTY + 1 :].any(axis=1))
        features = filled[-1] + 1 if len(filled) else 0
        return Statistics(self._counts[:features], self._copy_of[:features])


@kernel
def count_codes(codes: Bytes, counts: Ints) -> None:
    stripe = 16  # features whose counts stay in the first-level cache together
    for first in range(0, len(counts), stripe):
        for row in range(len(codes)):
            for feature in range(first, min(first + stripe, len(counts))):
                counts[feature, codes[row, feature]] += 1


@kernel
def _first_difference(codes: Bytes, start: int, followers: Ints, copy_of: Ints) -> int:
    """The first record from `start` on in which a feature differs from the one that it has copied."""
    for row in range(start, len(codes)):
        differs = False
        for feature in followers:
            differs |= codes[row, feature] != codes[row, copy_of[feature]]
        if differs:
            return row
    return len(codes)


@kernel
def _welford(counts: Ints) -> tuple[Floats, Floats]:
    """Welford's recurrence, taking all the records that share a code in one step."""
    means, deviations = np.zeros(len(counts)), np.zeros(len(counts))
    for feature in range(len(counts)):
        seen, mean, squares = 0, 0.0, 0.0
        for code in range(CODES):
            count = counts[feature, code]
            if count:
                value = code if code <= LAST_BIN else 0
                seen += count
                gap = value - mean
                mean += gap * count / seen
                squares += count * gap * (value - mean)
        means[feature], deviations[feature] = mean, np.sqrt(squares / max(seen - 1, 1))
    return means, deviations
