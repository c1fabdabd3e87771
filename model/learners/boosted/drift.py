"""Noticing that what was learned has stopped being true.

Two things must both hold since some moment: the cases' forecasts fell towards those of ordinary
traffic, and the high forecasts stopped being cases. A new type of case gives only the first,
and a pause in labelling only the second. Neither is a reason to forget.
"""

from __future__ import annotations

import numpy as np

from ccrwatch.ingest.jit import Floats, Ints
from ccrwatch.model.core.arithmetic import sigmoids
from ccrwatch.model.core.objective import CASE
from ccrwatch.model.learners.boosted.blending import Blend
from ccrwatch.model.learners.boosted.forecasts import forecast_logits, has_forecast
from ccrwatch.model.learners.boosted.settings import BoostedSettings
from ccrwatch.model.learners.boosted.trees.gradients import Evidence, total

_LEAST_CASES = 12  # on each side of a change
_FLOOD = 3.0  # times the expected cases. More are a flood of something new, which says little of the old
_FALL = 0.5  # both measures must fall below this share


def change_point(evidence: Evidence, times_ms: Ints, blend: Blend, settings: BoostedSettings) -> int | None:
    """The time of the first case after the change, if there was one."""
    rows = np.flatnonzero(has_forecast(evidence.codes) & (evidence.weights > 0))
    weights, times_ms = evidence.weights[rows], times_ms[rows]
    cases = np.flatnonzero(evidence.status[rows] == CASE)
    if len(cases) < 2 * _LEAST_CASES:
        return None
    cases = cases[np.argsort(times_ms[cases], kind="stable")]
    scores = sigmoids(blend.logits(forecast_logits(evidence.codes, rows)))
    # A record's lift is 0 on the traffic's mean, and is bounded so that no single case decides.
    lifts = scores / (scores + _mean(scores, weights))
    lifts -= _mean(lifts, weights)

    first, z = _sharpest_fall(lifts[cases], weights[cases])
    earlier, later, since_ms = cases[:first], cases[first:], int(times_ms[cases[first]])
    # The later cases' total lift: if like the earlier ones, if the forecasts were right, and in fact.
    usual = _mean(lifts[earlier], weights[earlier]) * total(weights[later])
    is_since = (since_ms <= times_ms) & (times_ms <= times_ms[later[-1]])
    expected = evidence.c * total((weights * scores * lifts)[is_since])
    found = total(weights[later] * lifts[later])
    has_changed = z > settings.change_z and found < _FALL * min(usual, expected) and usual < _FLOOD * expected
    return since_ms if has_changed else None


def _sharpest_fall(values: Floats, weights: Floats) -> tuple[int, float]:
    """Where the mean of the earlier values most clearly exceeds that of the later ones, and its z-score."""
    deviations = values - _mean(values, weights)
    terms = np.array([weights, weights * deviations, weights * weights])
    before = np.cumsum(terms, axis=1)[:, _LEAST_CASES - 1 : -_LEAST_CASES]
    after = np.cumsum(terms[:, ::-1], axis=1)[:, _LEAST_CASES - 1 : -_LEAST_CASES][:, ::-1]
    shrinkage = before[2] / np.square(before[0]) + after[2] / np.square(after[0])
    variances = (_mean(deviations * deviations, weights) + 1e-9) * shrinkage
    z = (before[1] / before[0] - after[1] / after[0]) / np.sqrt(variances)
    return int(np.argmax(z)) + _LEAST_CASES, float(z.max())


def _mean(values: Floats, weights: Floats) -> float:
    return total(values * weights) / total(weights)
