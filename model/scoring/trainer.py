"""Reports and verdicts to updates. The live learner stage and the backtest both drive a `Trainer`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

import numpy as np

from ccrwatch.ingest.batch import HOUR_MS, id_key
from ccrwatch.ingest.jit import Floats
from ccrwatch.ingest.verdict import Finding, Verdict
from ccrwatch.model.core.learner import Learner, Lesson, Samples, State, restore_learner
from ccrwatch.model.core.objective import CASE, CLEARED
from ccrwatch.model.scoring.budget import BINS, SHORTEST_PERIOD, Budget
from ccrwatch.model.scoring.exchange import Report, Update
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.model.scoring.group_clock import GroupClock
from ccrwatch.model.scoring.ledger import Ledger
from ccrwatch.model.scoring.traffic import UNKNOWN_MS, Traffic

_LONGEST_PERIOD_MS = 2 * HOUR_MS  # for traffic that is far thinner than was thought


@dataclass
class Trainer:
    model: Model
    learner: Learner
    ledger: Ledger
    clock: GroupClock
    traffic: Traffic
    budget: Budget
    period_start_ms: int = UNKNOWN_MS
    learning_since_ms: int = UNKNOWN_MS
    sampled: float = 1.0  # the share of real traffic that a backtest's files hold; no part of a snapshot
    borrowed_budget: float | None = None  # a shadow spends the live model's; no part of a snapshot
    _update: Update | None = field(default=None, init=False)

    @staticmethod
    def start(model: Model, partitions: int, sampled: float = 1.0) -> Trainer:
        traffic = Traffic.start(model.rhythm.scaled(model.rhythm.per_day * sampled), partitions)
        clock, budget = GroupClock.start(partitions), Budget(np.zeros(BINS))
        trainer = Trainer(
            model, model.new_learner(), model.new_ledger(), clock, traffic, budget, sampled=sampled
        )
        trainer.expect_scores(model.ranked_shares)
        return trainer

    def take(self, report: Report) -> None:
        self.count(report)
        self.observe(report.samples)

    def count(self, report: Report, is_of_this_model: bool = True) -> None:
        """A report from before a promotion counts as traffic, but says nothing of the new model's scores."""
        self.grow(int(report.partitions[-1]) + 1)
        self.clock.note(report)
        self.traffic.count(report.partitions, report.records, report.start_ms)
        self.budget.count_alerts(report.alert_days)
        if not is_of_this_model:
            return
        self.budget.count_scores(report.bins, report.counts, report.over_threshold)
        if self.learning_since_ms == UNKNOWN_MS or UNKNOWN_MS < report.start_ms < self.learning_since_ms:
            self.learning_since_ms = report.start_ms

    def observe(self, samples: Samples) -> None:
        if decided := self.ledger.decided(samples.keys):  # a verdict may overtake its record's sample
            samples = Samples._make(np.delete(column, decided, axis=0) for column in samples)
        if len(samples.keys):
            self.learner.observe(samples._replace(weights=samples.weights / self.sampled))

    def advance(self, behind: Sequence[int] = ()) -> None:
        """After reports. `behind` names the partitions that have a backlog."""
        self.clock.advance(behind)
        if self.period_start_ms == UNKNOWN_MS:
            self.period_start_ms = self.clock.now_ms
        is_late = self.budget.period_records >= SHORTEST_PERIOD and self.clock.now_ms >= self.period_end_ms
        is_new_day = self.model.policy.day(self.now_ms) > self.budget.day
        if self.budget.is_period_over or (self.clock.known and (is_late or is_new_day)):
            self.budget.close_period()
            self.traffic.measure(self.clock.by_partition_ms, self.model.rhythm)
            self._open_period()

    def apply(self, verdict: Verdict) -> None:
        key = id_key(verdict.id)
        if self.model.frozen or self.ledger.finding(key) == verdict.finding:
            return
        self.ledger.record(key, verdict.finding)
        self.learner.forget(key)  # the store may hold a verdict that has left the ledger
        if verdict.finding != Finding.WITHDRAWN and verdict.codes is not None:
            status = CASE if verdict.finding == Finding.CASE else CLEARED
            backlog = (
                self.learning_since_ms == UNKNOWN_MS or verdict.time_ms < self.learning_since_ms - HOUR_MS
            )
            self.learner.learn(
                Lesson(key, status, verdict.case_type, verdict.time_ms, verdict.codes, self.now_ms, backlog)
            )

    def work(self) -> bool:
        """One bounded slice of learning. False if none was due."""
        return not self.model.frozen and self.learner.work(self.now_ms)

    def promote(self, model: Model) -> None:
        """The traffic and the alerts already spent carry over."""
        self.budget.close_period()
        self.model, self.learner, self.ledger = model, model.new_learner(), model.new_ledger()
        self.learning_since_ms = UNKNOWN_MS
        self.expect_scores(model.ranked_shares)

    def take_policy(self, model: Model) -> None:
        """A promotion of the live model with another policy: what has been learned carries over too."""
        self.budget.close_period()
        if model.policy.alerts_per_day != self.model.policy.alerts_per_day:
            self.budget.surplus = 0.0  # it was run up against another budget
        is_ranked_alike, self.model = model.policy.rank == self.model.policy.rank, model
        if is_ranked_alike:
            self._open_period()
        else:
            self.expect_scores(model.ranked_shares)

    def grow(self, partitions: int) -> None:
        if partitions > self.traffic.partitions:
            self.traffic.grow(partitions)
            self.clock.grow(partitions)
            self._update = None

    @property
    def now_ms(self) -> int:
        return self.clock.now_ms if self.clock.known else self.model.training.end_ms

    @property
    def period_end_ms(self) -> int:
        return self.period_start_ms + _LONGEST_PERIOD_MS

    @property
    def update(self) -> Update:
        """The same object until something in it changes."""
        last, budget, predictor = self._update, self.budget, self.learner.predictor
        rule = None if self.model.frozen else self.learner.sampling_rule
        if rule:  # a record of a sampled file already stands for several
            rule = rule._replace(threshold=rule.threshold * self.sampled)
        if not (
            last
            and last.predictor is predictor
            and (last.sampling_rule, last.capped_days) == (rule, budget.capped_days)
        ):
            traffic = self.traffic.records_per_day, self.traffic.shares
            last = Update(
                self.model, predictor, rule, budget.cut, budget.alerts_per_day, *traffic, budget.capped_days
            )
        self._update = last
        return last

    def state(self) -> State:
        """All but the model, which its owner keeps."""
        return {
            "model": self.model.id,
            "learner": {"kind": self.learner.kind, "state": self.learner.state()},
            "ledger": self.ledger.state(),
            "clock": asdict(self.clock),
            "traffic": asdict(self.traffic),
            "budget": asdict(self.budget),
            "period_start_ms": self.period_start_ms,
            "learning_since_ms": self.learning_since_ms,
        }

    def check(self) -> None:
        """Raise ValueError unless its parts fit together."""
        clock, partitions = self.clock, self.traffic.partitions
        if {len(clock.reported_ms), len(clock.reported_at)} != {partitions} or len(clock.by_partition_ms) < 1:
            raise ValueError("its clock does not fit its traffic")
        if self.budget.alerts_per_day <= 0 or self.update.flood_cap(0) < 0:
            raise ValueError("its budget is out of range")

    @staticmethod
    def restore(model: Model, state: State) -> Trainer:
        if state["model"] != model.id:
            raise ValueError(f"it belongs to model {state['model']}, not {model.id}")
        return Trainer(
            model,
            restore_learner(**state["learner"]),
            Ledger.restore(state["ledger"]),
            GroupClock(**state["clock"]),
            Traffic(**state["traffic"]),
            Budget(**state["budget"]),
            state["period_start_ms"],
            state["learning_since_ms"],
        )

    def expect_scores(self, shares: Floats) -> None:
        """Place the threshold by these shares of the bins, until live scores say more."""
        self.budget.expect(shares, self._alerts_per_day, self.traffic.records_per_day)
        self._open_period()

    def _open_period(self) -> None:
        policy, now_ms = self.model.policy, self.now_ms
        day_left = self.model.rhythm.share_between(now_ms, policy.next_day_ms(now_ms))
        self.budget.open_period(
            self._alerts_per_day, self.traffic.records_per_day, policy.day(now_ms), day_left
        )
        self.period_start_ms, self._update = self.clock.now_ms, None

    @property
    def _alerts_per_day(self) -> float:
        return (self.borrowed_budget or self.model.policy.alerts_per_day) * self.sampled
