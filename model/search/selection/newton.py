"""Newton-Raphson (IRLS) on the positive-unlabelled likelihood. With c = 1 it is logistic regression."""

from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.jit import Floats, kernel
from ccrwatch.model.core.arithmetic import sigmoid
from ccrwatch.model.core.objective import CASE, logit_gradient, logit_information, loss
from ccrwatch.model.core.training import Status

# The precision of the normal prior on each weight, for a feature scaled to a range of 1.
# It keeps a weight finite when its feature separates the cases.
PRIOR_PRECISION = 0.7

_MOST_STEPS = 50
_MOST_HALVINGS = 20


class LogisticFit(NamedTuple):
    weights: Floats  # the intercept first
    loss: float  # with the prior's term
    residuals: Floats  # by record: minus the gradient by the logit
    curvatures: Floats  # by record
    information: Floats  # XᵀBX, with the prior's precision


def irls(
    design: Floats,
    status: Status,
    c: float,
    precision: float,
    start: Floats | None = None,
    tolerance: float = 1e-3,
) -> LogisticFit:
    """`design` has a row per weight, the first all ones. Stops once a step would gain under `tolerance`."""
    prior = np.full(len(design), precision)
    prior[0] = 1e-9
    weights = _intercept_only(len(design), status, c) if start is None else start
    total, residuals, curvatures = terms(weights @ design, status, c)
    total += prior @ weights**2 / 2
    for _ in range(_MOST_STEPS):
        rooted = design * np.sqrt(curvatures)
        fit = LogisticFit(weights, total, residuals, curvatures, rooted @ rooted.T + np.diag(prior))
        slope = design @ residuals - prior * weights
        step = np.linalg.solve(fit.information, slope)
        if slope @ step / 2 < tolerance:
            break
        step /= max(1.0, np.abs(step).max() / 8)  # far from the optimum a rare feature's step is huge
        for halvings in range(_MOST_HALVINGS):
            weights = fit.weights + step / 2**halvings
            total, residuals, curvatures = terms(weights @ design, status, c)
            total += prior @ weights**2 / 2
            if total < fit.loss:
                break
        else:
            break
    return fit


def with_intercept(columns: Floats) -> Floats:
    design = np.ones((len(columns) + 1, columns.shape[1]))
    design[1:] = columns
    return design


@kernel
def terms(logits: Floats, status: Status, c: float) -> tuple[float, Floats, Floats]:
    """The summed loss, and each record's residual and curvature."""
    total, residuals, curvatures = 0.0, np.empty(len(logits)), np.empty(len(logits))
    for row in range(len(logits)):
        f = sigmoid(logits[row])
        total += loss(status[row], f, c)
        residuals[row] = -logit_gradient(status[row], f, c)
        curvatures[row] = logit_information(status[row], f, c)
    return total, residuals, curvatures


def _intercept_only(size: int, status: Status, c: float) -> Floats:
    share = np.clip(np.mean(status == CASE) / c, 1e-9, 0.9)
    weights = np.zeros(size)
    weights[0] = np.log(share / (1 - share))
    return weights
