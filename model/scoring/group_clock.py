"""How far the whole group has come in event time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ccrwatch.ingest.jit import Ints
from ccrwatch.model.scoring.exchange import Report
from ccrwatch.model.scoring.traffic import UNKNOWN_MS

_RECENT_REPORTS = 8  # and one for each partition


@dataclass
class GroupClock:
    reported_ms: Ints  # by partition
    reported_at: Ints  # by partition: the count of reports at its latest
    reports: int = 0
    now_ms: int = UNKNOWN_MS  # every record before this has been scored, but for late ones
    latest_ms: int = UNKNOWN_MS  # no record after this has
    behind: list[int] = field(default_factory=list)  # the partitions that have a backlog

    @staticmethod
    def start(partitions: int) -> GroupClock:
        return GroupClock(np.full(partitions, UNKNOWN_MS), np.zeros(partitions, np.int64))

    @property
    def known(self) -> bool:
        return self.now_ms != UNKNOWN_MS

    @property
    def active_ms(self) -> int:
        """How far the furthest partition is, of those that have reported lately."""
        is_active = self.reported_at > self.reports - _RECENT_REPORTS - len(self.reported_ms)
        return int(self.reported_ms[is_active].max())

    @property
    def by_partition_ms(self) -> Ints:
        """A partition with nothing to score is as far as the group."""
        clocks_ms = np.full(len(self.reported_ms), self.now_ms)
        clocks_ms[self.behind] = self.reported_ms[self.behind]
        return clocks_ms

    def grow(self, partitions: int) -> None:
        added = (0, partitions - len(self.reported_ms))
        self.reported_ms = np.pad(self.reported_ms, added, constant_values=UNKNOWN_MS)
        self.reported_at = np.pad(self.reported_at, added)

    def note(self, report: Report) -> None:
        self.reports += 1
        self.reported_ms[report.partitions] = report.clock_ms
        self.reported_at[report.partitions] = self.reports
        self.latest_ms = max(self.latest_ms, report.latest_ms)

    def advance(self, behind: Sequence[int]) -> None:
        """The slowest partition with a backlog sets the time or, with none, the furthest active one."""
        self.behind = list(behind)
        now_ms = int(self.reported_ms[self.behind].min()) if self.behind else self.active_ms
        if now_ms != UNKNOWN_MS:
            self.now_ms = now_ms
