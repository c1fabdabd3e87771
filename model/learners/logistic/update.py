"""A Newton step on the stored records. Sums have a fixed order, so every CPU gives the same bits."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.jit import Bytes, Floats, kernel
from ccrwatch.model.core.arithmetic import sigmoid
from ccrwatch.model.core.objective import CASE, CLEARED, UNLABELLED, logit_gradient, logit_information
from ccrwatch.model.sampling.store import Rows

Inputs = NDArray[np.float32]  # [row, weight]


class StoredInputs(NamedTuple):
    inputs: Inputs
    status: Bytes
    counts: Floats  # the records that each row stands for

    @staticmethod
    def of(rows: Rows) -> StoredInputs:
        return StoredInputs(rows.codes.view(np.float32), rows.status, rows.weights)


@kernel
def newton_step(
    weights: Floats,
    anchor: Floats,
    precision: Floats,
    label_chances: Floats,
    traffic: StoredInputs,
    verdicts: StoredInputs,
    backlog: StoredInputs,
) -> Floats:
    """Towards the least loss on traffic and verdicts, under a normal prior around `anchor`.

    `label_chances` holds, for each row of traffic, the chance that a case would have its label by now.
    A record whose verdict has come no longer counts as unlabelled. Cases from the backlog come
    without their traffic, so they tell what cases look like but not how many there are: the
    stored traffic makes up an equal expected number, and they count only as far as it can.
    """
    slope, information = np.zeros(len(weights)), precision.copy()
    for i in range(len(weights)):
        for j in range(len(weights)):
            slope[i] -= precision[i, j] * (weights[j] - anchor[j])
    scores = scores_of(traffic.inputs, weights)
    expected_cases = (traffic.counts * scores).sum() + 1e-300
    backlog_share = min(1.0, expected_cases / (backlog.counts.sum() + 1e-300))
    _add_verdicts(verdicts, 1.0, weights, slope, information)
    _add_verdicts(backlog, backlog_share, weights, slope, information)
    made_up = backlog_share * backlog.counts[backlog.status == CASE].sum() / expected_cases
    for row, f in enumerate(scores):
        gradient, curvature = made_up * f * (1 - f), made_up * logit_information(CLEARED, f, 1.0)
        if traffic.status[row] == UNLABELLED:
            gradient += logit_gradient(UNLABELLED, f, label_chances[row])
            curvature += logit_information(UNLABELLED, f, label_chances[row])
        count = traffic.counts[row]
        _accumulate(traffic.inputs, row, count * gradient, count * curvature, slope, information)
    return _solve(information, slope)


@kernel
def _add_verdicts(
    verdicts: StoredInputs, share: float, weights: Floats, slope: Floats, information: Floats
) -> None:
    for row, f in enumerate(scores_of(verdicts.inputs, weights)):
        count, gradient = share * verdicts.counts[row], logit_gradient(verdicts.status[row], f, 1.0)
        _accumulate(verdicts.inputs, row, count * gradient, count * f * (1 - f), slope, information)


@kernel
def scores_of(inputs: Inputs, weights: Floats) -> Floats:
    scores = np.zeros(len(inputs))
    for i in range(len(weights)):
        for row in range(len(inputs)):
            scores[row] += weights[i] * inputs[row, i]
    for row in range(len(inputs)):
        scores[row] = sigmoid(scores[row])
    return scores


@kernel
def _accumulate(
    inputs: Inputs, row: int, gradient: float, curvature: float, slope: Floats, information: Floats
) -> None:
    """Only the lower triangle of `information` is kept."""
    if gradient == 0 and curvature == 0:
        return
    for i in range(len(slope)):
        slope[i] -= gradient * inputs[row, i]
        scaled = curvature * inputs[row, i]
        for j in range(i + 1):
            information[i, j] += scaled * inputs[row, j]


@kernel
def _solve(lower: Floats, right: Floats) -> Floats:
    """By Cholesky's method, in place."""
    for i in range(len(right)):
        for j in range(i + 1):
            rest = lower[i, j]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            lower[i, j] = rest / lower[j, j] if j < i else math.sqrt(max(rest, 1e-12 * lower[i, i]))
        for j in range(i):
            right[i] -= lower[i, j] * right[j]
        right[i] /= lower[i, i]
    for i in range(len(right) - 1, -1, -1):
        for j in range(i + 1, len(right)):
            right[i] -= lower[j, i] * right[j]
        right[i] /= lower[i, i]
    return right
