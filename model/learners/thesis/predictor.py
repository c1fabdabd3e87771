"""Scoring with the thesis's model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from ccrwatch.ingest.jit import Bytes, Floats, kernel
from ccrwatch.model.core.arithmetic import log
from ccrwatch.model.core.learner import Explanation, State
from ccrwatch.model.learners.thesis.adagrad import SCALARS, Parameters
from ccrwatch.model.learners.thesis.features import Design, slot_terms, weighted_sum
from ccrwatch.model.learners.thesis.likelihood import link
from ccrwatch.model.learners.thesis.settings import ThesisSettings


@dataclass(frozen=True, eq=False)
class ThesisPredictor:
    kind: ClassVar[str] = "thesis"
    formulas: ClassVar[tuple[str, ...]] = ()

    settings: ThesisSettings
    design: Design
    features: int
    theta: Floats
    scalars: Any  # one record of SCALARS

    @classmethod
    def of(cls, settings: ThesisSettings, design: Design, features: int, parameters: Parameters) -> Self:
        return cls(settings, design, features, parameters.theta.copy(), parameters.scalars.copy())

    def score(self, codes: Bytes) -> Floats:
        return score_rows(self.settings, self.design, self.theta, self.scalars, self.design.rows(codes))

    def explain(self, codes: Bytes) -> Explanation:
        settings, scalars, row = self.settings, self.scalars[0], self.design.rows(codes)
        intercept = float(scalars["intercept"])
        margin = intercept + weighted_sum(self.design, self.theta, row)
        base, stretch = _score_of(settings, intercept, scalars), settings.shrinkage
        if settings.probit and margin != intercept:  # share the rise in the logit as θᵀx is shared
            stretch = (_score_of(settings, margin, scalars) - base) / (margin - intercept)
        terms = stretch * slot_terms(self.design, self.theta, row)
        return Explanation(base, self.design.by_feature(terms, self.features), np.empty(0))

    def state(self) -> State:
        return {
            "settings": self.settings._asdict(),
            "design": self.design._asdict(),
            "features": self.features,
            "theta": self.theta,
            "scalars": list(self.scalars[0].item()),
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        try:
            design, features, theta = Design(**state["design"]), state["features"], state["theta"]
            slots = (len(design.slots),)
            check_arrays(
                (design.slots, np.int64, slots),
                (design.means, np.float64, slots),
                (design.scales, np.float64, slots),
                (design.usual_letters, np.uint8, slots),
                (theta, np.float64, (design.weights,)),
            )
            if np.any((design.slots < 0) | (design.slots >= features)):
                raise ValueError("the thesis learner uses a feature that records do not have")
            scalars = np.array([tuple(state["scalars"])], SCALARS)
            return cls(ThesisSettings(**state["settings"]), design, features, theta, scalars)
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"the thesis learner's state is incomplete: {error}") from error


def check_arrays(*expected: tuple[Any, type, tuple[int, ...]]) -> None:
    """Each array's type and shape. Kernels check no bounds, so a stored array is never taken on trust."""
    if not all(array.dtype == dtype and array.shape == shape for array, dtype, shape in expected):
        raise ValueError("the thesis learner's arrays do not fit together")


@kernel
def score_rows(settings: ThesisSettings, design: Design, theta: Floats, scalars: Any, rows: Bytes) -> Floats:
    logits = np.empty(len(rows))
    for index in range(len(rows)):
        margin = scalars[0].intercept + weighted_sum(design, theta, rows[index])
        logits[index] = _score_of(settings, margin, scalars[0])
    return logits


@kernel
def _score_of(settings: ThesisSettings, margin: float, scalars: Any) -> float:
    """The logit that is published."""
    logit = calibrated(settings, link(margin, settings.probit)[0], scalars)
    return logit + log(1 - scalars.c) if settings.given_unlabelled else logit


@kernel
def calibrated(settings: ThesisSettings, link_logit: float, scalars: Any) -> float:
    correction: float = scalars.correction
    return settings.shrinkage * (link_logit + settings.offset) + correction
