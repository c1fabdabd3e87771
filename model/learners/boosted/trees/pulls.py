"""How hard each record pulls on its logit, and a sample of the records by that pull."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.jit import Bytes, Floats, Ints, kernel
from ccrwatch.model.core.arithmetic import exp, uniform
from ccrwatch.model.core.objective import CASE, logit_gradient
from ccrwatch.model.learners.boosted.trees.forest import Forest, logits_of
from ccrwatch.model.learners.boosted.trees.splitting import DOWN, UP, Counts

_FULL_SCALE = 2.0**28  # the pull of all records, in a histogram's units; far from overflow
_LEAST_PULL = 1e-12
_CERTAIN_LOGIT = 30.0


class Evidence(NamedTuple):
    """Weighted records to learn from."""

    codes: Bytes
    status: Bytes
    weights: Floats
    c: float

    @property
    def features(self) -> int:
        return int(self.codes.shape[1])


class Draw(NamedTuple):
    rows: Ints
    sides: Bytes
    pulls: Counts  # each stands for the records that were passed over too
    unit: float  # a pull of 1, in those integers


@kernel
def total(values: Floats) -> float:
    """The sum, in an order that is the same on every CPU."""
    result = 0.0
    for value in values:
        result += value
    return result


def standing(forest: Forest, evidence: Evidence) -> tuple[Floats, Floats]:
    """Each record's odds of being a case under the forest, and its pull."""
    odds = _odds(logits_of(forest, evidence.codes))
    pulls = np.empty(len(odds))
    measure_pulls(evidence, odds, pulls)
    return odds, pulls


@kernel
def _odds(logits: Floats) -> Floats:
    odds = np.empty(len(logits))
    for row in range(len(logits)):
        odds[row] = exp(min(logits[row], _CERTAIN_LOGIT))
    return odds


@kernel
def measure_pulls(evidence: Evidence, odds: Floats, pulls: Floats) -> None:
    status, weights, c = evidence.status, evidence.weights, evidence.c
    for row in range(len(odds)):
        pulls[row] = weights[row] * abs(logit_gradient(status[row], odds[row] / (1 + odds[row]), c))


@kernel
def draw(status: Bytes, pulls: Floats, size: int, keep: float, seed: int) -> Draw:
    """About `size` rows at most, half from each side, and none with a chance above `keep`."""
    down, up = _LEAST_PULL, _LEAST_PULL
    for row in range(len(pulls)):
        up += pulls[row] if status[row] == CASE else 0.0
        down += 0.0 if status[row] == CASE else pulls[row]
    unit = _FULL_SCALE * keep / (down + up)
    rows, sides = np.empty(len(pulls), np.int64), np.empty(len(pulls), np.uint8)
    drawn, count = np.empty(len(pulls), np.int32), 0
    least_down, least_up = 2 * down / size, 2 * up / size
    for row in range(len(pulls)):
        is_case = status[row] == CASE
        stands_for = max(pulls[row] / keep, least_up if is_case else least_down)
        rows[count], sides[count], drawn[count] = row, UP if is_case else DOWN, stands_for * unit
        count += uniform(seed + row) * stands_for < pulls[row]
    return Draw(rows[:count], sides[:count], drawn[:count], unit)


@kernel
def dispersion(sample: Draw) -> float:
    """What a split's gain would average if it were noise, in the sample's units."""
    total, squares = 1.0, 1.0
    for pull in sample.pulls:
        total += pull
        squares += float(pull) * pull
    return 2 * squares / total
