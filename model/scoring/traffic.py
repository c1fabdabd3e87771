"""How busy a shard is, and what share of the group's traffic that is.

A shard sees only its own records, so it compares their rate with the rate of the whole
history. A change that lasts days is read as the group getting busier; one that lasts
weeks, as the shard's share changing.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from ccrwatch.ingest.batch import DAY_MS, HOUR_MS

_RATE_MEMORY_DAYS = 2.0
_SHARE_MEMORY_DAYS = 28.0
_FIRST_GUESS_DAYS, _FIRST_GUESS_RECORDS = 1 / 24, 100.0  # the weight of "all partitions are alike"
_EVEN_WITHIN = 1.2  # a share this close to 1/P is 1/P: the rest is more likely growth or noise
_LONGEST_LULL = 4.0  # times the usual wait; a longer one is a gap


@dataclass(frozen=True)
class Rhythm:
    """The whole group's records in each hour of an ordinary UTC day."""

    by_hour: list[float]

    def __post_init__(self) -> None:
        if len(self.by_hour) != 24 or min(self.by_hour) < 0 or not 0 < self.per_day < math.inf:
            raise ValueError("its daily rhythm is not 24 counts")

    @staticmethod
    def measure(records_by_hour: Mapping[int, float], start_ms: int, end_ms: int) -> Rhythm:
        """From counts by hour since 1970, leaving out days with no traffic."""
        if end_ms - start_ms < DAY_MS:
            hours = max(end_ms - start_ms, 1000) / HOUR_MS
            return Rhythm([math.fsum(records_by_hour.values()) / hours] * 24)
        records, watched = [0.0] * 24, [0.0] * 24
        for day in sorted({hour // 24 for hour in records_by_hour}):
            for hour in range(day * 24, day * 24 + 24):
                overlap_ms = min((hour + 1) * HOUR_MS, end_ms) - max(hour * HOUR_MS, start_ms)
                records[hour % 24] += records_by_hour.get(hour, 0.0)
                watched[hour % 24] += max(overlap_ms, 0) / HOUR_MS
        return Rhythm([count / max(hours, 1.0) for count, hours in zip(records, watched, strict=True)])

    @cached_property
    def _before_hour(self) -> list[float]:
        return list(accumulate(self.by_hour, initial=0.0))

    @property
    def per_day(self) -> float:
        return self._before_hour[-1]

    @cached_property
    def busiest_hour_days(self) -> float:
        return max(self.by_hour) / self.per_day

    def days(self, time_ms: int) -> float:
        """Time in days, running faster in busy hours."""
        day, within_ms = divmod(time_ms, DAY_MS)
        hour, rest_ms = divmod(within_ms, HOUR_MS)
        return day + (self._before_hour[hour] + self.by_hour[hour] * rest_ms / HOUR_MS) / self.per_day

    def scaled(self, per_day: float) -> Rhythm:
        return Rhythm([count * per_day / self.per_day for count in self.by_hour])


@dataclass
class Traffic:
    partitions: int
    recent_records: float
    recent_days: float
    lasting_records: float
    lasting_days: float
    counted_until_ms: int | None = None

    @staticmethod
    def start(rhythm: Rhythm, partitions: int) -> Traffic:
        even_rate = rhythm.per_day / partitions
        days = max(_FIRST_GUESS_DAYS, _FIRST_GUESS_RECORDS / even_rate)
        return Traffic(partitions, even_rate * days, days, even_rate * days, days)

    @property
    def records_per_day(self) -> float:
        return self.recent_records / self.recent_days

    def share(self, rhythm: Rhythm) -> float:
        measured = self.lasting_records / self.lasting_days / rhythm.per_day
        if self.partitions == 1 or 1 / _EVEN_WITHIN < measured * self.partitions < _EVEN_WITHIN:
            return 1 / self.partitions
        return min(measured, 1.0)

    def count(self, records: int, now_ms: int, rhythm: Rhythm) -> None:
        since_ms = self.counted_until_ms
        if since_ms is None or now_ms < since_ms - DAY_MS:  # the start, or a step back: no rate to read
            self.counted_until_ms = now_ms
            return
        self.counted_until_ms = max(since_ms, now_ms)
        days = rhythm.days(self.counted_until_ms) - rhythm.days(since_ms)
        days = min(days, max(rhythm.busiest_hour_days, _LONGEST_LULL * records / self.records_per_day))
        kept = 1 / (1 + days / _RATE_MEMORY_DAYS)
        self.recent_records = (self.recent_records + records) * kept
        self.recent_days = (self.recent_days + days) * kept
        kept = 1 / (1 + days / _SHARE_MEMORY_DAYS)
        self.lasting_records = (self.lasting_records + records) * kept
        self.lasting_days = (self.lasting_days + days) * kept
