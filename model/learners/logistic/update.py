"""The arithmetic of scoring, and of a Newton step on what a shard remembers. Sums have a fixed order."""

import math

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.jit import Floats, Ints, kernel
from ccrwatch.model.core.arithmetic import sigmoid, uniform
from ccrwatch.model.core.objective import CASE, CLEARED, UNLABELLED, logit_gradient
from ccrwatch.model.learners.logistic.memory import Rows
from ccrwatch.model.search.likelihood import logit_information

Inputs = NDArray[np.float32]

_MOST_INPUT = 1000.0  # far beyond history's values, yet small enough for any sum


@kernel
def scale_and_score(values: Floats, means: Floats, scales: Floats, weights: Floats) -> Floats:
    """Turn values[feature, record] into inputs, in place, and return the logits."""
    logits = np.full(values.shape[1], weights[0])
    for feature in range(len(values)):
        mean, scale, weight, column = means[feature], scales[feature], weights[feature + 1], values[feature]
        for row in range(len(logits)):
            column[row] = min(max((column[row] - mean) * scale, -_MOST_INPUT), _MOST_INPUT)
            logits[row] += weight * column[row]
    return logits


@kernel
def rank_for_memory(logits: Floats, floor: float, mass: float, counter: int) -> tuple[Floats, Floats]:
    """Importances and priorities. A record matters to the likelihood about as much as its score."""
    importances, priorities = np.empty(len(logits)), np.empty(len(logits))
    for row in range(len(logits)):
        importances[row] = sigmoid(logits[row]) + floor
        priorities[row] = mass * importances[row] / (1 - uniform(counter + row))
    return importances, priorities


@kernel
def label_chances(times_ms: Ints, now_ms: int, delays_ms: Ints, c: float) -> Floats:
    """For a case of each age, the chance that its label has come by now."""
    chances = np.empty(len(times_ms))
    for row in range(len(times_ms)):
        arrived = 0
        for delay_ms in delays_ms:
            arrived += delay_ms <= now_ms - times_ms[row]
        chances[row] = c * arrived / len(delays_ms)
    return chances


@kernel
def newton_step(
    weights: Floats,
    anchor: Floats,
    precision: Floats,
    traffic: Rows,
    traffic_weights: Floats,
    chances: Floats,
    verdicts: Rows,
    verdict_weights: Floats,
) -> Floats:
    """Towards the least loss on traffic and verdicts, under a normal prior around `anchor`.

    A record whose verdict has come no longer counts as unlabelled. Cases from the backlog come
    without their traffic, so they tell what cases look like but not how many there are: the
    remembered traffic makes up an equal expected number, and they count only as far as it can.
    """
    slope, information = np.zeros(len(weights)), precision.copy()
    for i in range(len(weights)):
        for j in range(len(weights)):
            slope[i] -= precision[i, j] * (weights[j] - anchor[j])
    scores, expected, backlog = _scores(traffic.inputs, weights), 1e-300, 1e-300
    for row in range(len(scores)):
        expected += traffic_weights[row] * scores[row]
    for row in range(len(verdict_weights)):
        backlog += verdict_weights[row] * verdicts.backlog[row]
    backlog_share, surplus = min(1.0, expected / backlog), 0.0
    for row, f in enumerate(_scores(verdicts.inputs, weights)):
        mass = verdict_weights[row] * (backlog_share if verdicts.backlog[row] else 1.0)
        if verdicts.backlog[row] and verdicts.status[row] == CASE:
            surplus += mass
        pull = -logit_gradient(verdicts.status[row], f, 1.0)
        _accumulate(verdicts.inputs, row, mass * pull, mass * f * (1 - f), slope, information)
    for row, f in enumerate(scores):
        pull = -surplus / expected * f * (1 - f)
        curvature = surplus / expected * logit_information(CLEARED, f, 1.0)
        if traffic.status[row] == UNLABELLED:
            pull -= logit_gradient(UNLABELLED, f, chances[row])
            curvature += logit_information(UNLABELLED, f, chances[row])
        mass = traffic_weights[row]
        _accumulate(traffic.inputs, row, mass * pull, mass * curvature, slope, information)
    return _solve(information, slope)


@kernel
def _scores(inputs: Inputs, weights: Floats) -> Floats:
    scores = np.zeros(len(inputs))
    for i in range(len(weights)):
        for row in range(len(inputs)):
            scores[row] += weights[i] * inputs[row, i]
    for row in range(len(inputs)):
        scores[row] = sigmoid(scores[row])
    return scores


@kernel
def _accumulate(
    inputs: Inputs, row: int, pull: float, curvature: float, slope: Floats, information: Floats
) -> None:
    """Only the lower triangle of `information` is kept."""
    if pull == 0 and curvature == 0:
        return
    for i in range(len(slope)):
        slope[i] += pull * inputs[row, i]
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
