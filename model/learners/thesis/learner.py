"""The thesis's online method as the group's learner.

It steps on every sample and verdict as they come, and now and then gives the scorers a copy of θ.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import ClassVar, Self

import numpy as np

from ccrwatch.ingest.batch import HOUR_MS
from ccrwatch.model.core.learner import Lesson, Predictor, Samples, State, Summary
from ccrwatch.model.core.objective import CASE
from ccrwatch.model.core.sampling_rule import SamplingRule
from ccrwatch.model.learners.released import upgrade_thesis
from ccrwatch.model.learners.thesis.adagrad import Parameters
from ccrwatch.model.learners.thesis.cases import (
    COUNTERS,
    WAITING_PERIODS,
    CaseStore,
    labelled_rate,
    store_capacity,
)
from ccrwatch.model.learners.thesis.features import LETTERS
from ccrwatch.model.learners.thesis.pace import Pace
from ccrwatch.model.learners.thesis.predictor import ThesisPredictor, check_arrays
from ccrwatch.model.learners.thesis.stream import OnlineModel, learn_case, learn_cleared, learn_samples

_MOST_EARLY_REPLAYS = 16  # new cases that are learned at once, each in the place of a coming replay
_MOST_SAMPLES_AN_UPDATE = 1024
_UPDATE_EVERY_MS = HOUR_MS


@dataclass
class _Pending:
    """What the predictor has yet to take in."""

    samples: int = 0
    verdicts: int = 0
    updated_ms: int = 0
    typical_score: float = 1.0  # for the sampling rule, which changes only with the predictor


class ThesisLearner:
    kind: ClassVar[str] = "thesis"
    predictor_class: ClassVar[type[Predictor]] = ThesisPredictor

    def __init__(self, model: OnlineModel, features: int, type_weights: dict[str, float]) -> None:
        """`type_weights` holds c over each case type's own c; other types weigh 1."""
        self.model = model._replace(replay=model.replay.resized(store_capacity(len(model.design.slots))))
        self.features = features
        self.type_weights = type_weights
        self._pace, self._pending = Pace(), _Pending()
        self._update_predictor(clock_ms=0)

    @property
    def predictor(self) -> ThesisPredictor:
        return self._predictor

    @property
    def sampling_rule(self) -> SamplingRule:
        return SamplingRule(self._pending.typical_score, self._pace.threshold)

    def observe(self, samples: Samples) -> None:
        """A step costs about as much as scoring, so none is left for `work`."""
        if not len(samples.keys):
            return
        times_ms, weights = np.array(samples.times_ms, np.int64), np.array(samples.weights, np.float64)
        full_weight = max(self._pace.threshold, float(weights.max()))
        self._pace.count(samples)
        rows = self.model.design.rows(samples.codes)
        learn_samples(self.model, rows, times_ms, weights, full_weight, self._pace.least_weight or 1.0)
        self._pending.samples += len(rows)

    def work(self, clock_ms: int) -> bool:
        pending = self._pending
        is_stale = pending.samples > 0 and clock_ms >= pending.updated_ms + _UPDATE_EVERY_MS
        is_due = is_stale or pending.verdicts > 0 or pending.samples >= _MOST_SAMPLES_AN_UPDATE
        if is_due:
            self._update_predictor(clock_ms)
        return is_due

    def learn(self, lesson: Lesson) -> None:
        row, replay = self.model.design.rows(lesson.codes), self.model.replay
        self._pending.verdicts += not lesson.backlog
        if lesson.status != CASE:
            if not lesson.backlog:
                learn_cleared(self.model, row)
        elif replay.find(lesson.key) is None:
            # The records around a backlog case were never counted, so it says nothing of the rate.
            place = replay.add(
                lesson.key, row, self.type_weights.get(lesson.case_type, 1.0), not lesson.backlog
            )
            if not lesson.backlog and replay.counters["cases_due"][0] > -_MOST_EARLY_REPLAYS:
                learn_case(self.model, place)

    def forget(self, key: int) -> None:
        place = self.model.replay.find(key)
        if place is not None:
            self.model.replay.remove(place)

    def summary(self) -> Summary:
        _, design, parameters, replay, _ = self.model
        values, letters = np.split(np.abs(parameters.theta), [len(design.slots)])
        importance = design.by_feature(values + letters.reshape(-1, LETTERS).max(axis=1), self.features)
        return Summary(parameters.c, int(np.count_nonzero(parameters.theta)), replay.stored, importance)

    def state(self) -> State:
        _, _, parameters, replay, _ = self.model
        return self._latest_predictor().state() | {
            "type_weights": self.type_weights,
            "squares": parameters.squares,
            "support": parameters.support[: parameters.scalars["support_size"][0]],
            "replay": replay.resized(replay.stored)._asdict() | {"counters": list(replay.counters[0].item())},
            "predictor": self._predictor.state(),
            "pace": asdict(self._pace),
            "pending": asdict(self._pending),
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        latest = ThesisPredictor.restore(state)
        try:
            state = upgrade_thesis(state)
            counters = np.array([tuple(state["replay"]["counters"])], COUNTERS)
            replay = CaseStore(**state["replay"] | {"counters": counters})
            _check(state, latest, replay)
            parameters = Parameters.of(
                latest.theta, state["squares"], state["support"], latest.scalars, latest.settings.delta
            )
            model = OnlineModel(latest.settings, latest.design, parameters, replay)
            learner = cls(model, latest.features, state["type_weights"])
            learner._predictor = ThesisPredictor.restore(state["predictor"])
            learner._pace, learner._pending = Pace(**state["pace"]), _Pending(**state["pending"])
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"the thesis learner's state is incomplete: {error}") from error
        return learner

    def _latest_predictor(self) -> ThesisPredictor:
        settings, design, parameters, *_ = self.model
        return ThesisPredictor.of(settings, design, self.features, parameters)

    def _update_predictor(self, clock_ms: int) -> None:
        self._predictor = self._latest_predictor()
        settings, _, parameters, replay, _ = self.model
        case_rate = labelled_rate(replay.counters[0]) / parameters.c
        hidden_share = max(1 - parameters.c, 1e-6) if settings.given_unlabelled else 1.0
        self._pending = _Pending(updated_ms=clock_ms, typical_score=case_rate * hidden_share)


def _check(state: State, latest: ThesisPredictor, replay: CaseStore) -> None:
    slots, stored = len(latest.design.slots), replay.stored
    check_arrays(
        (state["squares"], np.float64, latest.theta.shape),
        (state["support"], np.uint32, (int(latest.scalars["support_size"][0]),)),
        (replay.rows, np.uint8, (stored, slots)),
        (replay.keys, np.uint64, (stored,)),
        (replay.weights, np.float64, (stored,)),
        (replay.counted, np.bool_, (stored,)),
        (replay.waiting, np.float64, (WAITING_PERIODS,)),
    )
    support = np.union1d(np.arange(slots), np.flatnonzero(latest.theta))
    if not (
        np.array_equal(np.sort(state["support"]), support)
        and stored <= store_capacity(slots)
        and replay.counters["period_ms"][0] > 0
    ):
        raise ValueError("the thesis learner's arrays do not fit together")
