"""The one deterministic step. Live scoring, recovery, backtests and audits all drive a `Shard`."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from ccrwatch.ingest.batch import Batch, id_key, id_keys
from ccrwatch.ingest.jit import Flags, Floats, Ints
from ccrwatch.ingest.verdict import Finding, Verdict
from ccrwatch.model.core.arithmetic import sigmoid, sigmoids
from ccrwatch.model.core.learner import Explanation, Learner, Lesson, Records, State, restore_learner
from ccrwatch.model.core.objective import CASE, CLEARED
from ccrwatch.model.scoring.budget import BINS, Budget, logit_at, logit_just_under
from ccrwatch.model.scoring.event_time import QUORUM, EventTime
from ccrwatch.model.scoring.fitted import Model, gives_finite_scores
from ccrwatch.model.scoring.ledger import Ledger
from ccrwatch.model.scoring.traffic import Traffic

# Raise this with any change to the arithmetic of a shard or a learner.
STEP_VERSION = 1


class NonFiniteError(Exception):
    """The learner has broken down. Discard the shard; only another model will help."""


class Scored(NamedTuple):
    scores: Floats
    alerts: Flags
    explanations: dict[int, Explanation]  # by row, for each alert, if asked for


class VerdictQueue(Protocol):
    """Verdicts that wait, in order, for the shard's event time."""

    def next_due_ms(self) -> int | None:
        """When the first may be applied, or None if there is none."""

    def pop(self, row: int) -> Verdict | None:
        """Take the first, to be applied before that row of the batch. None stands for a bad one."""


def due_ms(verdict: Verdict) -> int:
    """A verdict never comes before its own record, whatever its label says."""
    return max(verdict.labelled_at_ms, verdict.time_ms + 1)


