"""The links, and the likelihood of a stream whose cases are oversampled (Selman 2015, §2, B.1).

A record is a labelled case with probability cf. When those are presented ρ times as often as the
rest, the odds that a presented record is one are ρcf / (1 − cf): an offset of log ρ, which leaves
f the probability in the real stream. With ρ = 1 this is the likelihood of `core.objective`.

In a live stream every record is presented as unlabelled, also one whose label comes later. The
odds are then ρcf / 1, which cancels the unlabelled terms of late cases without tracking any.
"""

import math

from ccrwatch.ingest.jit import kernel
from ccrwatch.model.core.arithmetic import exp, log, sigmoid

_LOG_ROOT_TWO_PI = 0.9189385332046727
_SERIES_BELOW = 3.0
_TERMS = 48


@kernel
def link(margin: float, probit: bool) -> tuple[float, float]:
    """The logit of f(θᵀx), and its derivative by θᵀx."""
    if not probit:
        return margin, 1.0
    distance = abs(margin)
    ratio = _mills_ratio(distance)
    log_tail = log(ratio) - distance * distance / 2 - _LOG_ROOT_TWO_PI
    bulk = 1 - exp(log_tail)
    return math.copysign(log(bulk) - log_tail, margin), 1 / (ratio * bulk)


@kernel
def _mills_ratio(x: float) -> float:
    """Φ(−x) / φ(x) for x ≥ 0: a power series near zero, Laplace's continued fraction beyond."""
    if x < _SERIES_BELOW:
        term, total = x, 0.0
        for index in range(_TERMS):
            total += term
            term *= x * x / (2 * index + 3)
        return exp(x * x / 2 + _LOG_ROOT_TWO_PI) / 2 - total
    fraction = x
    for index in range(_TERMS, 0, -1):
        fraction = x + index / fraction
    return 1 / fraction


@kernel
def gradients(is_case: bool, logit: float, c: float, oversampling: float, live: bool) -> tuple[float, float]:
    """The derivatives of one presented record's loss by the logit of f, and by γ = logit c."""
    f, not_f = sigmoid(logit), sigmoid(-logit)
    unlabelled = 1.0 if live else (1 - c) + c * not_f
    labelled = oversampling * c * f
    residual = (-unlabelled if is_case else labelled) / (labelled + unlabelled)
    return residual * (not_f / unlabelled), residual * ((1 - c) / unlabelled)


@kernel
def prior_gradient(c: float, alpha: float, beta: float) -> float:
    """The derivative by γ of minus the log density that a Beta prior on c gives γ."""
    return beta * c - alpha * (1 - c)
