"""What is kept of a replay, to judge it by. Memory grows with the labels, never with the records."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from ccrwatch.ingest.jit import Flags, Floats, Ints
from ccrwatch.ingest.verdict import Finding
from ccrwatch.model.scoring.reasons import Reason
from ccrwatch.worker.jobs.backtest.replay import Plan, Step
from ccrwatch.worker.jobs.backtest.sample import HashSample
from ccrwatch.worker.reports.backtest.results.calendar import Calendar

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
    alerts: Flags  # [record, model]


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
        self.calendar = Calendar(next(iter(plan.models.values())).policy, self.models)
        self.drift_sample = HashSample(plan.features) if plan.explains else None
        # By model: the caught cases with the highest scores, and how often each feature led a caught case.
        self.examples: list[list[Example]] = [[] for _ in plan.models]
        self.leading_reasons: list[Counter[str]] = [Counter() for _ in plan.models]
        self.cases_outside_truth = 0
        self._named: list[Named] = []
        self._scratch = scratch

    def add(self, step: Step) -> None:
        batch, marks, outcomes = step.batch, step.marks, step.outcomes + step.frozen_outcomes
        self.calendar.add(batch.times_ms, [outcome.alerts for outcome in outcomes])
        if self.drift_sample:
            self.drift_sample.add(batch)
        scores = np.column_stack([outcome.scores for outcome in outcomes])
        if marks.named or not self._named:
            self._named.append(_named(step, scores))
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


def _named(step: Step, scores: Floats) -> Named:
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
        alerts=np.column_stack([outcome.alerts[rows] for outcome in step.outcomes + step.frozen_outcomes]),
    )
