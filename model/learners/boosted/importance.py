"""Which records are worth their place in a store."""

from __future__ import annotations

import numpy as np

from ccrwatch.ingest.jit import Floats, Ints, kernel
from ccrwatch.model.core.arithmetic import sigmoid, uniform
from ccrwatch.model.core.objective import CASE
from ccrwatch.model.learners.boosted.trees.pulls import total
from ccrwatch.model.sampling.store import Rows

_CASES_TO_OTHERS = 0.7  # in places, when there are more of both than fit
_WORTH_OF_A_CAUGHT_CASE = 0.3  # a missed one is worth 1 more


def typical_score(rows: Rows, scores: Floats) -> float:
    """The mean score of the traffic that the rows stand for, cases aside."""
    others = np.where(rows.status == CASE, 0.0, rows.weights)
    return max(total(others * scores) / max(total(others), 1e-9), 1e-12)


def importance(rows: Rows, scores: Floats, typical: float) -> Floats:
    """High for the records that the scores get wrong, or would if they rose a little."""
    values, is_case = _worths(scores, typical), rows.status == CASE
    others = total((rows.weights * values)[~is_case])
    worth = _WORTH_OF_A_CAUGHT_CASE + 1 - scores[is_case]
    cases = total(rows.weights[is_case] * worth)
    values[is_case] = worth * (_CASES_TO_OTHERS * others / cases if others and cases else 1.0)
    return values


@kernel
def _worth(score: float, typical: float) -> float:
    """Share the places between ordinary traffic, high scores, and the way from one to the other."""
    return float(1 + np.sqrt(score / typical) + score / typical)


@kernel
def _worths(scores: Floats, typical: float) -> Floats:
    values = np.empty(len(scores))
    for row in range(len(scores)):
        values[row] = _worth(scores[row], typical)
    return values


@kernel
def admit(
    logits: Floats, weight: float, typical: float, bar: float, seed: int, most: int
) -> tuple[Ints, Floats]:
    """The first `most` new records that meet a store's bar, and the weights they then have."""
    rows, weights, count = np.empty(len(logits), np.int64), np.empty(len(logits)), 0
    for row in range(len(logits)):
        stands_for = max(weight, bar / _worth(sigmoid(logits[row]), typical))
        if uniform(seed + row) * stands_for < weight:
            rows[count], weights[count] = row, stands_for
            count += 1
            if count == most:
                break
    return rows[:count], weights[:count]
