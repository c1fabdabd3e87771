"""Records to scores and alerts. Live scoring, restores, backtests and audits all drive a `Scorer`.

The same records and updates in the same order give the same bits, however the records are cut.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.batch import DAY_MS, HOUR_MS, Batch, id_keys
from ccrwatch.ingest.jit import Flags, Floats, Ints, Keys, kernel
from ccrwatch.model.core.arithmetic import uniform
from ccrwatch.model.core.learner import Samples, State
from ccrwatch.model.rules.rule_set import Decisions
from ccrwatch.model.scoring.assessment import Assessment, assess
from ccrwatch.model.scoring.budget import BINS, bin_of
from ccrwatch.model.scoring.entity_days import EntityDays
from ccrwatch.model.scoring.event_time import QUORUM, EventTime
from ccrwatch.model.scoring.exchange import Report, Update
from ccrwatch.model.scoring.money import log_losses
from ccrwatch.model.scoring.policy import LOSS
from ccrwatch.model.scoring.traffic import UNKNOWN_MS

_SUSPECT = 0.1  # losses add up from this score on; adding all would take a sum for every entity


class Scored(NamedTuple):
    scores: Floats
    alerts: Flags
    repeats: Flags  # the alerts that join an open review
    reviews: dict[int, bytes]  # by row, for each repeat: the id of the alert that opened its review
    values: Floats  # what each record was ranked by
    logits: Floats
    chosen: Flags  # what the threshold alone would have raised
    held: Flags  # the alerts that a `never` rule held back
    ruling: Decisions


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
        # By partition: a day, and the reviews charged to it.
        self._spent: Ints = state["spent"] if state else np.zeros((len(partitions), 2), np.int64)
        if self._spent.shape != (len(partitions), 2) or self._spent.dtype != np.int64:
            raise ValueError("its count of alerts has the wrong shape")
        self._reviews = EntityDays[bytes](state and state.get("reviews"))  # the id of the first alert
        self._losses = EntityDays[float](state and state.get("losses"))
        self._unreported = _Unreported(np.zeros(len(partitions), np.int64))

    def step(self, batch: Batch, homes: Ints | None = None, logits: Floats | None = None) -> Scored:
        """`homes` holds each record's partition, if there are several. `logits` replace the predictor's."""
        found = self._assess(batch, logits)
        if not len(batch):
            return self.preview(batch, found.logits)
        keys, clock_ms = id_keys(batch.ids), self._advance(batch.times_ms)
        homes = np.zeros(len(batch), np.int64) if homes is None else homes
        if self.update.model.policy.rank == LOSS:
            self._add_earlier_losses(batch, found, clock_ms)
        is_over = _reach_cut(found.levels, keys, self.update.cut)
        scored = self._decide(batch, found, is_over, homes, clock_ms)
        unreported = self._unreported
        _count(
            found.levels, found.ruling.never, scored.repeats, homes, unreported.histogram, unreported.records
        )
        self._sample(batch, keys, found.scores, clock_ms)
        return scored

    def preview(self, batch: Batch, logits: Floats | None = None) -> Scored:
        """Score at the current threshold, counting and spending nothing. No alert is a repeat."""
        found = self._assess(batch, logits)
        return _scored(found, found.values >= self.update.threshold, {})

    def report(self) -> Report:
        """Hand over what has been counted and sampled."""
        seen, event_time = self._unreported, self.event_time
        self._unreported = _Unreported(np.zeros(len(seen.records), np.int64))
        (bins,) = (seen.histogram > 0).nonzero()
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
            samples=joined_samples(seen.samples, self.update.model.features),
        )

    def state(self) -> State:
        """All but the update, which its owner keeps, and what has not been reported."""
        entity_days = {"reviews": self._reviews.state(), "losses": self._losses.state()}
        return {"event_time": asdict(self.event_time), "spent": self._spent} | entity_days

    def _assess(self, batch: Batch, logits: Floats | None) -> Assessment:
        if logits is None:
            logits = self.update.predictor.score(batch.codes) if len(batch) else np.zeros(0)
        return assess(self.update.model, batch, logits)

    def _advance(self, times_ms: Ints) -> Ints:
        first_timed = max(QUORUM - 1 - self.event_time.seen, 0)
        clock_ms = self.event_time.advance(times_ms)
        if self._unreported.start_ms == UNKNOWN_MS and self.event_time.known:
            self._unreported.start_ms = int(clock_ms[first_timed])
        return clock_ms

    def _add_earlier_losses(self, batch: Batch, found: Assessment, clock_ms: Ints) -> None:
        """One review covers an entity's day, so a suspect record is ranked by the day's loss so far."""
        entities = self.update.model.entities_in(batch)
        rows = np.flatnonzero((found.scores >= _SUSPECT) & (entities != 0) & ~found.ruling.never)
        for row, day, entity in self._entity_days(batch, entities, rows):
            found.values[row] += self._losses.get(day, entity) or 0.0
            self._losses.put(day, entity, found.values.item(row), clock_ms.item(row) // DAY_MS)
        found.levels[rows] = log_losses(found.values[rows])

    def _entity_days(self, batch: Batch, entities: Keys, rows: Ints) -> Iterator[tuple[int, int, int]]:
        days = self.update.model.policy.days(batch.times_ms[rows]).tolist() if len(rows) else []
        return zip(rows.tolist(), days, entities[rows].tolist(), strict=True)

    def _decide(self, batch: Batch, found: Assessment, is_over: Flags, homes: Ints, clock_ms: Ints) -> Scored:
        """In order, for the few records that may become alerts: join a review, or pay for one and open it.

        The budget is charged under a fixed threshold too, for a later promotion that uses it.
        """
        model, always = self.update.model, found.ruling.always
        policy, entities = model.policy, model.entities_in(batch)
        is_fixed = policy.threshold is not None
        is_chosen = is_over.copy() if policy.threshold is None else found.scores >= policy.threshold
        rows = _candidates(is_over, is_chosen, always, found.ruling.never, entities)
        joined = {}
        for row, day, entity in self._entity_days(batch, entities, rows):
            if (first_id := self._reviews.get(day, entity)) is not None:
                if is_chosen[row] or always[row]:
                    joined[row] = first_id
                continue
            if is_over[row]:
                is_paid = self._spend(homes.item(row), batch.times_ms.item(row), clock_ms.item(row))
                is_chosen[row] &= is_paid or is_fixed
            if entity and (is_chosen[row] or always[row]):
                self._reviews.put(day, entity, batch.ids.item(row), clock_ms.item(row) // DAY_MS)
        return _scored(found, is_chosen, joined)

    def _spend(self, home: int, time_ms: int, clock_ms: int) -> bool:
        """Whether the flood caps let a score above the threshold open a review."""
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
            times_ms = _credible_times(batch.times_ms, clock_ms, rows)
            self._unreported.samples.append(Samples(keys[rows], times_ms, weights, batch.codes.take(rows, 0)))


def _scored(found: Assessment, is_chosen: Flags, joined: dict[int, bytes]) -> Scored:
    """`is_chosen` marks the alerts that there would be without rules."""
    ruling, repeats = found.ruling, np.zeros(len(is_chosen), np.bool_)
    for row in joined:
        repeats[row] = True
    is_wanted = is_chosen | ruling.always
    alerts, held = is_wanted & ~ruling.never, is_wanted & ruling.never
    return Scored(found.scores, alerts, repeats, joined, found.values, found.logits, is_chosen, held, ruling)


def joined_samples(parts: list[Samples], features: int) -> Samples:
    if not parts:
        return Samples(
            np.zeros(0, np.uint64), np.zeros(0, np.int64), np.zeros(0), np.zeros((0, features), np.uint8)
        )
    return parts[0] if len(parts) == 1 else Samples(*map(np.concatenate, zip(*parts, strict=True)))


@kernel
def _reach_cut(levels: Floats, keys: Keys, cut: float) -> Flags:
    is_over = np.empty(len(levels), np.bool_)
    for row in range(len(levels)):
        position = bin_of(levels[row])
        # The id's hash decides within the cut's own bin, so that tied scores cannot flood.
        is_over[row] = position + 1 > cut and position + uniform(keys[row]) >= cut
    return is_over


@kernel
def _candidates(is_over: Flags, is_chosen: Flags, always: Flags, never: Flags, entities: Keys) -> Ints:
    """The rows that may pay for a review, open one or join one."""
    rows, count = np.empty(len(is_over), np.int64), 0
    for row in range(len(is_over)):
        if (is_over[row] or ((is_chosen[row] or always[row]) and entities[row] != 0)) and not never[row]:
            rows[count], count = row, count + 1
    return rows[:count]


@kernel
def _credible_times(times_ms: Ints, clock_ms: Ints, rows: Ints) -> Ints:
    """Each of these records' own time or, if that is far from event time, the latter."""
    credible_ms = np.empty(len(rows), np.int64)
    for place, row in enumerate(rows):
        is_near = abs(times_ms[row] - clock_ms[row]) <= DAY_MS
        credible_ms[place] = times_ms[row] if is_near else clock_ms[row]
    return credible_ms


@kernel
def _count(levels: Floats, never: Flags, repeats: Flags, homes: Ints, histogram: Ints, records: Ints) -> None:
    """A repeat moves neither the threshold nor the traffic. What a rule hides is traffic that ranks last."""
    for row in range(len(levels)):
        if not repeats[row]:
            histogram[0 if never[row] else bin_of(levels[row])] += 1
            records[homes[row]] += 1
