"""Records, alerts and repeats by day, in any zone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.jit import Ints
from ccrwatch.model.scoring.policy import Policy
from ccrwatch.worker.replay.lockstep import Outcome

_STRAY_SHARE = 0.01


class Period(NamedTuple):
    start_ms: int
    end_ms: int
    days: float  # with traffic; the first and the last count in part


class Calendar:
    def __init__(self, policy: Policy, runs: int) -> None:
        self.records: Counter[int] = Counter()  # by day since 1970
        self.alerts: list[Counter[int]] = [Counter() for _ in range(runs)]
        self.repeats: list[Counter[int]] = [Counter() for _ in range(runs)]
        self.extents_ms: dict[int, tuple[int, int]] = {}  # each day's first and last record
        self.days_of = policy.days

    def add(self, times_ms: Ints, outcomes: Sequence[Outcome]) -> None:
        ordered_ms = np.sort(times_ms, kind="stable")  # quick on times that are nearly in order
        days = self.days_of(ordered_ms)
        starts = [0, *(np.flatnonzero(days[1:] != days[:-1]) + 1).tolist()]
        for start, stop in zip(starts, [*starts[1:], len(days)], strict=True):
            day, first_ms, last_ms = int(days[start]), int(ordered_ms[start]), int(ordered_ms[stop - 1])
            self.records[day] += stop - start
            earliest_ms, latest_ms = self.extents_ms.get(day, (first_ms, last_ms))
            self.extents_ms[day] = min(earliest_ms, first_ms), max(latest_ms, last_ms)
        for alerts, repeats, outcome in zip(self.alerts, self.repeats, outcomes, strict=True):
            alerts.update(self.days_of(times_ms[outcome.alerts]).tolist())
            repeats.update(self.days_of(times_ms[outcome.repeats]).tolist())

    def period(self) -> Period:
        """A nearly empty day with no busy neighbour holds mistaken timestamps, and is left out."""
        fewest = _STRAY_SHARE * max(self.records.values())
        days = sorted(
            day for day in self.records if max(self.records[day + step] for step in (-1, 0, 1)) >= fewest
        )
        start_ms, end_ms = self.extents_ms[days[0]][0], self.extents_ms[days[-1]][1]
        idle_days = days[-1] - days[0] + 1 - len(days)
        return Period(start_ms, end_ms, max((end_ms - start_ms) / DAY_MS - idle_days, 1 / 86_400))
