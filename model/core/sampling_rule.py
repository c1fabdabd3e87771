"""Which scored records go to the learner, and how many records each then stands for."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.jit import Floats, Ints, Keys, kernel
from ccrwatch.model.core.arithmetic import uniform

_SALT = 0x2F6B51C3A9D7  # other draws use the same keys


class SamplingRule(NamedTuple):
    """A record's chance is its `importance` over the threshold, or 1 if that is more."""

    typical_score: float  # the traffic's mean. A very large one makes the sample uniform
    threshold: float  # 0 keeps every record

    def draw(self, keys: Keys, scores: Floats) -> tuple[Ints, Floats]:
        """The chosen rows, and one over each one's chance. The draw depends on the id, not the partition."""
        return _draw(keys, scores, float(self.typical_score), float(self.threshold))


@kernel
def importance(score: float, typical_score: float) -> float:
    """A record's sampling weight: constant, plus terms that grow with its score."""
    return float(1 + np.sqrt(score / typical_score) + score / typical_score)


@kernel
def importances(scores: Floats, typical_score: float) -> Floats:
    values = np.empty(len(scores))
    for row in range(len(scores)):
        values[row] = importance(scores[row], typical_score)
    return values


@kernel
def _draw(keys: Keys, scores: Floats, typical_score: float, threshold: float) -> tuple[Ints, Floats]:
    rows, weights, count = np.empty(len(keys), np.int64), np.empty(len(keys)), 0
    for row in range(len(keys)):
        weight = max(1.0, threshold / importance(scores[row], typical_score))
        if uniform(keys[row] ^ np.uint64(_SALT)) * weight < 1:
            rows[count], weights[count] = row, weight
            count += 1
    return rows[:count], weights[:count]
