"""One model on one partition: a shard, and the verdicts that wait for it."""

from __future__ import annotations

import heapq
from collections.abc import Iterable
from enum import IntEnum
from itertools import count
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.batch import HOUR_MS, Batch
from ccrwatch.ingest.jit import Flags, Floats, Ints
from ccrwatch.ingest.verdict import Finding, Verdict
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.model.scoring.reasons import Reason, account_for
from ccrwatch.model.scoring.shard import Scored, Shard
from ccrwatch.worker.jobs.backtest.labelling import Arrival, Marks
from ccrwatch.worker.jobs.backtest.sample import id_draws

_MOST_READINGS, _FEWEST_RECORDS_A_READING = 400, 64


class Outcome(NamedTuple):
    """One model's results on a chunk. Each lane fills in its own rows."""

    scores: Floats
    alerts: Flags
    reasons: dict[int, list[Reason]]  # by row, for the cases that became alerts


class Reading(NamedTuple):
    time_ms: int
    c: float
    threshold: float
    weights: int  # active ones


class _Pause(IntEnum):
    """Why a chunk is cut at one of its rows."""

    EXPLAIN = 0
    OUTSIDE_SAMPLE = 1
    RELEASE = 2


class Lane:
    def __init__(self, model: Model, partitions: int, sampled: float, explains: bool) -> None:
        """`explains` asks for reasons and readings, which only a report shows."""
        self.shard = Shard.start(model, partitions, sampled)
        self.readings: list[Reading] = []
        self.scored_in_hindsight = 0  # records over an hour older than a label that was already learned
        self._explains = explains
        self._waiting = _Waiting()
        self._records_a_reading = max(
            int(self.shard.model.rhythm.per_day / partitions / 2), _FEWEST_RECORDS_A_READING
        )
        self._until_reading = _FEWEST_RECORDS_A_READING

    def run(self, batch: Batch, rows: Ints, marks: Marks, outcome: Outcome) -> None:
        """Score these rows of the batch, and take in the verdicts on all of it."""
        own = batch if len(rows) == len(batch) else batch[rows]
        if own.codes.shape[1] > self.shard.model.features:
            own = Batch(own.ids, own.times_ms, own.codes[:, : self.shard.model.features].copy())
        done = 0
        for row, pause, lesson in self._pauses(batch, rows, marks):
            stop = int(rows.searchsorted(row, "right" if pause == _Pause.RELEASE else "left"))
            self._advance(own[done:stop], rows[done:stop], outcome)
            done = stop
            if pause == _Pause.RELEASE:
                self._wait_for(*marks.lessons[lesson][1:])
                continue
            done += 1
            if pause == _Pause.EXPLAIN:
                self._advance(own[stop:done], rows[stop:done], outcome, explain=True)
            else:
                scored = self.shard.preview(own[stop:done], self._explains)
                self._keep(scored, own[stop:done], rows[stop:done], outcome)
        self._advance(own[done:], rows[done:], outcome)

    @property
    def verdicts_learned(self) -> int:
        return self._waiting.taken

    def read(self) -> Reading:
        summary = self.shard.learner.summary()
        return Reading(self.shard.event_time.now_ms, summary.c, self.shard.threshold, summary.active_weights)

    def _pauses(self, batch: Batch, rows: Ints, marks: Marks) -> list[tuple[int, _Pause, int]]:
        alone: dict[int, _Pause] = {}
        if self._explains:
            cases = (row for row, verdict in marks.standing.items() if verdict.finding == Finding.CASE)
            alone |= dict.fromkeys(_among(rows, cases), _Pause.EXPLAIN)
        if self.shard.sampled < 1:
            # Labelled records are thinned like the rest, or they would take the whole scaled budget.
            named = np.array(_among(rows, marks.named), np.int64)
            outside = named[id_draws(batch.ids[named]) >= self.shard.sampled]
            alone |= dict.fromkeys(outside.tolist(), _Pause.OUTSIDE_SAMPLE)
        pauses = [(row, pause, 0) for row, pause in alone.items()]
        if marks.lessons and not self.shard.model.frozen:
            pauses += self._queue_or_hold_back(batch.times_ms, marks)
        return sorted(pauses)

    def _queue_or_hold_back(self, times_ms: Ints, marks: Marks) -> list[tuple[int, _Pause, int]]:
        """A verdict that could fall due before its own record is held back until that is scored."""
        reached_ms, recent_ms = np.maximum.accumulate(times_ms), self.shard.event_time.ordered.max()
        held = []
        for lesson, (row, arrival, verdict) in enumerate(marks.lessons):
            if arrival.due_ms > max(reached_ms[row], recent_ms):
                self._wait_for(arrival, verdict)
            else:
                held.append((row, _Pause.RELEASE, lesson))
        return held

    def _wait_for(self, arrival: Arrival, verdict: Verdict) -> None:
        if verdict.codes is not None and len(verdict.codes) > self.shard.model.features:
            verdict = verdict._replace(codes=verdict.codes[: self.shard.model.features])
        self._waiting.add(arrival, verdict)

    def _advance(self, batch: Batch, rows: Ints, outcome: Outcome, explain: bool = False) -> None:
        """Step the shard, even through no records: a verdict may be due."""
        while True:
            part, batch = batch[: self._until_reading], batch[self._until_reading :]
            self._keep(self.shard.step(part, self._waiting, explain), part, rows[: len(part)], outcome)
            self.scored_in_hindsight += self._waiting.hindsight(part.times_ms)
            rows = rows[len(part) :]
            self._until_reading -= len(part)
            if self._until_reading == 0:
                self._take_reading()
            if not len(batch):
                return

    def _keep(self, scored: Scored, batch: Batch, rows: Ints, outcome: Outcome) -> None:
        outcome.scores[rows], outcome.alerts[rows] = scored.scores, scored.alerts
        for row, explanation in scored.explanations.items():
            account = account_for(
                explanation, batch.codes[row], self.shard.model, self.shard.learner.formulas
            )
            outcome.reasons[int(rows[row])] = account.reasons

    def _take_reading(self) -> None:
        if self._explains:
            self.readings.append(self.read())
        if len(self.readings) > _MOST_READINGS:
            del self.readings[1::2]
            self._records_a_reading *= 2
        self._until_reading = self._records_a_reading


