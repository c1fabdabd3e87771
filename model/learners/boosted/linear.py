"""The linear part: a ridge logistic regression, in which each feature adds a value for its code.

Trees need many cases to find many weak effects. A regression finds them with few.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.codes import CODES
from ccrwatch.ingest.jit import Bytes, Floats, Ints, kernel
from ccrwatch.model.core.arithmetic import log, sigmoids
from ccrwatch.model.core.objective import logit_gradient
from ccrwatch.model.learners.boosted.trees.blocks import add_values
from ccrwatch.model.learners.boosted.trees.forest import ORDERED_RANKS, RANK
from ccrwatch.model.learners.boosted.trees.gradients import Evidence, total

_LONGEST_STEP = 2.0  # in any record's logit; further, Newton's method overshoots on rare cases
_NEWTON_STEPS = 3
_FLAG_SCALE = 2.5  # the larger a term, the less the ridge holds it back
_LOGISTIC_DEVIATION = 1.8

# A feature's terms: a constant, the scaled logit of a bin's quantile, and a flag for each other code.
TERMS = 2 + CODES - ORDERED_RANKS
_QUANTILES = ((np.arange(ORDERED_RANKS) + 0.5) / ORDERED_RANKS).tolist()
_QUANTILE_LOGITS = np.array([log(share / (1 - share)) / _LOGISTIC_DEVIATION for share in _QUANTILES])


class Linear(NamedTuple):
    features: Ints
    coefficients: Floats  # [feature, term]
    intercept: float

    @property
    def table(self) -> Floats:
        """[feature, rank]: what it adds to the logit."""
        return _by_rank(self.coefficients)

    def check(self, features: int) -> None:
        """Raise ValueError unless the kernels, which check no index, can use it."""
        if self.features.dtype != np.int64 or ((self.features < 0) | (self.features >= features)).any():
            raise ValueError("its linear part uses a feature that cannot exist")
        shape = (*self.features.shape, TERMS)
        if (
            self.features.ndim != 1
            or self.coefficients.shape != shape
            or self.coefficients.dtype != np.float64
        ):
            raise ValueError("the arrays of its linear part do not fit together")
        if not (np.isfinite(self.coefficients).all() and np.isfinite(self.intercept)):
            raise ValueError("its linear part has a value that cannot exist")


NO_LINEAR = Linear(np.zeros(0, np.int64), np.zeros((0, TERMS)), 0.0)


def fit_linear(evidence: Evidence, features: Ints, base_logit: float, ridge: float, steps: int) -> Linear:
    """`evidence.codes` holds these features only. Each one's values are centred on the traffic's mean."""
    ranks = RANK[evidence.codes]
    coefficients, intercept = _conjugate_gradients(ranks, evidence, base_logit, ridge, steps)
    shares = evidence.weights / max(total(evidence.weights), 1e-9)
    means = np.array([total(each) for each in _histograms(ranks, shares) * _by_rank(coefficients)])
    coefficients[:, 0] = -means
    return Linear(features, coefficients, intercept + total(means))


def _conjugate_gradients(
    ranks: Bytes, evidence: Evidence, intercept: float, ridge: float, steps: int
) -> tuple[Floats, float]:
    """Polak and Ribière's method, with the intercept refitted in each line search."""
    by_feature, features = np.ascontiguousarray(ranks.T), np.arange(ranks.shape[1])
    shape = (len(features), TERMS)
    coefficients, direction, last = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    logits, residuals = np.full(len(ranks), intercept, np.float64), np.empty(len(ranks))
    for _ in range(steps):
        _fill_residuals(evidence, sigmoids(logits), residuals)
        gradient = _by_term(_histograms(ranks, residuals)) + ridge * coefficients
        carried = dot(gradient, gradient - last) / max(dot(last, last), 1e-300) if last.any() else 0.0
        direction, last = max(carried, 0.0) * direction - gradient, gradient
        changes = np.zeros(len(ranks))
        add_values(_by_rank(direction), by_feature, features, changes)
        slope, curvature = ridge * dot(coefficients, direction), ridge * dot(direction, direction)
        length, shift = _line_search(evidence, logits, changes, slope, curvature)
        coefficients += length * direction
        intercept += shift
    return coefficients, intercept


@kernel
def _fill_residuals(evidence: Evidence, scores: Floats, residuals: Floats) -> None:
    for row in range(len(scores)):
        residuals[row] = evidence.weights[row] * logit_gradient(evidence.status[row], scores[row], evidence.c)


@kernel
def _line_search(
    evidence: Evidence, logits: Floats, changes: Floats, penalty_slope: float, penalty_curvature: float
) -> tuple[float, float]:
    """Newton steps on the length along `changes` and on a common shift. Moves `logits` by both."""
    length, shift = 0.0, 0.0
    for _ in range(_NEWTON_STEPS):
        by_length, by_shift = penalty_slope + length * penalty_curvature, 0.0
        length_length, length_shift, shift_shift = penalty_curvature + 1e-12, 0.0, 1e-9
        for row, f in enumerate(sigmoids(logits)):
            weight, change = evidence.weights[row], changes[row]
            gradient, curvature = (
                weight * logit_gradient(evidence.status[row], f, evidence.c),
                weight * f * (1 - f),
            )
            by_length += gradient * change
            by_shift += gradient
            length_length += curvature * change * change
            length_shift += curvature * change
            shift_shift += curvature
        determinant = length_length * shift_shift - length_shift * length_shift
        further = (length_shift * by_shift - shift_shift * by_length) / determinant
        higher = (length_shift * by_length - length_length * by_shift) / determinant
        longest = 0.0
        for change in changes:
            longest = max(longest, abs(further * change + higher))
        damping = max(1.0, longest / _LONGEST_STEP)
        for row in range(len(logits)):
            logits[row] += (further * changes[row] + higher) / damping
        length, shift = length + further / damping, shift + higher / damping
        if damping == 1:
            break
    return length, shift


@kernel
def _histograms(ranks: Bytes, values: Floats) -> Floats:
    sums = np.zeros((ranks.shape[1], CODES))
    for row in range(len(ranks)):
        for feature in range(ranks.shape[1]):
            sums[feature, ranks[row, feature]] += values[row]
    return sums


@kernel
def _by_rank(coefficients: Floats) -> Floats:
    """[feature, rank]: the sum of the terms, each times its coefficient."""
    table = np.empty((len(coefficients), CODES))
    for feature in range(len(table)):
        constant, slope = coefficients[feature, 0], coefficients[feature, 1]
        for rank in range(ORDERED_RANKS):
            table[feature, rank] = constant + slope * _QUANTILE_LOGITS[rank]
        for flag in range(TERMS - 2):
            table[feature, ORDERED_RANKS + flag] = constant + coefficients[feature, 2 + flag] * _FLAG_SCALE
    return table


@kernel
def _by_term(gradient_by_rank: Floats) -> Floats:
    """[feature, term]: the gradient of the coefficients. The intercept stands in for the constants."""
    gradient = np.zeros((len(gradient_by_rank), TERMS))
    for feature in range(len(gradient)):
        gradient[feature, 1] = dot(gradient_by_rank[feature, :ORDERED_RANKS], _QUANTILE_LOGITS)
        for flag in range(TERMS - 2):
            gradient[feature, 2 + flag] = gradient_by_rank[feature, ORDERED_RANKS + flag] * _FLAG_SCALE
    return gradient


@kernel
def dot(left: Floats, right: Floats) -> float:
    """Of two arrays of one shape, summed in an order that is the same on every CPU."""
    result = 0.0
    for place in range(left.size):
        result += left.flat[place] * right.flat[place]
    return result
