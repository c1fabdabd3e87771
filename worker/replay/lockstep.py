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
from ccrwatch.ingest.jit import Flags, Floats, Ints, Keys, kernel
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
from ccrwatch.worker.replay.look_ahead import LookAhead
from ccrwatch.worker.replay.sample import id_draws

_TURN_DAYS, _LONGEST_TURN_MS = 0.02, 2 * HOUR_MS
_LONGEST_TURN = 8192  # records
_NEVER_MS = 2**63 - 1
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

    def where(self, is_kept: Flags) -> Outcome:
        rows = np.cumsum(is_kept) - 1
        arrays = {
            name: each[..., is_kept] for name, each in self._asdict().items() if isinstance(each, np.ndarray)
        }
        reasons = {int(rows[row]): each for row, each in self.reasons.items() if is_kept[row]}
        return Outcome(**arrays, reasons=reasons, reranked=self.reranked and self.reranked.where(is_kept))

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
        self._ahead = LookAhead()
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
        start, queued, ahead = 0, 0, self._ahead
        ahead.begin(batch.codes, outcome.logits)
        while start < len(batch):
            coming = lesson_rows[queued:] - start, lessons_due_ms[queued:]
            length = self._rest_of_turn(clock_ms[start:], *coming)
            stop = min(start + length, len(batch))
            ahead.reach(self.scorer.update.predictor, start, stop)
            self._score(batch, slice(start, stop), homes, is_counted, outcome.logits, outcome)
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
        due_ms = self._waiting[0][0].due_ms if self._waiting else _NEVER_MS
        late_ms = self.trainer.clock.now_ms + _LONGEST_TURN_MS  # for traffic far thinner than the history's
        late = SHORTEST_PERIOD - self._turn_records - 1, late_ms
        length = self._turn_length - self._turn_records
        return _until_due(clock_ms[:length], due_ms, late, lesson_rows, lessons_due_ms) or length

    def _score(
        self,
        batch: Batch,
        part: slice,
        homes: Ints,
        is_counted: Flags | None,
        logits: Floats,
        outcome: Outcome,
    ) -> None:
        rows: slice | Ints = part
        if is_counted is not None and not is_counted[part].all():
            rows, others = (
                part.start + np.flatnonzero(each) for each in (is_counted[part], ~is_counted[part])
            )
            outcome.fill(others, self.scorer.preview(batch[others], logits[others]))
        scored = self.scorer.step(batch[rows], homes[rows], logits[rows])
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


@kernel
def _until_due(clock_ms: Ints, due_ms: int, late: tuple[int, int], rows: Ints, rows_due_ms: Ints) -> int:
    """The records until the clock reaches a time that is waited for; 0 if it never does.

    `due_ms` is waited for from the start, and each of the others from its row on, as is `late`.
    """
    (late_row, late_ms), taken = late, 0
    for row in range(len(clock_ms)):
        while taken < len(rows) and rows[taken] <= row:
            due_ms, taken = min(due_ms, rows_due_ms[taken]), taken + 1
        if clock_ms[row] >= due_ms or (clock_ms[row] >= late_ms and row >= late_row):
            return row + 1
    return 0


def _reranked(model: Model) -> Model:
    """It is given its scores, so it has nothing to learn."""
    rank = SCORE if model.policy.rank == LOSS else LOSS
    return replace(model, policy=replace(model.policy, rank=rank), frozen=True)
