"""How much each part of the model counts: a logistic regression on the parts' forecasts.

This is stacking (Wolpert 1992). It also calibrates, as Platt's method (1999) does.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.jit import Floats, Ints, kernel
from ccrwatch.model.core.arithmetic import sigmoid
from ccrwatch.model.core.objective import CASE, logit_gradient
from ccrwatch.model.learners.boosted.boosting import regression_rows
from ccrwatch.model.learners.boosted.ensemble import Ensemble
from ccrwatch.model.learners.boosted.forecasts import Parts, forecast_logits, has_forecast
from ccrwatch.model.learners.boosted.linear import Linear, dot
from ccrwatch.model.learners.boosted.settings import BoostedSettings
from ccrwatch.model.learners.boosted.trees.gradients import Evidence

_LEAST_CASES = 10  # with forecasts; fewer leave the blend as it is
# A record counts half once this many cases have come after it. With few, the scores chase each passing wave.
_RECENT_CASES = 3000
_SUM_PRECISION, _SHIFT_PRECISION = 50.0, 1.0  # of the normal priors: weights that add up to 1, and no shift
_LOWEST = np.array([0.1, 0, 0, -np.inf])  # with no trees the scores could tie
_LEAST_LINEAR = 0.05  # less is not worth the time that it takes to score
_NEWTON_STEPS, _SWEEPS = 12, 400
_LONGEST_STEPS = np.array([0.25, 0.25, 0.25, 1.0])


class Blend(NamedTuple):
    forest: float
    strong_ridge: float
    weak_ridge: float
    shift: float

    def logits(self, forecasts: Floats) -> Floats:
        forest, strong, weak = forecasts.T
        return np.asarray(
            self.forest * forest + self.strong_ridge * strong + self.weak_ridge * weak + self.shift
        )

    def of(self, parts: Parts) -> Ensemble:
        """One forest and one linear part that score as the weighted parts do together."""
        forest, strong, weak = parts
        forest = forest._replace(value=forest.value * self.forest, before=forest.before * self.forest)
        forest.value[0, 0] += self.shift  # the first tree is the base rate, a single leaf
        if not (self.strong_ridge or self.weak_ridge):
            return Ensemble(forest)
        coefficients = self.strong_ridge * strong.coefficients + self.weak_ridge * weak.coefficients
        intercept = self.strong_ridge * strong.intercept + self.weak_ridge * weak.intercept
        return Ensemble(forest, Linear(strong.features, coefficients, intercept))


def prior_blend(settings: BoostedSettings) -> Blend:
    return Blend(1 - settings.linear_share, settings.linear_share * 0.75, settings.linear_share * 0.25, 0.0)


def fit_blend(last: Blend, evidence: Evidence, times_ms: Ints, settings: BoostedSettings, seed: int) -> Blend:
    rows = np.flatnonzero(has_forecast(evidence.codes))
    status, times_ms = evidence.status[rows], times_ms[rows]
    case_times_ms = np.sort(times_ms[status == CASE])
    if len(case_times_ms) < _LEAST_CASES:
        return last
    age = (len(case_times_ms) - np.searchsorted(case_times_ms, times_ms, "right")) / _RECENT_CASES
    tested = evidence._replace(status=status, weights=evidence.weights[rows] / (1 + age * age))
    forecasts = forecast_logits(evidence.codes, rows)
    rows, weights = regression_rows(tested, last.logits(forecasts), seed)
    inputs = np.column_stack([forecasts[rows], np.ones(len(rows))])
    precision = np.diag(
        [0, settings.linear_share_precision, settings.linear_share_precision, _SHIFT_PRECISION]
    )
    precision[:-1, :-1] += _SUM_PRECISION
    tested = tested._replace(status=status[rows], weights=weights)
    blend = Blend(
        *_newton(inputs, tested, np.array(prior_blend(settings)), precision, np.array(last)).tolist()
    )
    linear = blend.strong_ridge + blend.weak_ridge
    return blend if linear >= _LEAST_LINEAR else Blend(blend.forest + linear, 0.0, 0.0, blend.shift)


@kernel
def _newton(inputs: Floats, evidence: Evidence, prior: Floats, precision: Floats, blend: Floats) -> Floats:
    """Steps of bounded length, with the curvature that fully labelled records would give."""
    terms = len(prior)
    for _ in range(_NEWTON_STEPS):
        gradient, hessian = np.zeros(terms), precision.copy()
        for i in range(terms):
            gradient[i] = dot(precision[i], blend) - dot(precision[i], prior)
        for row in range(len(inputs)):
            f, weight = sigmoid(dot(inputs[row], blend)), evidence.weights[row]
            residual, curvature = (
                weight * logit_gradient(evidence.status[row], f, evidence.c),
                weight * f * (1 - f),
            )
            for i in range(terms):
                gradient[i] += residual * inputs[row, i]
                for j in range(terms):
                    hessian[i, j] += curvature * inputs[row, i] * inputs[row, j]
        step, length = np.zeros(terms), 0.0
        for _ in range(_SWEEPS):  # Gauss–Seidel, within the bounds
            for i in range(terms):
                slope = gradient[i] + dot(hessian[i], step)
                step[i] = max(step[i] - slope / hessian[i, i], _LOWEST[i] - blend[i])
        for i in range(terms):
            length = max(length, abs(step[i]) / _LONGEST_STEPS[i])
        for i in range(terms):
            blend[i] += step[i] / max(length, 1.0)
        if length < 0.01:
            break
    return blend
