"""Which scores become alerts.

Every record earns a little credit: the shard's part of the daily budget over its records a
day. The threshold is the point that this fraction of recent scores exceeds, moved up while
alerts run ahead of credit. It changes only between *rounds* of a counted number of records,
so the cut of batches cannot matter, and a gap in time earns nothing.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from ccrwatch.ingest.batch import DAY_MS, HOUR_MS
from ccrwatch.ingest.jit import Floats, Ints, Keys, kernel
from ccrwatch.model.core.arithmetic import exp, log, uniform
from ccrwatch.model.core.learner import Records

LOWEST_LOGIT, BINS_PER_LOGIT, BINS = -32.0, 64, 4096

# In alerts. Each is a part of the shard's day, or the constant if that is too few to go by.
_MEMORY_DAYS, _MEMORY = 1.0, 30.0
_PATIENCE_DAYS, _PATIENCE = 0.25, 6.0
_ROUND_DAYS, _ROUND = 0.02, 1.0
_KEPT_AFTER_A_SHIFT = 0.6
_SHORTEST_ROUND, _LONGEST_ROUND = 32, 16_384  # records
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ZONED_MS = 250_000_000_000_000  # datetime ends in the year 9999


@dataclass(frozen=True)
class Policy:
    """So many alerts a day for the whole group or, if `threshold` is set, every score that reaches it."""

    alerts_per_day: float = 100.0
    threshold: float | None = None
    zone: str = "UTC"

    def __post_init__(self) -> None:
        if not 0 < self.alerts_per_day < math.inf:
            raise ValueError("alerts per day must be a number above 0")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise ValueError("the threshold must be between 0 and 1")
        ZoneInfo(self.zone)

    def day(self, time_ms: int) -> int:
        """Days since 1970, by the policy's zone."""
        moment = _EPOCH + timedelta(milliseconds=min(max(time_ms, 0), _ZONED_MS))
        shift = moment.astimezone(ZoneInfo(self.zone)).utcoffset() or timedelta()
        return (time_ms + shift // timedelta(milliseconds=1)) // DAY_MS

    def __str__(self) -> str:
        if self.threshold is not None:
            return f"scores of {self.threshold:g} and above"
        return f"{self.alerts_per_day:g} a day ({self.zone})"


@dataclass
class Budget:
    histogram: Floats  # recent logits
    surplus: float = 0.0  # alerts beyond credit, fading
    day: int = 0
    alerts_today: int = 0
    # Fixed for a round:
    alerts_per_day: float = 0.0
    credit_per_record: float = 0.0
    cut: float = 0.0  # in bins
    round_records: int = 0
    # Counted in a round:
    round_left: int = 0
    round_alerts: int = 0

    def __post_init__(self) -> None:
        if self.histogram.shape != (BINS,) or self.histogram.dtype != np.float64:
            raise ValueError("its score histogram has the wrong shape")

    @property
    def lowest_alert_logit(self) -> float:
        """No logit below this is an alert in this round."""
        return -math.inf if self.cut < 1 else logit_at(math.floor(self.cut)) - 1e-9

    def expect(self, logit_shares: Floats, alerts_per_day: float, records_per_day: float) -> None:
        """Start from the scores that `fit` measured, held half as firmly as the shard's own will be."""
        records = 0.5 * _memory(alerts_per_day) * max(records_per_day / alerts_per_day, 1.0)
        self.histogram = logit_shares * records

    def close_round(self) -> None:
        credit = (self.round_records - self.round_left) * self.credit_per_record
        kept = 1 / (1 + credit / _memory(self.alerts_per_day))
        surplus = self.surplus * kept + self.round_alerts - credit
        # Within bounds, so that a quiet spell does not pay for a flood, nor a flood silence later days.
        self.surplus = min(max(surplus, -self._patience), 2 * self._patience)
        # Past them, the scores have shifted and the old ones mislead.
        self.histogram *= kept if surplus == self.surplus else min(kept, _KEPT_AFTER_A_SHIFT)

    def open_round(self, alerts_per_day: float, records_per_day: float) -> None:
        self.alerts_per_day = alerts_per_day
        self.credit_per_record = min(alerts_per_day / records_per_day, 1.0)
        pace = exp(-self.surplus / self._patience) if self.credit_per_record < 1 else 1.0
        self.cut = cut_for(self.histogram, self.credit_per_record * pace)
        records = max(_ROUND_DAYS * alerts_per_day, _ROUND) / self.credit_per_record
        self.round_records = self.round_left = int(min(max(records, _SHORTEST_ROUND), _LONGEST_ROUND))
        self.round_alerts = 0

    def spend(self, logits: Floats, records: Records, times_ms: Ints, policy: Policy) -> list[int]:
        """The rows that become alerts. They must all fall within the round."""
        self.round_left -= len(logits)
        cap = flood_cap(self.alerts_per_day)
        rows = []
        for row in _count_and_cut(logits, records.keys, self.histogram, self.cut).tolist():
            self.round_alerts += 1  # also past the cap, so that the threshold answers a flood
            time_ms, clock_ms = int(times_ms[row]), int(records.clock_ms[row])
            # The clock trails by a few records, so it dates only those whose own time is far from it.
            day = policy.day(time_ms if abs(time_ms - clock_ms) <= HOUR_MS else clock_ms)
            if day not in (self.day, self.day - 1):  # event time may waver around midnight
                self.day, self.alerts_today = day, 0
            if self.alerts_today < cap:
                self.alerts_today += 1
                rows.append(row)
        return rows

    @property
    def _patience(self) -> float:
        return max(_PATIENCE_DAYS * self.alerts_per_day, _PATIENCE)


def _memory(alerts_per_day: float) -> float:
    return max(_MEMORY_DAYS * alerts_per_day, _MEMORY)


def flood_cap(alerts_per_day: float) -> int:
    """The most alerts that a shard raises in a day: well above what chance gives."""
    return math.ceil(1.5 * alerts_per_day + 2 * math.sqrt(alerts_per_day))


def logit_at(cut: float) -> float:
    return LOWEST_LOGIT + cut / BINS_PER_LOGIT


def logit_just_under(score: float) -> float:
    """A logit whose score is surely below `score`, whatever the rounding."""
    if score < 1e-300:
        return -math.inf
    return log(score / max(1 - score, 1e-15)) - 0.5


@kernel
def bin_of(logit: float) -> int:
    return int(min(max((logit - LOWEST_LOGIT) * BINS_PER_LOGIT, 0.0), BINS - 1.0))


@kernel
def count_logits(logits: Floats, weights: Floats, histogram: Floats) -> None:
    for row in range(len(logits)):
        histogram[bin_of(logits[row])] += weights[row]


@kernel
def cut_for(histogram: Floats, fraction: float) -> float:
    """The place, in bins, above which that fraction of the histogram lies."""
    total = 0.0
    for count in histogram:
        total += count
    wanted = fraction * total
    if fraction < 1:
        for position in range(BINS - 1, -1, -1):
            if histogram[position] > wanted:
                return float(position + 1 - wanted / histogram[position])
            wanted -= histogram[position]
    return 0.0


@kernel
def _count_and_cut(logits: Floats, keys: Keys, histogram: Floats, cut: float) -> Ints:
    rows = np.empty(len(logits), np.int64)
    found = 0
    for row in range(len(logits)):
        position = bin_of(logits[row])
        histogram[position] += 1
        # The id's hash decides within the cut's own bin, so that tied scores cannot flood.
        if position + 1 > cut and position + uniform(keys[row]) >= cut:
            rows[found] = row
            found += 1
    return rows[:found]
