"""What is kept of a replay, to judge it by. Memory grows with the labels and days, not the records."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from ccrwatch.ingest.jit import Flags, Floats, Ints, Keys
from ccrwatch.ingest.verdict import Finding
from ccrwatch.model.evaluation.card_precision import CardPrecision
from ccrwatch.model.scoring.reasons import Reason
from ccrwatch.worker.replay.lockstep import Outcome
from ccrwatch.worker.replay.replay import Plan, Step
from ccrwatch.worker.replay.sample import HashSample
from ccrwatch.worker.reports.backtest.results.calendar import Calendar
from ccrwatch.worker.reports.backtest.results.rules import RuleTally

_EXAMPLES = 10
_SCORES_A_BLOCK = 1 << 17


class Named(NamedTuple):
    """The records that a label names."""

    ids: np.ndarray
    times_ms: Ints
    is_case: Flags
    is_cleared: Flags
    case_types: np.ndarray
    delays_ms: Ints  # until the verdict that it is judged by
    scores: Floats  # [record, model]
    alerts: Flags  # [record, run], as are the rest
    repeats: Flags
    entities: Keys
    amounts: Floats


class Example(NamedTuple):
    score: float
    id: str
    time_ms: int
    case_type: str
    reasons: list[Reason]


class Evidence:
    def __init__(self, plan: Plan, scratch: IO[bytes]) -> None:
        """`scratch` takes 8 bytes for each record and model, and 8 more if the model learns."""
        self.models = len(plan.models) + len(plan.if_frozen)  # the frozen runs count as further models
        runs = self.models + len(plan.reranked)  # these come last, and have no scores of their own
        self.calendar = Calendar(next(iter(plan.models.values())).policy, runs)
        self.has_amounts, self.has_entities = [False] * runs, [False] * runs
        policies = [model.policy for model in plan.models.values()]
        self.rules = [RuleTally(policy.rules) if policy.rules else None for policy in policies]
        self.cards = [CardPrecision(max(round(policy.alerts_per_day), 1)) for policy in policies]
        self._ranks_cards = plan.sampled == 1 and bool(plan.labelling.judge.by_id)
        self.drift_sample = HashSample(plan.features) if plan.explains else None
        # By model: the caught cases with the highest scores, and how often each feature led a caught case.
        self.examples: list[list[Example]] = [[] for _ in plan.models]
        self.leading_reasons: list[Counter[str]] = [Counter() for _ in plan.models]
        self.cases_outside_truth = 0
        self._named: list[Named] = []
        self._scratch = scratch

    def add(self, step: Step) -> None:
        batch, marks, outcomes = step.batch, step.marks, step.outcomes + step.frozen_outcomes
        runs = outcomes + [outcome.reranked for outcome in step.outcomes if outcome.reranked]
        self.calendar.add(batch.times_ms, runs)
        self._tally_decisions(step, runs)
        if self.drift_sample:
            self.drift_sample.add(batch)
        scores = np.column_stack([outcome.scores for outcome in outcomes])
        if marks.named or not self._named:
            self._named.append(_named(step, scores, runs))
            scores = np.delete(scores, marks.named, axis=0)
        self._scratch.write(scores.tobytes())
        taught = {row: verdict.finding for row, _, verdict in marks.lessons}
        self.cases_outside_truth += sum(
            finding == Finding.CASE and row not in marks.standing for row, finding in taught.items()
        )
        self._keep_reasons(step)

    @property
    def named(self) -> Named:
        if len(self._named) > 1:
            self._named = [Named(*map(np.concatenate, zip(*self._named, strict=True)))]
        return self._named[0]

    def unnamed_scores(self, model: int) -> Iterator[Floats]:
        """In blocks of one length, so that sums do not depend on how the input was cut."""
        self._scratch.seek(0)
        while block := self._scratch.read(_SCORES_A_BLOCK * self.models * 8):
            yield np.frombuffer(block)[model :: self.models]

    def _tally_decisions(self, step: Step, runs: list[Outcome]) -> None:
        for run, outcome in enumerate(runs):
            self.has_amounts[run] = self.has_amounts[run] or bool(np.isfinite(outcome.amounts).any())
            self.has_entities[run] = self.has_entities[run] or bool(outcome.entities.any())
        named, is_case = np.array(step.marks.named, np.int64), np.zeros(len(step.batch), np.bool_)
        is_case[[row for row, each in step.marks.standing.items() if each.finding == Finding.CASE]] = True
        for outcome, rules, cards in zip(step.outcomes, self.rules, self.cards, strict=True):
            if rules:
                rules.add(outcome, named, np.flatnonzero(is_case))
            if self._ranks_cards and outcome.entities.any():
                cards.add(
                    self.calendar.days_of(step.batch.times_ms), outcome.entities, outcome.scores, is_case
                )

    def _keep_reasons(self, step: Step) -> None:
        for outcome, examples, leading in zip(
            step.outcomes, self.examples, self.leading_reasons, strict=True
        ):
            for row, reasons in outcome.reasons.items():
                verdict = step.marks.standing.get(row)
                if verdict and verdict.finding == Finding.CASE:
                    leading.update(reason["feature"] for reason in reasons[:1])
                    score = float(outcome.scores[row])
                    examples.append(Example(score, verdict.id, verdict.time_ms, verdict.case_type, reasons))
            if outcome.reasons:
                examples[:] = _best_of_each_type(examples)


def _best_of_each_type(examples: list[Example]) -> list[Example]:
    by_type: dict[str, list[Example]] = {}
    for example in sorted(examples, key=lambda example: example[:3], reverse=True):
        by_type.setdefault(example.case_type, []).append(example)
    each = max(_EXAMPLES // (len(by_type) or 1), 1)
    return [example for _, of_type in sorted(by_type.items()) for example in of_type[:each]]


def _named(step: Step, scores: Floats, runs: list[Outcome]) -> Named:
    rows = np.array(step.marks.named, np.int64)
    verdicts = [step.marks.standing.get(row) for row in step.marks.named]
    findings = np.array([verdict.finding if verdict else "" for verdict in verdicts], str)
    return Named(
        ids=step.batch.ids[rows],
        times_ms=step.batch.times_ms[rows],
        is_case=findings == Finding.CASE.value,
        is_cleared=findings == Finding.CLEARED.value,
        case_types=np.array([verdict.case_type if verdict else "" for verdict in verdicts], str),
        delays_ms=np.array(
            [each.labelled_at_ms - each.time_ms if each else 0 for each in verdicts], np.int64
        ),
        scores=scores[rows],
        alerts=np.column_stack([run.alerts[rows] for run in runs]),
        repeats=np.column_stack([run.repeats[rows] for run in runs]),
        entities=np.column_stack([run.entities[rows] for run in runs]),
        amounts=np.column_stack([run.amounts[rows] for run in runs]),
    )
