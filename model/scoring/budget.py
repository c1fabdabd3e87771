"""The group's alert threshold.

Every record earns a little credit: the daily budget over the group's records a day. The
threshold is the point that this fraction of recent scores exceeds, moved up while alerts run
ahead of credit. It is set anew for each *period* of records, and a gap in time earns nothing.
The alerts that it counts are those which open a review on their score: no repeat, and none of a rule's.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from ccrwatch.ingest.jit import Floats, Ints, kernel
from ccrwatch.model.core.arithmetic import exp

LOWEST_LOGIT, BINS_PER_LOGIT, BINS = -32.0, 64, 4096
SHORTEST_PERIOD = 32  # records

# In alerts. Each is a part of a day's budget, or the constant if that is too few to go by.
_MEMORY_DAYS, _MEMORY = 1.0, 30.0
_PATIENCE_DAYS, _PATIENCE = 0.25, 6.0
_PERIOD_DAYS, _PERIOD = 0.02, 1.0
_USUAL_SURPLUS = 0.4  # of the patience; far more than this shows that the scores have shifted
_EVENING_PATIENCE, _LAST_DAYS = 0.7, 0.06  # of the credit that the day has left, and of all of it at least
_SHORTFALL_PATIENCE = 1.5  # times the evening's
_MOST_EXCESS = 2.0  # times the patience
_DAYS_COUNTED = 16  # partitions in a backlog may be this far apart


@dataclass
class Budget:
    histogram: Floats  # recent logits
    surplus: float = 0.0  # alerts beyond credit: today's, or fading if the budget is small
    alerts_by_day: dict[str, int] = field(default_factory=dict)
    # Fixed for a period:
    day: int = 0
    alerts_per_day: float = 0.0
    credit_per_record: float = 0.0
    cut: float = 0.0  # the threshold, in bins
    period_length: int = 0
    # Counted in a period:
    period_records: int = 0
    period_alerts: int = 0
    last_credit: float = 0.0

    def __post_init__(self) -> None:
        if self.histogram.shape != (BINS,) or self.histogram.dtype != np.float64:
            raise ValueError("its score histogram has the wrong shape")

    @property
    def is_period_over(self) -> bool:
        """A flood ends it early."""
        is_flooded = self.period_alerts > self.period_length * self.credit_per_record + self._patience / 2
        return self.period_records >= self.period_length or (is_flooded and self.credit_per_record < 1)

    @property
    def capped_days(self) -> tuple[int, ...]:
        cap = flood_cap(self.alerts_per_day)
        return tuple(int(day) for day, alerts in self.alerts_by_day.items() if alerts >= cap)

    def expect(self, logit_shares: Floats, alerts_per_day: float, records_per_day: float) -> None:
        """Start from the scores that `fit` measured, held half as firmly as live ones will be."""
        records = 0.5 * _memory(alerts_per_day) * max(records_per_day / alerts_per_day, 1.0)
        self.histogram = logit_shares * records

    def count_scores(self, bins: Ints, counts: Ints, over_threshold: int) -> None:
        """`over_threshold` includes what a flood cap held back, so that the threshold answers a flood."""
        self.histogram[bins] += counts
        self.period_records += int(counts.sum())
        self.period_alerts += over_threshold

    def count_alerts(self, days: list[int]) -> None:
        for day in map(str, days):
            self.alerts_by_day[day] = self.alerts_by_day.pop(day, 0) + 1
        for day in list(self.alerts_by_day)[:-_DAYS_COUNTED]:
            del self.alerts_by_day[day]

    def close_period(self) -> None:
        self.last_credit = credit = self.period_records * self.credit_per_record
        fading = credit / _memory(self.alerts_per_day)
        surplus = (
            self.surplus / (1 if _is_daily(self.alerts_per_day) else 1 + fading) + self.period_alerts - credit
        )
        # Within bounds, so that a quiet spell does not pay for a flood, nor a flood silence later days.
        self.surplus = min(max(surplus, -self._patience), 2 * self._patience)
        ratio = surplus / (_USUAL_SURPLUS * self._patience)
        surprise = ratio * ratio
        self.histogram /= 1 + fading * (1 + surprise * surprise)

    def open_period(self, alerts_per_day: float, records_per_day: float, day: int, day_left: float) -> None:
        """`day_left` is the share of the day's traffic that is still to come."""
        if day != self.day and _is_daily(alerts_per_day):
            self.surplus = 0.0
        self.day, self.alerts_per_day = day, alerts_per_day
        self.credit_per_record = min(alerts_per_day / records_per_day, 1.0)
        pace = self._pace(day_left) if self.credit_per_record < 1 else 1.0
        self.cut = cut_for(self.histogram, self.credit_per_record * pace)
        records = max(_PERIOD_DAYS * alerts_per_day, _PERIOD) / self.credit_per_record
        self.period_length = int(min(max(records, SHORTEST_PERIOD), 2**31))
        self.period_records = self.period_alerts = 0

    def _pace(self, day_left: float) -> float:
        """Alerts over credit. A shortfall is made up gently, since scores crowd below the threshold."""
        patience = self._patience
        if _is_daily(self.alerts_per_day):
            evening = max(max(_EVENING_PATIENCE * day_left, _LAST_DAYS) * self.alerts_per_day, _PATIENCE)
            patience = min(patience, evening if self.surplus > 0 else _SHORTFALL_PATIENCE * evening)
        excess = self.surplus / patience
        return exp(-min(excess, _MOST_EXCESS)) if excess > 0 else 1 + min(-excess, _MOST_EXCESS)

    @property
    def _patience(self) -> float:
        """A backlog makes periods long, and a quicker correction would then overshoot."""
        return max(_PATIENCE_DAYS * self.alerts_per_day, _PATIENCE, 1.5 * self.last_credit)


def _is_daily(alerts_per_day: float) -> bool:
    """A budget this large is met day by day, and making up for yesterday would spoil today."""
    return _PATIENCE_DAYS * alerts_per_day >= _PATIENCE


def _memory(alerts_per_day: float) -> float:
    return max(_MEMORY_DAYS * alerts_per_day, _MEMORY)


def flood_cap(alerts_per_day: float) -> int:
    """The most alerts in a day for that budget: well above what chance gives."""
    return math.ceil(1.5 * alerts_per_day + 2 * math.sqrt(alerts_per_day))


def logit_at(cut: float) -> float:
    return LOWEST_LOGIT + cut / BINS_PER_LOGIT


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
