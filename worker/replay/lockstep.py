"""One model in a backtest: a scorer and a trainer that take turns, and the verdicts that wait for them.

A turn ends after a counted number of records or when event time reaches a verdict, so the
cut of the input changes nothing. Turns do not depend on the policy, and so neither does any score.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.batch import HOUR_MS, Batch
from ccrwatch.ingest.jit import Flags, Floats, Ints, Keys
from ccrwatch.ingest.verdict import Finding, Verdict
from ccrwatch.model.rules.rule_set import NO_RULE
from ccrwatch.model.scoring.budget import SHORTEST_PERIOD
from ccrwatch.model.scoring.event_time import QUORUM
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.model.scoring.policy import LOSS, SCORE
from ccrwatch.model.scoring.reasons import Reason, account_of
from ccrwatch.model.scoring.scorer import Scored, Scorer
from ccrwatch.model.scoring.traffic import UNKNOWN_MS
from ccrwatch.model.scoring.trainer import Trainer
from ccrwatch.worker.replay.labelling import Arrival, Marks
from ccrwatch.worker.replay.sample import id_draws

_TURN_DAYS, _LONGEST_TURN_MS = 0.02, 2 * HOUR_MS
_LONGEST_TURN = 8192  # records
_MOST_READINGS, _FEWEST_RECORDS_A_READING = 400, 64


class Outcome(NamedTuple):
    """One model's results on a chunk."""

    scores: Floats
    alerts: Flags
    repeats: Flags
    logits: Floats
    chosen: Flags  # what the threshold alone would have raised
    held: Flags  # the alerts that a rule held back
    rules: Ints  # the one that decides each record, or NO_RULE
    hits: Flags  # [rule, record]
    entities: Keys  # the first entity's hashes; 0 where there is none
    amounts: Floats  # NaN where there is none
    reasons: dict[int, list[Reason]]  # by row, for the cases that became alerts
    reranked: Outcome | None = None  # of the same scores under the other ranking

    @staticmethod
    def blank(model: Model, batch: Batch) -> Outcome:
        records, rules = len(batch), len(model.policy.rules.names) if model.policy.rules else 0
        scores, logits = np.empty((2, records))
        alerts, repeats, chosen, held = np.zeros((4, records), np.bool_)
        ruled = np.full(records, NO_RULE), np.empty((rules, records), np.bool_)
        columns = model.entities_in(batch), model.amounts_in(batch)
        return Outcome(scores, alerts, repeats, logits, chosen, held, *ruled, *columns, {})

    def fill(self, rows: slice | Ints, scored: Scored) -> None:
        self.scores[rows], self.alerts[rows], self.repeats[rows] = (
            scored.scores,
            scored.alerts,
            scored.repeats,
        )
        self.logits[rows], self.chosen[rows] = scored.logits, scored.chosen
        if len(self.hits):
            self.held[rows], self.rules[rows] = scored.held, scored.ruling.rule
            self.hits[:, rows] = scored.ruling.hits


class Reading(NamedTuple):
    time_ms: int
    c: float
    threshold: float
    weights: int  # active ones


