"""The cases to replay, and how rare they are in the real stream (Selman 2015, §4.1.1)."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ccrwatch.ingest.jit import Bytes, Flags, Floats, Keys, kernel
from ccrwatch.model.core.arithmetic import uniform

_STORE_BYTES = 2_500_000
_FEWEST_PLACES, _MOST_PLACES = 256, 16_384
WAITING_PERIODS = 32

COUNTERS = np.dtype(
    [
        ("stored", np.int64),
        ("draws", np.int64),  # of random numbers
        ("cases", np.float64),  # labelled among `records`; both fade as the store turns over
        ("records", np.float64),  # of the whole group, and old enough to have their label
        ("cases_due", np.float64),  # one is replayed when this reaches 1
        ("period", np.int64),
        ("period_ms", np.int64),
    ]
)


def store_capacity(slots: int) -> int:
    bytes_per_case = slots + 17
    return min(max(_STORE_BYTES // bytes_per_case, _FEWEST_PLACES), _MOST_PLACES)


class CaseStore(NamedTuple):
    rows: Bytes
    keys: Keys
    weights: Floats  # above 1 for a type that is labelled less often than the others
    counted: Flags  # whether the case is part of `cases`
    waiting: Floats  # the records of each period within the label delay
    counters: Any  # one record of COUNTERS

    @staticmethod
    def of(
        rows: Bytes, keys: Keys, weights: Floats, records: float, label_delay_ms: int, seed: int
    ) -> CaseStore:
        """A full store: these cases were labelled among so many records."""
        period_ms = max(label_delay_ms // WAITING_PERIODS, 1)
        counters = np.array([(len(rows), seed % 2**20 << 40, len(rows), records, 0, 0, period_ms)], COUNTERS)
        return CaseStore(rows, keys, weights, np.ones(len(rows), bool), np.zeros(WAITING_PERIODS), counters)

    @property
    def stored(self) -> int:
        return int(self.counters["stored"][0])

    def resized(self, places: int) -> CaseStore:
        def resize(column: Any) -> Any:
            resized = np.zeros((places, *column.shape[1:]), column.dtype)
            resized[: self.stored] = column[: self.stored]
            return resized

        rows, keys, weights, counted = map(resize, self._columns)
        return CaseStore(rows, keys, weights, counted, self.waiting, self.counters)

    def find(self, key: int) -> int | None:
        places = np.flatnonzero(self.keys[: self.stored] == np.uint64(key))
        return int(places[0]) if len(places) else None

    def add(self, key: int, row: Bytes, weight: float, counted: bool) -> int:
        """Store a case, in the place of a random one when full. Returns its place."""
        place = self.stored
        if place < len(self.rows):
            self.counters["stored"] += 1
        else:
            place = int(draw(self.counters[0]) * place)
            for count in ("cases", "records"):
                self.counters[count] *= 1 - counted / self.stored
        for column, value in zip(self._columns, (row, key, weight, counted), strict=True):
            column[place] = value
        self.counters["cases"] += counted * weight
        return place

    def remove(self, place: int) -> None:
        self.counters["cases"] -= self.counted[place] * self.weights[place]
        self.counters["stored"] -= 1
        for column in self._columns:
            column[place] = column[self.stored]

    @property
    def _columns(self) -> tuple[Any, ...]:
        return self.rows, self.keys, self.weights, self.counted


@kernel
def draw(counters: Any) -> float:
    counters.draws += 1
    return uniform(counters.draws)


@kernel
def count_record(counters: Any, waiting: Floats, clock_ms: int, weight: float) -> None:
    """A record counts once the label delay has passed; sooner, it would make cases look rarer."""
    period = clock_ms // counters.period_ms
    for passed in range(max(counters.period, period - WAITING_PERIODS), period):
        counters.records += waiting[(passed + 1) % WAITING_PERIODS]
        waiting[(passed + 1) % WAITING_PERIODS] = 0
    counters.period = max(counters.period, period)
    waiting[counters.period % WAITING_PERIODS] += weight


@kernel
def labelled_rate(counters: Any) -> float:
    """Labelled cases per record of the real stream."""
    rate: float = max(counters.cases, 1.0) / max(counters.records, 1.0)
    return rate


@kernel
def oversampling(counters: Any, case_every: float) -> tuple[float, float]:
    """The cases to present per unlabelled record, and ρ: how many times their real rate that is."""
    real_rate = labelled_rate(counters)
    presented_rate = max(1 / case_every, min(real_rate, 1.0))
    return presented_rate, presented_rate / real_rate
