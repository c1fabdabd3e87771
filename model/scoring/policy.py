"""Which records become alerts: the part of a model that can change without a new fit."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from ccrwatch.ingest.batch import DAY_MS, HOUR_MS
from ccrwatch.ingest.jit import Ints
from ccrwatch.model.core.learner import State
from ccrwatch.model.rules.rule_set import NO_RULE, RuleSet

SCORE, LOSS = RANKS = ("score", "loss")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ZONED_MS = 250_000_000_000_000  # datetime ends in the year 9999
_SLOT_MS = HOUR_MS // 4  # every zone's midnight lies between two of these


@dataclass(frozen=True)
class Policy:
    """So many reviews a day for the whole group or, if `threshold` is set, every score that reaches it."""

    alerts_per_day: float = 100.0
    threshold: float | None = None
    zone: str = "UTC"
    rank: str = SCORE  # what the budget is spent on; the loss is score × amount
    rules: RuleSet | None = None

    def __post_init__(self) -> None:
        if not 0 < self.alerts_per_day < math.inf:
            raise ValueError("alerts per day must be a number above 0")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise ValueError("the threshold must be between 0 and 1")
        if self.rank not in RANKS:
            raise ValueError(f"the rank must be {' or '.join(RANKS)}, not {self.rank!r}")
        if self.rank == LOSS and self.threshold is not None:
            raise ValueError("--rank loss spends a budget, and a threshold has none; give --alerts-per-day")
        ZoneInfo(self.zone)

    def day(self, time_ms: int) -> int:
        """Days since 1970, by the policy's zone."""
        return (time_ms + self._shift_ms(time_ms)) // DAY_MS

    def next_day_ms(self, time_ms: int) -> int:
        """When the day of this time ends."""
        midnight_ms = (self.day(time_ms) + 1) * DAY_MS
        unshifted_ms = midnight_ms - self._shift_ms(time_ms)
        end_ms = midnight_ms - self._shift_ms(unshifted_ms)  # the clocks may change before then
        return end_ms if self.day(end_ms) > self.day(time_ms) else unshifted_ms

    def days(self, times_ms: Ints) -> Ints:
        if self.zone == "UTC":
            return times_ms // DAY_MS
        slots, places = np.unique(times_ms // _SLOT_MS, return_inverse=True)
        return np.array([self.day(slot * _SLOT_MS) for slot in slots.tolist()], np.int64)[places]

    def _shift_ms(self, time_ms: int) -> int:
        if self.zone == "UTC":
            return 0
        moment = _EPOCH + timedelta(milliseconds=min(max(time_ms, 0), _ZONED_MS))
        return (moment.astimezone(ZoneInfo(self.zone)).utcoffset() or timedelta()) // timedelta(
            milliseconds=1
        )

    def rule_name(self, rule: int) -> str | None:
        return self.rules.names[rule] if self.rules and rule != NO_RULE else None

    def state(self) -> State:
        """Defaults that release 0.1 lacked are left out, so that its models keep their ids."""
        state: State = {"alerts_per_day": self.alerts_per_day, "threshold": self.threshold, "zone": self.zone}
        if self.rank != SCORE:
            state["rank"] = self.rank
        return state | ({"rules": self.rules.state()} if self.rules else {})

    @staticmethod
    def restore(state: State) -> Policy:
        policy = Policy(**state)
        return replace(policy, rules=RuleSet.from_state(state["rules"])) if "rules" in state else policy

    def __str__(self) -> str:
        if self.threshold is not None:
            text = f"scores of {self.threshold:g} and above"
        else:
            text = f"{self.alerts_per_day:g} a day ({self.zone}){', by expected loss' * (self.rank == LOSS)}"
        rules = len(self.rules.names) if self.rules else 0
        return f"{text}, with {rules} rule{'s' * (rules > 1)}" if rules else text
