"""A logistic model on generated features, whose weights keep learning.

History enters as a normal prior around the fitted weights. The learner stores a bounded sample
of the traffic and of the verdicts, and now and then takes a Newton step on the three together.
All of them fade with age, so the weights follow a drift.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import ClassVar, Self

import numpy as np

from ccrwatch.ingest.batch import HOUR_MS
from ccrwatch.ingest.jit import Floats
from ccrwatch.model.core.arithmetic import exp
from ccrwatch.model.core.learner import Lesson, Predictor, Samples, State, Summary
from ccrwatch.model.core.objective import CASE, UNLABELLED
from ccrwatch.model.core.sampling_rule import SamplingRule, importances
from ccrwatch.model.learners.logistic.predictor import FeaturePredictor
from ccrwatch.model.learners.logistic.update import StoredInputs, newton_step, scores_of
from ccrwatch.model.learners.released import upgrade_features
from ccrwatch.model.sampling.delay import DELAYS, arrived_shares, usual_delays, with_delay
from ccrwatch.model.sampling.store import Rows, Store

TRAFFIC_ROWS, VERDICT_ROWS = 8192, 4096

_KEPT_BY_THINNING = 0.875
_STEP_EVERY_MS = 6 * HOUR_MS
_MOST_SAMPLES_A_STEP = 4096
_LESSONS_AT_ONCE = 512  # evaluating the formulas costs much the same for one row as for these
_LASTING_PRECISION = 0.25  # ties each weight to the fitted one when history has faded
_LARGEST_MOVE = 1.0  # of a weight in one step
_MOST_STEPS_IN_A_ROW = 8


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
class _Schedule:
    faded_ms: int | None = None  # the time that the stored weights are up to date for
    history_share: float = 1.0  # what is left of the prior
    samples: int = 0  # since the last fading
    steps_due: int = 0
    threshold: float = 0.0  # of the sampling rule: what the stored traffic last had to meet


class FeatureLearner:
    kind: ClassVar[str] = "features"
    predictor_class: ClassVar[type[Predictor]] = FeaturePredictor

    def __init__(self, start: Start) -> None:
        self._start, self._schedule = start, _Schedule()
        self._predictor = FeaturePredictor(
            start.features_json, start.slots, start.means, start.scales, start.weights
        )
        self._delays_ms = usual_delays(start.label_delay_ms)
        # A stored row's bytes are its inputs as float32, so that a step evaluates no formula.
        width = np.float32().nbytes * len(start.weights)
        self._traffic = Store(TRAFFIC_ROWS, width)
        self._verdicts, self._backlog = Store(VERDICT_ROWS, width), Store(VERDICT_ROWS, width)
        self._unstored: dict[int, Lesson] = {}

    @property
    def predictor(self) -> FeaturePredictor:
        return self._predictor

    @property
    def sampling_rule(self) -> SamplingRule:
        return SamplingRule(self._start.case_rate, self._schedule.threshold)

    def observe(self, samples: Samples) -> None:
        if not len(samples.keys):
            return
        self._store_lessons()
        if self._schedule.faded_ms is None:
            self._schedule.faded_ms = int(samples.times_ms[0])
        self._schedule.samples += len(samples.keys)
        status = np.full(len(samples.keys), UNLABELLED, np.uint8)
        self._add(self._traffic, Rows(samples.keys, samples.times_ms, status, samples.weights, samples.codes))

    def work(self, clock_ms: int) -> bool:
        schedule = self._schedule
        self._store_lessons()
        if schedule.faded_ms is not None and schedule.samples:
            elapsed_ms = clock_ms - schedule.faded_ms
            if elapsed_ms >= _STEP_EVERY_MS or schedule.samples >= _MOST_SAMPLES_A_STEP:
                self._fade(max(elapsed_ms, 0))
                schedule.faded_ms, schedule.samples = max(clock_ms, schedule.faded_ms), 0
                schedule.steps_due = _MOST_STEPS_IN_A_ROW
        if not schedule.steps_due:
            return False
        move = self._newton_step(clock_ms)
        excess = float(np.abs(move).max()) / _LARGEST_MOVE
        self._predictor = replace(self._predictor, weights=self._predictor.weights + move / max(1.0, excess))
        schedule.steps_due = schedule.steps_due - 1 if excess > 1 else 0
        return True

    def learn(self, lesson: Lesson) -> None:
        self._mark_in_traffic(lesson.key, lesson.status)
        self._unstored[lesson.key] = lesson
        if len(self._unstored) >= _LESSONS_AT_ONCE:
            self._store_lessons()
        if not lesson.backlog:
            self._schedule.steps_due = _MOST_STEPS_IN_A_ROW
            if lesson.status == CASE:
                self._delays_ms = with_delay(self._delays_ms, lesson.clock_ms - lesson.time_ms)

    def forget(self, key: int) -> None:
        self._mark_in_traffic(key, UNLABELLED)
        stores = self._verdicts, self._backlog
        if key not in self._unstored and not any(np.uint64(key) in store.rows.keys for store in stores):
            return
        self._store_lessons()
        stored = self._verdicts.size
        self._verdicts.remove(key, CASE)
        self._backlog.remove(key, CASE)
        if self._verdicts.size < stored:
            self._schedule.steps_due = _MOST_STEPS_IN_A_ROW

    def summary(self) -> Summary:
        self._store_lessons()
        by_formula = np.abs(self._predictor.weights[1:]) * self._start.deviations
        cases = sum(np.count_nonzero(store.rows.status == CASE) for store in (self._verdicts, self._backlog))
        importance = np.concatenate([np.zeros(self._start.slots), by_formula])
        return Summary(self._start.c, len(by_formula), int(cases), importance)

    def state(self) -> State:
        self._store_lessons()
        return {
            "start": dict(vars(self._start)),
            "schedule": asdict(self._schedule),
            "weights": self._predictor.weights,
            "delays_ms": self._delays_ms,
            "traffic": self._traffic.rows._asdict(),
            "verdicts": self._verdicts.rows._asdict(),
            "backlog": self._backlog.rows._asdict(),
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        try:
            state = upgrade_features(state)
            learner = cls(Start(**state["start"]))
            learner._schedule, learner._delays_ms = _Schedule(**state["schedule"]), state["delays_ms"]
            learner._predictor = FeaturePredictor.restore(
                learner._predictor.state() | {"weights": state["weights"]}
            )
            learner._check()
            learner._traffic.load(state["traffic"])
            learner._verdicts.load(state["verdicts"])
            learner._backlog.load(state["backlog"])
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"the feature learner's state is incomplete: {error}") from error
        return learner

    def _check(self) -> None:
        start, count = self._start, len(self._predictor.weights)
        arrays = start.deviations, start.weights, start.information, self._delays_ms
        if [array.shape for array in arrays] != [(count - 1,), (count,), (count, count), (DELAYS,)]:
            raise ValueError("its weights do not fit its features")
        if not all(np.isfinite(array).all() for array in arrays) or not start.case_rate > 0:
            raise ValueError("its numbers are missing or not finite")

    def _mark_in_traffic(self, key: int, status: int) -> None:
        traffic = self._traffic.rows
        traffic.status[traffic.keys == np.uint64(key)] = status

    def _store_lessons(self) -> None:
        """Called before anything reads the stores or changes the weights, so its timing changes no result."""
        lessons, self._unstored = list(self._unstored.values()), {}
        for store in (self._verdicts, self._backlog):
            if chosen := [lesson for lesson in lessons if lesson.backlog == (store is self._backlog)]:
                rows = Rows(
                    np.array([lesson.key for lesson in chosen], np.uint64),
                    np.array([lesson.time_ms for lesson in chosen], np.int64),
                    np.array([lesson.status for lesson in chosen], np.uint8),
                    np.array([self._faded_weight(lesson) for lesson in chosen]),
                    np.stack([lesson.codes for lesson in chosen]),
                )
                self._add(store, rows)

    def _faded_weight(self, lesson: Lesson) -> float:
        """As much as is left of the traffic that came with its record."""
        now_ms = lesson.clock_ms if self._schedule.faded_ms is None else self._schedule.faded_ms
        return exp(-max(now_ms - lesson.time_ms, 0) / self._start.memory_ms)

    def _add(self, store: Store, rows: Rows) -> None:
        inputs = np.ones((len(rows.keys), len(self._start.weights)), np.float32)
        inputs[:, 1:] = self._predictor.inputs(rows.codes).T
        store.extend(rows._replace(codes=inputs.view(np.uint8)), lambda: self._thin(store))

    def _thin(self, store: Store) -> None:
        """A record matters to the likelihood about as much as its score. Any case may matter."""
        rows, schedule = store.rows, self._schedule
        scores = scores_of(rows.codes.view(np.float32), self._predictor.weights)
        if store is not self._traffic:
            scores[rows.status == CASE] = 1
        size, seed = int(store.capacity * _KEPT_BY_THINNING), int(rows.keys[-1]) >> 1
        threshold = store.thin(importances(scores, self._start.case_rate), size, seed)
        if store is self._traffic:
            schedule.threshold = threshold

    def _fade(self, elapsed_ms: int) -> None:
        """A gap in the traffic brings no news, so however long it is, it fades only so much."""
        factor = exp(-min(elapsed_ms / self._start.memory_ms, 0.5))
        for store in (self._traffic, self._verdicts, self._backlog):
            store.rows.weights[:] *= factor
        self._schedule.history_share *= factor
        self._schedule.threshold *= factor

    def _newton_step(self, clock_ms: int) -> Floats:
        start, traffic = self._start, self._traffic.rows
        precision = self._schedule.history_share * start.information
        precision += _LASTING_PRECISION * np.eye(len(precision))
        label_chances = start.c * arrived_shares(traffic.times_ms, self._delays_ms, clock_ms)
        evidence = (StoredInputs.of(store.rows) for store in (self._traffic, self._verdicts, self._backlog))
        return newton_step(self._predictor.weights, start.weights, precision, label_chances, *evidence)
