"""Records and alerts by day, in any zone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.batch import DAY_MS, HOUR_MS
from ccrwatch.ingest.jit import Flags, Ints
from ccrwatch.model.scoring.policy import Policy

_SLOT_MS = HOUR_MS // 4  # every zone's midnight lies between two of these
_STRAY_SHARE = 0.01


class Period(NamedTuple):
    start_ms: int
    end_ms: int
    days: float  # with traffic; the first and the last count in part


class Calendar:
    def __init__(self, policy: Policy, models: int) -> None:
        self.records: Counter[int] = Counter()  # by day since 1970
        self.alerts: list[Counter[int]] = [Counter() for _ in range(models)]
        self.extents_ms: dict[int, tuple[int, int]] = {}  # each day's first and last record
        self._policy = policy

    def add(self, times_ms: Ints, alerts: Sequence[Flags]) -> None:
        ordered_ms = np.sort(times_ms)
        days = self.days_of(ordered_ms)
        starts = [0, *(np.flatnonzero(days[1:] != days[:-1]) + 1).tolist()]
        for start, stop in zip(starts, [*starts[1:], len(days)], strict=True):
            day, first_ms, last_ms = int(days[start]), int(ordered_ms[start]), int(ordered_ms[stop - 1])
            self.records[day] += stop - start
            earliest_ms, latest_ms = self.extents_ms.get(day, (first_ms, last_ms))
            self.extents_ms[day] = min(earliest_ms, first_ms), max(latest_ms, last_ms)
        for counts, is_alert in zip(self.alerts, alerts, strict=True):
            counts.update(self.days_of(times_ms[is_alert]).tolist())

    def days_of(self, times_ms: Ints) -> Ints:
        if self._policy.zone == "UTC":
            return times_ms // DAY_MS
        slots, places = np.unique(times_ms // _SLOT_MS, return_inverse=True)
        return np.array([self._policy.day(slot * _SLOT_MS) for slot in slots.tolist()], np.int64)[places]

    def period(self) -> Period:
        """A nearly empty day with no busy neighbour holds mistaken timestamps, and is left out."""
        fewest = _STRAY_SHARE * max(self.records.values())
        days = sorted(
            day for day in self.records if max(self.records[day + step] for step in (-1, 0, 1)) >= fewest
        )
        start_ms, end_ms = self.extents_ms[days[0]][0], self.extents_ms[days[-1]][1]
        idle_days = days[-1] - days[0] + 1 - len(days)
        return Period(start_ms, end_ms, max((end_ms - start_ms) / DAY_MS - idle_days, 1 / 86_400))
