"""The size of each record's weighted gradient, and subsamples of the records by that size."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.jit import Bytes, Floats, Ints, kernel
from ccrwatch.model.core.arithmetic import exp, uniform
from ccrwatch.model.core.objective import CASE, logit_gradient
from ccrwatch.model.learners.boosted.trees.splitting import DOWN, UP, Counts

_FULL_SCALE = 2.0**28  # the sum of all gradients, in a histogram's units; far from overflow
_LEAST_GRADIENT = 1e-12
_CERTAIN_LOGIT = 30.0


class Evidence(NamedTuple):
    """Weighted records to learn from."""

    codes: Bytes
    status: Bytes
    weights: Floats
    c: float
    features: int  # the first columns of `codes`


class Subsample(NamedTuple):
    rows: Ints
    sides: Bytes
    gradients: Counts  # each stands for the records that were passed over too
    unit: float  # a gradient of 1, in those integers


@kernel
def total(values: Floats) -> float:
    """The sum, in an order that is the same on every CPU."""
    result = 0.0
    for value in values:
        result += value
    return result


def odds_and_gradients(logits: Floats, evidence: Evidence) -> tuple[Floats, Floats]:
    """Each record's odds of being a case, and the size of its weighted gradient."""
    odds = _odds(logits)
    gradients = np.empty(len(odds))
    measure_gradients(evidence, odds, gradients)
    return odds, gradients


@kernel
def _odds(logits: Floats) -> Floats:
    odds = np.empty(len(logits))
    for row in range(len(logits)):
        odds[row] = exp(min(logits[row], _CERTAIN_LOGIT))
    return odds


@kernel
def measure_gradients(evidence: Evidence, odds: Floats, gradients: Floats) -> None:
    status, weights, c = evidence.status, evidence.weights, evidence.c
    for row in range(len(odds)):
        gradients[row] = weights[row] * abs(logit_gradient(status[row], odds[row] / (1 + odds[row]), c))


@kernel
def subsample(status: Bytes, gradients: Floats, size: int, keep: float, seed: int) -> Subsample:
    """About `size` rows at most, up to half of them cases, and none with a chance above `keep`."""
    down, up = _LEAST_GRADIENT, _LEAST_GRADIENT
    for row in range(len(gradients)):
        up += gradients[row] if status[row] == CASE else 0.0
        down += 0.0 if status[row] == CASE else gradients[row]
    unit = _FULL_SCALE * keep / (down + up)
    rows, sides = np.empty(len(gradients), np.int64), np.empty(len(gradients), np.uint8)
    drawn, count = np.empty(len(gradients), np.int32), 0
    least_down, least_up = 2 * down / size, 2 * up / size
    for row in range(len(gradients)):
        is_case = status[row] == CASE
        stands_for = max(gradients[row] / keep, least_up if is_case else least_down)
        if uniform(seed + row) * stands_for < gradients[row]:
            rows[count], sides[count], drawn[count] = row, UP if is_case else DOWN, stands_for * unit
            count += 1
    return Subsample(rows[:count], sides[:count], drawn[:count], unit)


@kernel
def dispersion(sample: Subsample) -> float:
    """What a split's gain would average if it were noise, in the sample's units."""
    total, squares = 1.0, 1.0
    for gradient in sample.gradients:
        total += gradient
        squares += float(gradient) * gradient
    return 2 * squares / total