class Lockstep:
    def __init__(
        self, model: Model, partitions: int, sampled: float, explains: bool, reranks: bool = False
    ) -> None:
        """`explains` asks for reasons and readings, which a report shows, and `reranks` for both rankings."""
        self.trainer = Trainer.start(model, partitions, sampled)
        self.scorer = Scorer(self.trainer.update, range(partitions))
        self.readings: list[Reading] = []
        self.verdicts_learned = 0
        self.scored_in_hindsight = 0  # records over an hour older than a label that was already learned
        self._explains = explains
        self._waiting: list[tuple[Arrival, int, Verdict]] = []
        self._added = count()
        self._newest_label_ms = UNKNOWN_MS
        self._reranked = Lockstep(_reranked(model), partitions, sampled, False) if reranks else None
        records = int(_TURN_DAYS * model.rhythm.per_day * sampled)
        self._turn_length, self._turn_records = min(max(records, SHORTEST_PERIOD), _LONGEST_TURN), 0
        self._records_a_reading = max(int(model.rhythm.per_day * sampled / 2), _FEWEST_RECORDS_A_READING)
        self._until_reading = _FEWEST_RECORDS_A_READING

    def run(self, batch: Batch, homes: Ints, marks: Marks) -> Outcome:
        """Score the batch, whose records lie in the partitions `homes`, and take in its verdicts."""
        features = self.trainer.model.features
        if batch.codes.shape[1] > features:
            batch = replace(batch, codes=batch.codes[:, :features].copy())
        outcome = Outcome.blank(self.trainer.model, batch)
        if self._reranked:
            outcome = outcome._replace(reranked=Outcome.blank(self.trainer.model, batch))
        is_counted = self._counted(batch, marks)
        clock_ms = self._clock_ahead(batch, is_counted)
        lessons = [] if self.trainer.model.frozen else marks.lessons
        lesson_rows = np.array([row for row, _, _ in lessons], np.int64)
        lessons_due_ms = np.array([arrival.due_ms for _, arrival, _ in lessons], np.int64)
        start = queued = 0
        while start < len(batch):
            coming = lesson_rows[queued:] - start, lessons_due_ms[queued:]
            length = self._rest_of_turn(clock_ms[start:], *coming)
            stop = min(start + length, len(batch))
            self._score(batch, slice(start, stop), homes, is_counted, None, outcome)
            if self._reranked and outcome.reranked:
                self._reranked._score(
                    batch, slice(start, stop), homes, is_counted, outcome.logits, outcome.reranked
                )
            if self._explains:
                self._explain(batch, slice(start, stop), marks, outcome)
            ready = int(lesson_rows.searchsorted(stop))
            self.expect(lesson[1:] for lesson in lessons[queued:ready])
            self._turn_records += stop - start
            if stop == start + length:
                self._learn()
            start, queued = stop, ready
        return outcome

    def expect(self, verdicts: Iterable[tuple[Arrival, Verdict]]) -> None:
        """Verdicts on records that have been scored, or that the model was fitted on."""
        for arrival, verdict in verdicts:
            if verdict.codes is not None:
                verdict = verdict._replace(codes=verdict.codes[: self.trainer.model.features])
            heapq.heappush(self._waiting, (arrival, next(self._added), verdict))

    def read(self) -> Reading:
        summary, threshold = self.trainer.learner.summary(), self.scorer.update.threshold
        return Reading(self.scorer.event_time.now_ms, summary.c, threshold, summary.active_weights)

    def _counted(self, batch: Batch, marks: Marks) -> Flags | None:
        """A sampled file's labelled records are thinned like the rest, or they would take the budget."""
        if self.trainer.sampled == 1:
            return None
        is_counted, named = np.ones(len(batch), np.bool_), np.array(marks.named, np.int64)
        is_counted[named] = id_draws(batch.ids[named]) < self.trainer.sampled
        return is_counted

    def _clock_ahead(self, batch: Batch, is_counted: Flags | None) -> Ints:
        """The scorer's event time after each record; UNKNOWN_MS where it has none or does not move."""
        event_time, rows = self.scorer.event_time, slice(None) if is_counted is None else is_counted
        ahead_ms = event_time.ahead(batch.times_ms[rows])
        ahead_ms[: max(QUORUM - 1 - event_time.seen, 0)] = UNKNOWN_MS
        clock_ms = np.full(len(batch), UNKNOWN_MS)
        clock_ms[rows] = ahead_ms
        return clock_ms

    def _rest_of_turn(self, clock_ms: Ints, lesson_rows: Ints, lessons_due_ms: Ints) -> int:
        """The records until the trainer's turn: at least one, and perhaps more than there are."""
        length = self._turn_length - self._turn_records
        latest_ms = clock_ms[:length].max()
        late_ms = self.trainer.clock.now_ms + _LONGEST_TURN_MS  # for traffic far thinner than the history's
        waits = [(max(SHORTEST_PERIOD - self._turn_records - 1, 0), late_ms)]
        waits += [(0, self._waiting[0][0].due_ms)] if self._waiting else []
        near = np.flatnonzero(lessons_due_ms[: lesson_rows.searchsorted(length)] <= latest_ms)
        for first, due_ms in [*waits, *zip(lesson_rows[near], lessons_due_ms[near], strict=True)]:
            if due_ms <= latest_ms and first < length:
                reached = np.flatnonzero(clock_ms[first:length] >= due_ms)
                length = int(first + reached[0]) + 1 if len(reached) else length
        return length

    def _score(
        self,
        batch: Batch,
        part: slice,
        homes: Ints,
        is_counted: Flags | None,
        logits: Floats | None,
        outcome: Outcome,
    ) -> None:
        rows: slice | Ints = part
        if is_counted is not None and not is_counted[part].all():
            rows, others = (
                part.start + np.flatnonzero(each) for each in (is_counted[part], ~is_counted[part])
            )
            outcome.fill(
                others, self.scorer.preview(batch[others], None if logits is None else logits[others])
            )
        scored = self.scorer.step(batch[rows], homes[rows], None if logits is None else logits[rows])
        outcome.fill(rows, scored)
        self.scored_in_hindsight += int(
            np.count_nonzero(batch.times_ms[part] < self._newest_label_ms - HOUR_MS)
        )

    def _explain(self, batch: Batch, part: slice, marks: Marks, outcome: Outcome) -> None:
        model, predictor = self.trainer.model, self.scorer.update.predictor
        for row in (part.start + np.flatnonzero(outcome.alerts[part])).tolist():
            if row in marks.standing and marks.standing[row].finding == Finding.CASE:
                outcome.reasons[row] = account_of(batch, row, model, predictor).reasons

    def _learn(self) -> None:
        trainer = self.trainer
        trainer.take(self.scorer.report())
        trainer.advance()
        while self._waiting and self._waiting[0][0].due_ms <= trainer.clock.now_ms:
            arrival, _, verdict = heapq.heappop(self._waiting)
            trainer.apply(verdict)
            self._newest_label_ms = max(self._newest_label_ms, arrival.due_ms)
            self.verdicts_learned += 1
        while trainer.work():
            pass
        self.scorer.update = trainer.update
        self._until_reading -= self._turn_records
        self._turn_records = 0
        if self._reranked:
            self._reranked._learn()
        if self._explains and self._until_reading <= 0:
            self._take_reading()

    def _take_reading(self) -> None:
        self.readings.append(self.read())
        if len(self.readings) > _MOST_READINGS:
            del self.readings[1::2]
            self._records_a_reading *= 2
        self._until_reading = self._records_a_reading


def _reranked(model: Model) -> Model:
    """It is given its scores, so it has nothing to learn."""
    rank = SCORE if model.policy.rank == LOSS else LOSS
    return replace(model, policy=replace(model.policy, rank=rank), frozen=True)
