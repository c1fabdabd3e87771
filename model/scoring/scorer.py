"""Records to scores and alerts. Live scoring, restores, backtests and audits all drive a `Scorer`.

The same records and updates in the same order give the same bits, however the records are cut.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.batch import DAY_MS, HOUR_MS, Batch, id_keys
from ccrwatch.ingest.jit import Flags, Floats, Ints, Keys, kernel
from ccrwatch.model.core.arithmetic import sigmoids, uniform
from ccrwatch.model.core.learner import Samples, State
from ccrwatch.model.scoring.budget import BINS, bin_of
from ccrwatch.model.scoring.event_time import QUORUM, EventTime
from ccrwatch.model.scoring.exchange import NonFiniteError, Report, Update
from ccrwatch.model.scoring.traffic import UNKNOWN_MS


class Scored(NamedTuple):
    scores: Floats
    alerts: Flags


@dataclass
class _Unreported:
    records: Ints  # by partition
    histogram: Ints = field(default_factory=lambda: np.zeros(BINS, np.int64))
    start_ms: int = UNKNOWN_MS
    over_threshold: int = 0
    alert_days: list[int] = field(default_factory=list)
    samples: list[Samples] = field(default_factory=list)


class Scorer:
    """A worker has one for each partition. A backtest has one for all, with a flood cap for each."""

    def __init__(self, update: Update, partitions: range, state: State | None = None) -> None:
        self.update, self._partitions = update, partitions
        self.event_time = (
            EventTime(**state["event_time"]) if state else EventTime(update.model.training.end_ms)
        )
        # By partition: a day, and the alerts raised on it.
        self._spent: Ints = state["spent"] if state else np.zeros((len(partitions), 2), np.int64)
        if self._spent.shape != (len(partitions), 2) or self._spent.dtype != np.int64:
            raise ValueError("its count of alerts has the wrong shape")
        self._unreported = _Unreported(np.zeros(len(partitions), np.int64))

    def step(self, batch: Batch, homes: Ints | None = None) -> Scored:
        """`homes` holds each record's partition, if the scorer has several."""
        if not len(batch):
            return Scored(np.zeros(0), np.zeros(0, np.bool_))
        update, unreported, keys = self.update, self._unreported, id_keys(batch.ids)
        logits = update.predictor.score(batch.codes)
        if not np.isfinite(logits).all():
            raise NonFiniteError
        scores = sigmoids(logits)
        first_timed = max(QUORUM - 1 - self.event_time.seen, 0)
        clock_ms = self.event_time.advance(batch.times_ms)
        if unreported.start_ms == UNKNOWN_MS and self.event_time.known:
            unreported.start_ms = int(clock_ms[first_timed])
        unreported.records += len(batch) if homes is None else np.bincount(homes, minlength=len(self._spent))

        # The budget counts under a fixed threshold too, for a later promotion that uses it.
        alerts = np.zeros(len(batch), np.bool_)
        for row in _count_and_cut(logits, keys, unreported.histogram, update.cut).tolist():
            home = 0 if homes is None else int(homes[row])
            alerts[row] = self._spend(home, int(batch.times_ms[row]), int(clock_ms[row]))
        if update.model.policy.threshold is not None:
            alerts = scores >= update.model.policy.threshold
        self._sample(batch, keys, scores, clock_ms)
        return Scored(scores, alerts)

    def preview(self, batch: Batch) -> Scored:
        """Score at the current threshold, counting and spending nothing."""
        scores = sigmoids(self.update.predictor.score(batch.codes))
        return Scored(scores, scores >= self.update.threshold)

    def report(self) -> Report:
        """Hand over what has been counted and sampled."""
        seen, event_time = self._unreported, self.event_time
        self._unreported = _Unreported(np.zeros_like(seen.records))
        bins = np.flatnonzero(seen.histogram)
        return Report(
            partitions=np.arange(self._partitions.start, self._partitions.stop),
            records=seen.records,
            start_ms=seen.start_ms,
            clock_ms=event_time.now_ms if event_time.known else UNKNOWN_MS,
            latest_ms=event_time.latest_ms if event_time.seen else UNKNOWN_MS,
            bins=bins,
            counts=seen.histogram[bins],
            over_threshold=seen.over_threshold,
            alert_days=seen.alert_days,
            samples=_joined(seen.samples, self.update.model.features),
        )

    def state(self) -> State:
        """All but the update, which its owner keeps, and what has not been reported."""
        return {"event_time": asdict(self.event_time), "spent": self._spent}

    def _spend(self, home: int, time_ms: int, clock_ms: int) -> bool:
        """Whether the flood caps let a score above the threshold become an alert."""
        self._unreported.over_threshold += 1
        # The clock trails by a few records, so it dates only those whose own time is far from it.
        own_day = self.update.model.policy.day(time_ms if abs(time_ms - clock_ms) <= HOUR_MS else clock_ms)
        day, spent = self._spent[home].tolist()
        if own_day not in (day, day - 1):  # event time may waver around midnight
            day, spent = own_day, 0
        is_allowed = (
            spent < self.update.flood_cap(self._partitions[home]) and day not in self.update.capped_days
        )
        self._spent[home] = day, spent + is_allowed
        if is_allowed:
            self._unreported.alert_days.append(day)
        return is_allowed

    def _sample(self, batch: Batch, keys: Keys, scores: Floats, clock_ms: Ints) -> None:
        if self.update.sampling_rule is None:
            return
        rows, weights = self.update.sampling_rule.draw(keys, scores)
        if len(rows):
            own_ms, clock_ms = batch.times_ms[rows], clock_ms[rows]
            times_ms = np.where(np.abs(own_ms - clock_ms) <= DAY_MS, own_ms, clock_ms)
            self._unreported.samples.append(Samples(keys[rows], times_ms, weights, batch.codes[rows]))


def _joined(parts: list[Samples], features: int) -> Samples:
    if not parts:
        return Samples(
            np.zeros(0, np.uint64), np.zeros(0, np.int64), np.zeros(0), np.zeros((0, features), np.uint8)
        )
    return parts[0] if len(parts) == 1 else Samples(*map(np.concatenate, zip(*parts, strict=True)))


@kernel
def _count_and_cut(logits: Floats, keys: Keys, histogram: Ints, cut: float) -> Ints:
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
