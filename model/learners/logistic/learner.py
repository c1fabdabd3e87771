"""A logistic model on generated features, whose weights keep learning.

History enters as a normal prior around the fitted weights. The shard remembers a bounded sample
of its traffic and of the verdicts, and now and then takes a Newton step on the three together.
All of them fade with age, so the weights follow a drift.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from ccrwatch.ingest.batch import HOUR_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Bytes, Floats, Ints, Keys
from ccrwatch.model.core.arithmetic import exp
from ccrwatch.model.core.learner import Explanation, Lesson, Records, State, Summary
from ccrwatch.model.core.objective import CASE, UNLABELLED
from ccrwatch.model.formulas.file import from_json
from ccrwatch.model.formulas.program import Program
from ccrwatch.model.formulas.words import words
from ccrwatch.model.learners.logistic.memory import Memory, Rows
from ccrwatch.model.learners.logistic.update import (
    label_chances,
    newton_step,
    rank_for_memory,
    scale_and_score,
)

TRAFFIC_ROWS, VERDICT_ROWS = 4096, 2048

_BLOCK_ROWS = 2048  # their values stay in the cache
_MOST_RECORDS_A_STEP, _FEWEST_RECORDS_A_STEP = 32_768, 64
_STEP_EVERY_MS = 6 * HOUR_MS
_LASTING_PRECISION = 0.25  # ties each weight to the fitted one when history has faded
_LARGEST_MOVE = 1.0  # of a weight in one step
_DELAYS = 32  # the latest waits for a label, which stand for their distribution


@dataclass(frozen=True)
class Start:
    """What `fit` found. It never changes."""

    features_json: str
    slots: int
    c: float
    means: Floats
    scales: Floats  # an input is (value − mean) × scale
    deviations: Floats  # of the inputs
    weights: Floats  # the intercept first
    information: Floats
    case_rate: float
    label_delay_ms: int
    memory_ms: float  # evidence fades by a factor of e in this time


@dataclass
class _Progress:
    draws: int = 0
    records: int = 0  # since the last scheduled step
    lessons: int = 0  # likewise
    started: bool = False
    stepped_ms: int = 0
    now_ms: int = 0
    history_share: float = 1.0


class FeatureLearner:
    kind: ClassVar[str] = "features"

    def __init__(self, start: Start) -> None:
        self._start, self._progress = start, _Progress()
        self._features = from_json(start.features_json).features
        self._program = Program(self._features)
        self._weights = start.weights.copy()
        self._delays_ms = np.full(_DELAYS, start.label_delay_ms)
        self._traffic = Memory(TRAFFIC_ROWS, len(self._weights))
        self._verdicts = Memory(VERDICT_ROWS, len(self._weights))

    @cached_property
    def formulas(self) -> tuple[str, ...]:
        return tuple(words(feature.tree) for feature in self._features)

    def score(self, codes: Bytes) -> Floats:
        logits = np.empty(len(codes))
        for first in range(0, len(codes), _BLOCK_ROWS):
            logits[first : first + _BLOCK_ROWS] = self._read(codes[first : first + _BLOCK_ROWS])[0]
        return logits

    def explain(self, codes: Bytes) -> Explanation:
        values = self._program.evaluate(codes[None])
        inputs = values.copy()
        scale_and_score(inputs, self._start.means, self._start.scales, self._weights)
        contributions = self._after_slots(self._weights[1:] * inputs[:, 0])
        return Explanation(float(self._weights[0]), contributions, values[:, 0])

    def step(
        self, records: Records, weight: float, explain_from: float
    ) -> tuple[Floats, dict[int, Explanation]]:
        logits, explanations = np.empty(len(records.codes)), {}
        first = 0
        while first < len(logits):
            count, due = self._until_step(records.clock_ms[first : first + _BLOCK_ROWS])
            rows = slice(first, first + count)
            logits[rows], inputs = self._read(records.codes[rows])
            for row in (first + np.flatnonzero(logits[rows] >= explain_from)).tolist():
                explanations[row] = self.explain(records.codes[row])
            self._offer(
                self._traffic, records.keys[rows], records.clock_ms[rows], inputs, logits[rows], weight
            )
            first += count
            self._progress.records += count
            self._progress.now_ms = int(records.clock_ms[first - 1])
            if due:
                self._fade()
                self._refit()
                self._progress.records = self._progress.lessons = 0
        return logits, explanations

    def learn(self, lesson: Lesson) -> None:
        progress, traffic = self._progress, self._traffic.rows
        traffic.status[traffic.keys == np.uint64(lesson.key)] = lesson.status
        age_ms = max((progress.stepped_ms if progress.started else lesson.clock_ms) - lesson.time_ms, 0)
        logits, inputs = self._read(lesson.codes[None])
        self._offer(
            self._verdicts,
            np.array([lesson.key], np.uint64),
            np.array([lesson.time_ms]),
            inputs,
            np.array([np.inf]) if lesson.status == CASE else logits,
            exp(-age_ms / self._start.memory_ms),
            lesson.status,
            lesson.backlog,
        )
        if lesson.backlog:
            return
        if lesson.status == CASE:
            self._delays_ms = np.append(self._delays_ms[1:], max(lesson.clock_ms - lesson.time_ms, 0))
        progress.now_ms = lesson.clock_ms
        progress.lessons += 1
        if progress.lessons.bit_count() == 1:  # the 1st, 2nd, 4th, ...: prompt when rare, cheap in a flood
            self._refit()

    def forget(self, key: int) -> None:
        traffic = self._traffic.rows
        traffic.status[traffic.keys == np.uint64(key)] = UNLABELLED
        if not (others := self._verdicts.rows.keys != np.uint64(key)).all():
            self._verdicts.keep(others)

    def summary(self) -> Summary:
        importance = np.abs(self._weights[1:]) * self._start.deviations
        stored_cases = int(np.count_nonzero(self._verdicts.rows.status == CASE))
        return Summary(self._start.c, len(self._features), stored_cases, self._after_slots(importance))

    def state(self) -> State:
        return {
            "start": dict(vars(self._start)),
            "progress": dict(vars(self._progress)),
            "weights": self._weights,
            "delays_ms": self._delays_ms,
            "traffic": self._traffic.state(),
            "verdicts": self._verdicts.state(),
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        try:
            learner = cls(Start(**state["start"]))
        except InputError as error:
            raise ValueError(str(error)) from error
        learner._progress = _Progress(**state["progress"])
        learner._weights, learner._delays_ms = state["weights"], state["delays_ms"]
        learner._check()
        learner._traffic.load(state["traffic"])
        learner._verdicts.load(state["verdicts"])
        return learner

    def _check(self) -> None:
        start, count = self._start, len(self._features)
        arrays = start.means, start.scales, start.deviations, start.weights, self._weights, start.information
        shapes = 3 * [(count,)] + 2 * [(count + 1,)] + [(count + 1, count + 1)]
        if [array.shape for array in arrays] != shapes or self._program.slots > start.slots:
            raise ValueError("its weights do not fit its features")
        if self._delays_ms.shape != (_DELAYS,) or not all(np.isfinite(array).all() for array in arrays):
            raise ValueError("its numbers are missing or not finite")

    def _read(self, codes: Bytes) -> tuple[Floats, Floats]:
        """The logits, and inputs[feature, record]."""
        inputs = self._program.evaluate(codes)
        return scale_and_score(inputs, self._start.means, self._start.scales, self._weights), inputs

    def _after_slots(self, by_formula: Floats) -> Floats:
        return np.concatenate([np.zeros(self._start.slots), by_formula])

    def _until_step(self, clock_ms: Ints) -> tuple[int, bool]:
        """How many of these records come before the next scheduled step, and whether it then is due."""
        progress = self._progress
        if not progress.started:
            progress.started, progress.stepped_ms = True, int(clock_ms[0])
        skipped = max(_FEWEST_RECORDS_A_STEP - progress.records - 1, 0)
        late = np.flatnonzero(clock_ms[skipped:] >= progress.stepped_ms + _STEP_EVERY_MS)
        count = _MOST_RECORDS_A_STEP - progress.records
        if len(late):
            count = min(count, skipped + int(late[0]) + 1)
        return min(count, len(clock_ms)), count <= len(clock_ms)

    def _offer(
        self,
        memory: Memory,
        keys: Keys,
        times_ms: Ints,
        inputs: Floats,
        logits: Floats,
        mass: float,
        status: int = UNLABELLED,
        backlog: bool = False,
    ) -> None:
        importances, priorities = rank_for_memory(
            logits, self._start.case_rate, float(mass), self._progress.draws
        )
        self._progress.draws += len(logits)
        rows = np.flatnonzero(priorities > memory.bar)
        if len(rows):
            stored = np.ones((len(rows), len(self._weights)), np.float32)
            stored[:, 1:] = inputs[:, rows].T
            marks = np.full(len(rows), status, np.int8), np.full(len(rows), backlog), np.full(len(rows), mass)
            memory.offer(
                Rows(keys[rows], times_ms[rows], *marks, importances[rows], priorities[rows], stored)
            )

    def _fade(self) -> None:
        """A gap in the traffic brings no news, so however long it is, it fades only so much."""
        progress = self._progress
        elapsed_ms = max(progress.now_ms - progress.stepped_ms, 0)
        factor = exp(-min(elapsed_ms / self._start.memory_ms, 0.5))
        self._traffic.fade(factor)
        self._verdicts.fade(factor)
        progress.history_share *= factor
        progress.stepped_ms = progress.now_ms

    def _refit(self) -> None:
        start, traffic, verdicts = self._start, self._traffic, self._verdicts
        precision = self._progress.history_share * start.information
        precision += _LASTING_PRECISION * np.eye(len(precision))
        chances = label_chances(traffic.rows.times_ms, self._progress.now_ms, self._delays_ms, start.c)
        remembered = traffic.rows, traffic.weights, chances, verdicts.rows, verdicts.weights
        move = newton_step(self._weights, start.weights, precision, *remembered)
        self._weights = self._weights + move / max(1.0, float(np.abs(move).max()) / _LARGEST_MOVE)