class _Waiting:
    """The shard's `VerdictQueue`."""

    def __init__(self) -> None:
        self._heap: list[tuple[Arrival, int, Verdict]] = []
        self._added = count()
        self.taken = 0
        self._newest_ms = -(2**62)
        self._applied: list[tuple[int, int]] = [(0, self._newest_ms)]  # in this step: row, newest by then

    def add(self, arrival: Arrival, verdict: Verdict) -> None:
        heapq.heappush(self._heap, (arrival, next(self._added), verdict))

    def next_due_ms(self) -> int | None:
        return self._heap[0][0].due_ms if self._heap else None

    def pop(self, row: int) -> Verdict:
        arrival, _, verdict = heapq.heappop(self._heap)
        self._newest_ms = max(self._newest_ms, arrival.due_ms)
        self.taken += 1
        self._applied.append((row, self._newest_ms))
        return verdict

    def hindsight(self, times_ms: Ints) -> int:
        """Call it after each step, with that step's times."""
        applied, self._applied = self._applied, [(0, self._newest_ms)]
        if not len(times_ms) or times_ms.min() >= self._newest_ms - HOUR_MS:
            return 0
        rows, newest_ms = np.array(applied).T
        known_ms = np.repeat(newest_ms, np.diff(rows, append=len(times_ms)))
        return int(np.count_nonzero(times_ms < known_ms - HOUR_MS))


def _among(rows: Ints, wanted: Iterable[int]) -> list[int]:
    asked = np.fromiter(wanted, np.int64)
    return asked[rows.take(rows.searchsorted(asked), mode="clip") == asked].tolist() if len(rows) else []
