"""The thesis's method behind the interface that a shard drives."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np

from ccrwatch.ingest.jit import Bytes, Floats
from ccrwatch.model.core.learner import Explanation, Lesson, Records, State, Summary
from ccrwatch.model.core.objective import CASE
from ccrwatch.model.learners.thesis.adagrad import SCALARS, Parameters
from ccrwatch.model.learners.thesis.features import LETTERS, Design, slot_terms
from ccrwatch.model.learners.thesis.replay import COUNTERS, WAITING_PERIODS, Replay, store_capacity
from ccrwatch.model.learners.thesis.settings import Settings
from ccrwatch.model.learners.thesis.stream import (
    Model,
    learn_case,
    learn_cleared,
    margin_of,
    score_and_learn,
    score_of,
    score_rows,
)

_MOST_TURNS_BORROWED = 16  # a new case is learned at once, in the place of a coming replay


class ThesisLearner:
    kind: ClassVar[str] = "thesis"

    def __init__(self, model: Model, features: int, type_weights: dict[str, float]) -> None:
        """`type_weights` holds c over each case type's own c; other types weigh 1."""
        self.model = model._replace(replay=model.replay.resized(store_capacity(len(model.design.slots))))
        self.features = features
        self.type_weights = type_weights

    @property
    def formulas(self) -> tuple[str, ...]:
        return ()

    def score(self, codes: Bytes) -> Floats:
        settings, design, parameters, *_ = self.model
        return score_rows(settings, design, parameters, design.rows(codes))

    def explain(self, codes: Bytes) -> Explanation:
        settings, design, parameters, *_ = self.model
        row = design.rows(codes)
        margin, intercept = margin_of(design, parameters, row), parameters.intercept
        base = score_of(settings, intercept, parameters.scalars[0])
        stretch = settings.shrinkage
        if settings.probit and margin != intercept:  # share the rise in the logit as θᵀx is shared
            stretch = (score_of(settings, margin, parameters.scalars[0]) - base) / (margin - intercept)
        return Explanation(
            base, self._by_feature(stretch * slot_terms(design, parameters.theta, row)), np.empty(0)
        )

    def step(
        self, records: Records, weight: float, explain_from: float
    ) -> tuple[Floats, dict[int, Explanation]]:
        rows, clock_ms = self.model.design.rows(records.codes), np.ascontiguousarray(records.clock_ms)
        logits, explanations = np.empty(len(rows)), {}

        def advance(start: int, end: int, stop_from: float) -> int:
            part = slice(start, end)
            return start + score_and_learn(
                self.model, rows[part], clock_ms[part], float(weight), stop_from, logits[part]
            )

        done = 0
        while (done := advance(done, len(rows), float(explain_from))) < len(rows):
            explanations[done] = self.explain(records.codes[done])
            done = advance(done, done + 1, np.inf)
        return logits, explanations

    def learn(self, lesson: Lesson) -> None:
        row, replay = self.model.design.rows(lesson.codes), self.model.replay
        if lesson.status != CASE:
            if not lesson.backlog:
                learn_cleared(self.model, row)
        elif replay.find(lesson.key) is None:
            # The records around a backlog case were never counted, so it says nothing of the rate.
            place = replay.add(
                lesson.key, row, self.type_weights.get(lesson.case_type, 1.0), not lesson.backlog
            )
            if not lesson.backlog and replay.counters["cases_due"][0] > -_MOST_TURNS_BORROWED:
                learn_case(self.model, place)

    def forget(self, key: int) -> None:
        place = self.model.replay.find(key)
        if place is not None:
            self.model.replay.remove(place)

    def summary(self) -> Summary:
        _, design, parameters, replay, _ = self.model
        values, letters = np.split(np.abs(parameters.theta), [len(design.slots)])
        importance = self._by_feature(values + letters.reshape(-1, LETTERS).max(axis=1))
        return Summary(parameters.c, int(np.count_nonzero(parameters.theta)), replay.stored, importance)

    def _by_feature(self, by_slot_in_use: Floats) -> Floats:
        spread = np.zeros(self.features)
        spread[self.model.design.slots] = by_slot_in_use
        return spread

    def state(self) -> State:
        settings, design, parameters, replay, _ = self.model
        return {
            "features": self.features,
            "type_weights": self.type_weights,
            "settings": settings._asdict(),
            "design": design._asdict(),
            "theta": parameters.theta,
            "squares": parameters.squares,
            "support": parameters.support[: parameters.scalars["support_size"][0]],
            "scalars": list(parameters.scalars[0].item()),
            "replay": replay.resized(replay.stored)._asdict() | {"counters": list(replay.counters[0].item())},
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        try:
            settings, design = Settings(**state["settings"]), Design(**state["design"])
            scalars = np.array([tuple(state["scalars"])], SCALARS)
            counters = np.array([tuple(state["replay"]["counters"])], COUNTERS)
            replay = Replay(**state["replay"] | {"counters": counters})
            _check_arrays(state, design, replay, int(scalars["support_size"][0]))
            parameters = Parameters.of(
                state["theta"], state["squares"], state["support"], scalars, settings.delta
            )
            return cls(Model(settings, design, parameters, replay), state["features"], state["type_weights"])
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"the thesis learner's state is incomplete: {error}") from error


def _check_arrays(state: State, design: Design, replay: Replay, support_size: int) -> None:
    """Kernels check no bounds, so nothing that they index by may be taken on trust."""
    slots, stored = len(design.slots), replay.stored
    expected: list[tuple[Any, type, tuple[int, ...]]] = [
        (design.slots, np.int64, (slots,)),
        (design.means, np.float64, (slots,)),
        (design.scales, np.float64, (slots,)),
        (design.usual_letters, np.uint8, (slots,)),
        (state["theta"], np.float64, (design.weights,)),
        (state["squares"], np.float64, (design.weights,)),
        (state["support"], np.uint32, (support_size,)),
        (replay.rows, np.uint8, (stored, slots)),
        (replay.keys, np.uint64, (stored,)),
        (replay.weights, np.float64, (stored,)),
        (replay.counted, np.bool_, (stored,)),
        (replay.waiting, np.float64, (WAITING_PERIODS,)),
    ]
    if not (
        all(array.dtype == dtype and array.shape == shape for array, dtype, shape in expected)
        and np.all((design.slots >= 0) & (design.slots < state["features"]))
        and np.array_equal(
            np.sort(state["support"]), np.union1d(np.arange(slots), np.flatnonzero(state["theta"]))
        )
        and stored <= store_capacity(slots)
        and replay.counters["period_ms"][0] > 0
    ):
        raise ValueError("the thesis learner's arrays do not fit together")
