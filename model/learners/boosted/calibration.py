"""Making a forest's scores probabilities on records that it was not grown on.

Trees learn their own cases by heart, so new cases score lower than they should. So now and
then a trial forest is grown without one fold of the stored records. Its logits on that fold join
a fading histogram, and the slope and shift that fit the histogram best correct the real forest.
"""

from __future__ import annotations

import numpy as np

from ccrwatch.ingest.jit import Flags, Floats, Keys, kernel
from ccrwatch.model.core.arithmetic import sigmoid, uniforms
from ccrwatch.model.core.objective import CLEARED, logit_gradient
from ccrwatch.model.learners.boosted.trees.forest import Forest, logits_of
from ccrwatch.model.learners.boosted.trees.pulls import Evidence

FOLDS = 5

_LOWEST_LOGIT, _BINS_PER_LOGIT, _BINS = -24.0, 4, 128
SHAPE = (CLEARED + 1, _BINS)  # of the histogram: by status, then by logit
_SLOPE_PRECISION, _SHIFT_PRECISION = 50.0, 2.0  # of the normal priors, around 1 and 0
_STEPS = 60
_LEAST_SLOPE = 0.25  # at 0 the scores would tie, and below it they would turn round


def fold(keys: Keys, trial: int) -> Flags:
    """The records that this trial is tested on."""
    return np.asarray((uniforms(keys) * FOLDS).astype(np.int64) == trial % FOLDS)


def leaving_out(evidence: Evidence, left_out: Flags) -> Evidence:
    return evidence._replace(weights=np.where(left_out, 0.0, evidence.weights))


def note_test(histogram: Floats, trial: Forest, evidence: Evidence, left_out: Flags) -> None:
    places = (logits_of(trial, evidence.codes[left_out]) - _LOWEST_LOGIT) * _BINS_PER_LOGIT
    bins = np.clip(places, 0, _BINS - 1).astype(np.int64)
    histogram *= 1 - 1 / FOLDS
    np.add.at(histogram, (evidence.status[left_out], bins), evidence.weights[left_out])


def calibrated(forest: Forest, histogram: Floats, c: float) -> Forest:
    slope, shift = _fit_line(histogram, c)
    value = forest.value * slope
    value[0, 0] += shift  # the first tree is the base rate, a single leaf
    return forest._replace(value=value, before=forest.before * slope)


@kernel
def _fit_line(histogram: Floats, c: float) -> tuple[float, float]:
    """Newton steps of bounded length, with the curvature that fully labelled records would give."""
    slope, shift = 1.0, 0.0
    for _ in range(_STEPS):
        by_slope, by_shift = _SLOPE_PRECISION * (slope - 1), _SHIFT_PRECISION * shift
        slope_slope, slope_shift, shift_shift = _SLOPE_PRECISION, 0.0, _SHIFT_PRECISION
        for place in range(_BINS):
            logit = _LOWEST_LOGIT + (place + 0.5) / _BINS_PER_LOGIT
            f = sigmoid(slope * logit + shift)
            for status in range(len(histogram)):
                gradient = histogram[status, place] * logit_gradient(status, f, c)
                curvature = histogram[status, place] * f * (1 - f)
                by_slope += gradient * logit
                by_shift += gradient
                slope_slope += curvature * logit * logit
                slope_shift += curvature * logit
                shift_shift += curvature
        determinant = slope_slope * shift_shift - slope_shift * slope_shift
        slope_step = (shift_shift * by_slope - slope_shift * by_shift) / determinant
        shift_step = (slope_slope * by_shift - slope_shift * by_slope) / determinant
        length = max(1.0, 10 * abs(slope_step), abs(shift_step))
        slope, shift = slope - slope_step / length, shift - shift_step / length
        if slope < _LEAST_SLOPE:
            return slope + slope_step / length, shift + shift_step / length
    return slope, shift
