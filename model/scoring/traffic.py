"""How busy each partition is, measured from the counts that its scorer reports."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from ccrwatch.ingest.batch import DAY_MS, HOUR_MS
from ccrwatch.ingest.jit import Floats, Ints

UNKNOWN_MS = -(2**62)

_MEMORY_DAYS, _MEMORY_RECORDS = 0.4, 200.0  # whichever is longer
_FIRST_GUESS_DAYS, _FIRST_GUESS_RECORDS = 1 / 24, 30.0  # the weight of "as in history, and evenly spread"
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

    @cached_property
    def _day_shares(self) -> Floats:
        return np.array([records / self.per_day for records in self._before_hour])

    def days(self, times_ms: Ints) -> Floats:
        """Time in days, running faster in busy hours."""
        day, within_ms = np.divmod(times_ms, DAY_MS)
        hour, rest_ms = np.divmod(within_ms, HOUR_MS)
        before, after = self._day_shares[hour], self._day_shares[hour + 1]
        return np.asarray(day + before + (after - before) * (rest_ms / HOUR_MS))

    def share_between(self, start_ms: int, end_ms: int) -> float:
        """Of a day's traffic."""
        start, end = self.days(np.array([start_ms, end_ms])).tolist()
        return float(end - start)

    def scaled(self, per_day: float) -> Rhythm:
        return Rhythm([count * per_day / self.per_day for count in self.by_hour])


@dataclass
class Traffic:
    """By partition, each on its own clock, since in a backlog they are hours apart."""

    records: Floats  # fading, as are the days in which they came
    days: Floats
    unmeasured: Floats  # records since `measured_until_ms`
    measured_until_ms: Ints

    def __post_init__(self) -> None:
        if len({each.shape for each in vars(self).values()}) != 1 or not (self.days > 0).all():
            raise ValueError("its traffic has the wrong shape")

    @staticmethod
    def start(rhythm: Rhythm, partitions: int) -> Traffic:
        days = np.full(partitions, max(_FIRST_GUESS_DAYS, _FIRST_GUESS_RECORDS / rhythm.per_day))
        unknown = np.full(partitions, UNKNOWN_MS)
        return Traffic(days * rhythm.per_day / partitions, days, np.zeros(partitions), unknown)

    @property
    def partitions(self) -> int:
        return len(self.days)

    @property
    def records_per_day(self) -> float:
        return max(math.fsum((self.records / self.days).tolist()), 1e-9)

    @property
    def shares(self) -> Floats:
        return np.asarray(self.records / self.days / self.records_per_day)

    def grow(self, partitions: int) -> None:
        """New partitions have had no traffic so far."""
        added = (0, partitions - self.partitions)
        self.records, self.unmeasured = np.pad(self.records, added), np.pad(self.unmeasured, added)
        self.days = np.pad(self.days, added, "edge")
        self.measured_until_ms = np.pad(self.measured_until_ms, added, "edge")

    def count(self, partitions: Ints, records: Ints, start_ms: int) -> None:
        self.unmeasured[partitions] += records
        self.measured_until_ms[partitions[self.measured_until_ms[partitions] == UNKNOWN_MS]] = start_ms

    def measure(self, clocks_ms: Ints, rhythm: Rhythm) -> None:
        """Divide what has been counted by the time that it took."""
        since_ms, rate = self.measured_until_ms, self.records_per_day
        is_known = clocks_ms != UNKNOWN_MS
        goes_on = is_known & (since_ms != UNKNOWN_MS) & (clocks_ms >= since_ms - DAY_MS)
        until_ms = np.where(goes_on, np.maximum(since_ms, clocks_ms), np.where(is_known, clocks_ms, since_ms))
        # The days that these records should have taken, going by the group or by the partition.
        own_rates = np.maximum(self.records / self.days, rate / self.partitions)
        usual = np.maximum(self.unmeasured / own_rates, math.fsum(self.unmeasured.tolist()) / rate)
        longest = np.maximum(rhythm.busiest_hour_days, _LONGEST_LULL * usual)
        days = np.where(goes_on, np.minimum(rhythm.days(until_ms) - rhythm.days(since_ms), longest), 0.0)
        kept = 1 / (1 + days / max(_MEMORY_DAYS, _MEMORY_RECORDS / rate))
        self.records = (self.records + self.unmeasured * goes_on) * kept
        self.days = (self.days + days) * kept
        self.unmeasured, self.measured_until_ms = self.unmeasured * ~is_known, until_ms
