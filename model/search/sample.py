"""The records that search and fitting work on, drawn from history in one pass."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.jit import Bytes, Flags, Floats, Ints
from ccrwatch.model.core.objective import CASE
from ccrwatch.model.core.training import Examples, TrainingSet

Status = NDArray[np.int8]

MOST_ROWS = 40_000
_MOST_BYTES = 160 * 2**20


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


@dataclass(frozen=True)
class Sample:
    codes: Bytes  # [record, slot], in time order, with each slot's codes together in memory
    status: Status
    times_ms: Ints
    thinning: Thinning

    def __len__(self) -> int:
        return len(self.status)

    def __getitem__(self, rows: Ints) -> Sample:
        codes = self.codes.T.take(rows, axis=1).T
        return replace(self, codes=codes, status=self.status[rows], times_ms=self.times_ms[rows])

    @property
    def is_case(self) -> Flags:
        return np.equal(self.status, CASE)

    def deal(self, every: int) -> tuple[Sample, Sample]:
        """Without every nth case and every nth other record; and those."""
        dealt = np.zeros(len(self), bool)
        dealt[np.argsort(self.is_case, kind="stable")[::every]] = True
        return self[np.flatnonzero(~dealt)], self[np.flatnonzero(dealt)]

    def split(self, share: float) -> tuple[Sample, Sample]:
        """The earliest share of the real records, and the rest."""
        passed = self.thinning.weights(self.status).cumsum()
        earlier, later = np.split(np.arange(len(self)), [np.searchsorted(passed, share * passed[-1])])
        return self[earlier], self[later]


def thin(history: TrainingSet, most_rows: int, seed: int) -> tuple[Thinning, Iterator[Examples]]:
    """About `most_rows` records, with as many cases as fit in a third of them or in the room left over."""
    others = history.records - history.cases
    cases = min(history.cases, max(most_rows // 3, most_rows - others))
    case_share, other_share = cases / history.cases, min(1.0, (most_rows - cases) / others)

    def kept() -> Iterator[Examples]:
        random = np.random.default_rng(seed)
        for examples in history.read():
            shares = np.where(examples.status == CASE, case_share, other_share)
            rows = np.flatnonzero(random.random(len(shares)) < shares)
            yield Examples._make(column[rows] for column in examples)

    return Thinning(1 / case_share, history.unlabelled_weight / other_share), kept()


def draw(history: TrainingSet, seed: int) -> Sample:
    most_rows = min(MOST_ROWS, _MOST_BYTES // history.statistics.features)
    thinning, kept = thin(history, most_rows, seed)
    codes, status, times_ms = map(
        np.concatenate, zip(*((each.codes, each.status, each.times_ms) for each in kept), strict=True)
    )
    order = np.argsort(times_ms, kind="stable")
    return Sample(np.asfortranarray(codes[order]), status[order], times_ms[order], thinning)
