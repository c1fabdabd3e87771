"""AdaGrad with diagonal matrices (Selman 2015, §3.1.1): θ ← Π(θ − ηH⁻¹g), H = δ + √Σg²."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ccrwatch.ingest.codes import LAST_BIN
from ccrwatch.ingest.jit import Bytes, Floats, kernel
from ccrwatch.model.core.arithmetic import log, sigmoid
from ccrwatch.model.learners.thesis.features import LETTER_OF, LETTERS, Design
from ccrwatch.model.learners.thesis.projection import Positions, project_on_l1_ball, project_on_l2_ball
from ccrwatch.model.learners.thesis.settings import ThesisSettings

_HIGHEST_C = 0.999  # a learned c stays where its gradient can bring it back
_PROBIT_PER_LOG_RATE = 0.4  # Φ / φ where cases are about one in a hundred

SCALARS = np.dtype(
    [(name, np.float64) for name in ("intercept", "intercept_squares", "c", "gamma_squares", "correction")]
    + [("support_size", np.int64)]
)


class Parameters(NamedTuple):
    theta: Floats
    squares: Floats  # Σg²
    inverse_h: Floats
    support: Positions  # every V, then each T whose weight is not zero; then spare room
    scalars: Any  # one record of SCALARS

    @staticmethod
    def start(design: Design, theta: Floats, intercept: float, c: float, delta: float) -> Parameters:
        values = len(design.slots)
        support = np.append(np.arange(values), values + np.flatnonzero(theta[values:]))
        scalars = np.array([(intercept, 0, c, 1, 0, len(support))], SCALARS)
        return Parameters.of(theta, np.zeros(len(theta)), support.astype(np.uint32), scalars, delta)

    @staticmethod
    def of(theta: Floats, squares: Floats, support: Positions, scalars: Any, delta: float) -> Parameters:
        room = np.zeros(len(theta), np.uint32)
        room[: len(support)] = support
        return Parameters(theta, squares, 1 / (delta + np.sqrt(squares)), room, scalars)

    @property
    def intercept(self) -> float:
        return float(self.scalars["intercept"][0])

    @property
    def c(self) -> float:
        return float(self.scalars["c"][0])


@kernel
def step_theta(
    settings: ThesisSettings, design: Design, parameters: Parameters, row: Bytes, slope: float
) -> None:
    """One step on the gradient `slope` · x."""
    theta, squares, inverse_h, support, scalars = parameters
    means, scales, size = design.means, design.scales, scalars[0].support_size
    for i in range(len(row)):
        value = row[i] * (row[i] <= LAST_BIN)  # a table look-up would keep this loop from vectorising
        gradient = slope * ((value - means[i]) * scales[i])
        theta[i], squares[i], inverse_h[i] = _descend(theta[i], squares[i], gradient, settings)
    for column, usual in enumerate(design.usual_letters):
        letter = LETTER_OF[row[column]]
        if letter != usual:
            i = len(row) + column * LETTERS + letter
            if theta[i] == 0:
                support[size] = i
                size += 1
            theta[i], squares[i], inverse_h[i] = _descend(theta[i], squares[i], slope, settings)

    if settings.l2_ball:
        project_on_l2_ball(theta, inverse_h, support[:size], settings.radius)
    else:
        project_on_l1_ball(theta, inverse_h, support[:size], settings.radius)

    kept = len(row)
    for i in support[len(row) : size]:
        support[kept] = i
        kept += theta[i] != 0
    scalars[0].support_size = kept


@kernel
def _descend(
    weight: float, squares: float, gradient: float, settings: ThesisSettings
) -> tuple[float, float, float]:
    """One parameter's new value, Σg² and 1 / H."""
    squares += gradient * gradient
    inverse_h = 1 / (settings.delta + math.sqrt(squares))
    return weight - settings.eta * inverse_h * gradient, squares, inverse_h


@kernel
def step_intercept(settings: ThesisSettings, scalars: Any, gradient: float) -> None:
    """The intercept lies outside the ball."""
    scalars.intercept, scalars.intercept_squares, _ = _descend(
        scalars.intercept, scalars.intercept_squares, gradient, settings
    )


@kernel
def step_gamma(settings: ThesisSettings, scalars: Any, by_gamma: float, by_logit: float) -> None:
    """Step γ = logit c, and move the intercept so that cf stays the same where f is small.

    There the data fix only that product. Stepped alone, γ would drift with the intercept and
    end anywhere; this way only the prior and the records that saturate f move it.
    """
    c = scalars.c
    coupling = _PROBIT_PER_LOG_RATE if settings.probit else 1.0
    gradient = by_gamma - (1 - c) * by_logit
    gamma, scalars.gamma_squares, _ = _descend(log(c / (1 - c)), scalars.gamma_squares, gradient, settings)
    scalars.c = min(max(sigmoid(gamma), min(settings.lowest_c, c)), _HIGHEST_C)
    scalars.intercept -= coupling * log(scalars.c / c)