@dataclass
class Shard:
    model: Model
    learner: Learner
    ledger: Ledger
    event_time: EventTime
    traffic: Traffic
    budget: Budget
    learning_since_ms: int | None = None
    sampled: float = 1.0  # the share of real traffic that a backtest's files hold; no part of a snapshot

    @staticmethod
    def start(model: Model, partitions: int, sampled: float = 1.0) -> Shard:
        if sampled < 1:
            policy = replace(model.policy, alerts_per_day=model.policy.alerts_per_day * sampled)
            model = replace(model, policy=policy, rhythm=model.rhythm.scaled(model.rhythm.per_day * sampled))
        shard = Shard(
            model,
            model.new_learner(),
            model.new_ledger(),
            EventTime(model.training.end_ms),
            Traffic.start(model.rhythm, partitions),
            Budget(np.zeros(BINS)),
            sampled=sampled,
        )
        shard._expect_the_models_scores()
        return shard

    def step(self, batch: Batch, verdicts: VerdictQueue | None = None, explain: bool = False) -> Scored:
        """Score and learn the records, applying each verdict as soon as event time reaches it."""
        scored = Scored(np.empty(len(batch)), np.zeros(len(batch), np.bool_), {})
        row = 0
        while True:
            next_due_ms = self._apply_due(verdicts, row) if verdicts else None
            if row == len(batch):
                return scored
            stop = row + self._records_until_a_change(batch.times_ms[row:], next_due_ms)
            self._score(batch[row:stop], row, scored, explain)
            row = stop

    def preview(self, batch: Batch, explain: bool = False) -> Scored:
        """Score at the current threshold, learning and spending nothing: for records outside a sample."""
        scores = sigmoids(self.learner.score(batch.codes))
        alerts = scores >= self.threshold
        rows = np.flatnonzero(alerts).tolist() if explain else []
        return Scored(scores, alerts, {row: self.learner.explain(batch.codes[row]) for row in rows})

    def apply(self, verdict: Verdict) -> None:
        key = id_key(verdict.id)
        standing = self.ledger.finding(key)
        if self.model.frozen or standing == verdict.finding:
            return
        self.ledger.record(key, verdict.finding)
        self.learner.forget(key)  # the store may hold a verdict that has left the ledger
        if verdict.finding != Finding.WITHDRAWN and verdict.codes is not None:
            status = CASE if verdict.finding == Finding.CASE else CLEARED
            backlog = self.learning_since_ms is None or verdict.time_ms < self.learning_since_ms
            now_ms = self.event_time.now_ms
            self.learner.learn(
                Lesson(key, status, verdict.case_type, verdict.time_ms, verdict.codes, now_ms, backlog)
            )

    def promote(self, model: Model, missed: Iterable[Verdict]) -> None:
        """Take another model, then the verdicts that the shard had applied and the model has not seen."""
        self.budget.close_round()
        self.model, self.learner, self.ledger = model, model.new_learner(), model.new_ledger()
        self.learning_since_ms = None
        for verdict in missed:
            self.apply(verdict)
        if self.event_time.known:
            self.learning_since_ms = self.event_time.now_ms
        self._expect_the_models_scores()

    def resize(self, partitions: int) -> None:
        """The input has gained partitions, so the shard's share is to be measured anew."""
        self.budget.close_round()
        self.traffic = Traffic.start(self.model.rhythm, partitions)
        self._open_round()

    @property
    def share(self) -> float:
        return self.traffic.share(self.model.rhythm)

    @property
    def threshold(self) -> float:
        fixed = self.model.policy.threshold
        return sigmoid(logit_at(self.budget.cut)) if fixed is None else fixed

    def state(self) -> State:
        """All but the model, which its owner keeps."""
        if not gives_finite_scores(self.learner, self.model.features):
            raise NonFiniteError
        return {
            "model": self.model.id,
            "learner": {"kind": self.learner.kind, "state": self.learner.state()},
            "ledger": self.ledger.state(),
            "event_time": asdict(self.event_time),
            "traffic": asdict(self.traffic),
            "budget": asdict(self.budget),
            "learning_since_ms": self.learning_since_ms,
        }

    @staticmethod
    def restore(model: Model, state: State) -> Shard:
        if state["model"] != model.id:
            raise ValueError(f"it belongs to model {state['model']}, not {model.id}")
        return Shard(
            model,
            restore_learner(**state["learner"]),
            Ledger.restore(state["ledger"]),
            EventTime(**state["event_time"]),
            Traffic(**state["traffic"]),
            Budget(**state["budget"]),
            state["learning_since_ms"],
        )

    def _apply_due(self, verdicts: VerdictQueue, row: int) -> int | None:
        while (next_due_ms := verdicts.next_due_ms()) is not None:
            if not self.event_time.known or self.event_time.now_ms < next_due_ms:
                return next_due_ms
            if verdict := verdicts.pop(row):
                self.apply(verdict)
        return None

    def _records_until_a_change(self, times_ms: Ints, next_due_ms: int | None) -> int:
        """At least one record, and none past the end of the round or the next verdict."""
        if not self.event_time.known:
            return min(len(times_ms), QUORUM - self.event_time.seen, self.budget.round_left)
        times_ms = times_ms[: self.budget.round_left]
        if next_due_ms is None or max(times_ms.max(), self.event_time.ordered.max()) < next_due_ms:
            return len(times_ms)
        reached = np.flatnonzero(self.event_time.ahead(times_ms) >= next_due_ms)
        return int(reached[0]) + 1 if len(reached) else len(times_ms)

    def _score(self, batch: Batch, first_row: int, scored: Scored, explain: bool) -> None:
        policy = self.model.policy
        records = Records(id_keys(batch.ids), self.event_time.advance(batch.times_ms), batch.codes)
        if self.learning_since_ms is None and self.event_time.known:
            self.learning_since_ms = self.event_time.now_ms
        explanations: dict[int, Explanation] = {}
        if self.model.frozen:
            logits = self.learner.score(batch.codes)
        else:
            weight = 1 / (self.share * self.sampled)
            logits, explanations = self.learner.step(records, weight, self._explain_from(explain))
        if not np.isfinite(logits).all():
            raise NonFiniteError

        scores = sigmoids(logits)
        rows = self.budget.spend(logits, records, batch.times_ms, policy)
        if policy.threshold is not None:  # the budget keeps counting, for a later promotion that uses it
            rows = np.flatnonzero(scores >= policy.threshold).tolist()
        scored.scores[first_row : first_row + len(batch)] = scores
        for row in rows:
            scored.alerts[first_row + row] = True
            if explain:
                found = self.learner.explain(batch.codes[row]) if self.model.frozen else explanations[row]
                scored.explanations[first_row + row] = found
        if self.budget.round_left == 0:
            self.budget.close_round()
            self.traffic.count(self.budget.round_records, self.event_time.now_ms, self.model.rhythm)
            self._open_round()

    def _explain_from(self, explain: bool) -> float:
        if not explain:
            return math.inf
        fixed = self.model.policy.threshold
        return self.budget.lowest_alert_logit if fixed is None else logit_just_under(fixed)

    def _expect_the_models_scores(self) -> None:
        self.budget.expect(self.model.logit_shares, self._alerts_per_day, self.traffic.records_per_day)
        self._open_round()

    def _open_round(self) -> None:
        self.budget.open_round(self._alerts_per_day, self.traffic.records_per_day)

    @property
    def _alerts_per_day(self) -> float:
        return self.model.policy.alerts_per_day * self.share
