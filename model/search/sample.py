"""The records that the search works on."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ccrwatch.ingest.jit import Bytes, Flags, Ints
from ccrwatch.model.core.objective import CASE
from ccrwatch.model.core.training import Status, TrainingSet
from ccrwatch.model.sampling.history import Thinning, draw_balanced

MOST_ROWS = 40_000
_MOST_BYTES = 160 * 2**20


@dataclass(frozen=True)
class SearchSample:
    codes: Bytes  # [record, slot], in time order, with each slot's codes together in memory
    status: Status
    times_ms: Ints
    thinning: Thinning

    def __len__(self) -> int:
        return len(self.status)

    def __getitem__(self, rows: Ints) -> SearchSample:
        codes = self.codes.T.take(rows, axis=1).T
        return replace(self, codes=codes, status=self.status[rows], times_ms=self.times_ms[rows])

    @property
    def is_case(self) -> Flags:
        return np.equal(self.status, CASE)

    def hold_out(self, every: int) -> tuple[SearchSample, SearchSample]:
        """Without every nth case and every nth other record; and those."""
        held_out = np.zeros(len(self), bool)
        held_out[np.argsort(self.is_case, kind="stable")[::every]] = True
        return self[np.flatnonzero(~held_out)], self[np.flatnonzero(held_out)]

    def split(self, share: float) -> tuple[SearchSample, SearchSample]:
        """The earliest share of the real records, and the rest."""
        passed = self.thinning.weights(self.status).cumsum()
        earlier, later = np.split(np.arange(len(self)), [np.searchsorted(passed, share * passed[-1])])
        return self[earlier], self[later]


def draw(history: TrainingSet, seed: int) -> SearchSample:
    most_rows = min(MOST_ROWS, _MOST_BYTES // history.statistics.features)
    thinning, kept = draw_balanced(history, most_rows, seed)
    codes, status, times_ms = map(
        np.concatenate, zip(*((each.codes, each.status, each.times_ms) for each in kept), strict=True)
    )
    order = np.argsort(times_ms, kind="stable")
    return SearchSample(np.asfortranarray(codes[order]), status[order], times_ms[order], thinning)
