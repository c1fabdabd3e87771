"""The positive-unlabelled likelihood (Selman 2015, §2.4).

A record is a case with probability f, and a case is labelled with probability c. So a
labelled case has likelihood cf, an unlabelled record 1 − cf and a cleared one 1 − f.
"""

from ccrwatch.ingest.jit import kernel
from ccrwatch.model.core.arithmetic import log

UNLABELLED, CASE, CLEARED = 0, 1, 2

_SMALLEST_LIKELIHOOD = 1e-300


@kernel
def case_given_unlabelled(f: float, c: float) -> float:
    """P(case | x, unlabelled)."""
    return (1 - c) * f / max(1 - c * f, _SMALLEST_LIKELIHOOD)


@kernel
def loss(status: int, f: float, c: float) -> float:
    """One record's negative log-likelihood."""
    likelihood = c * f if status == CASE else 1 - f if status == CLEARED else 1 - c * f
    return -log(max(likelihood, _SMALLEST_LIKELIHOOD))


@kernel
def logit_gradient(status: int, f: float, c: float) -> float:
    """The derivative of `loss` by the logit of f: f less the chance that the record is a case."""
    if status == CASE:
        return f - 1
    if status == CLEARED:
        return f
    return f - case_given_unlabelled(f, c)


@kernel
def logit_information(status: int, f: float, c: float) -> float:
    """The expected second derivative of the loss by the logit. The true one can be negative."""
    if status == CLEARED:
        return f * (1 - f)
    return c * f * (1 - f) * (1 - f) / max(1 - c * f, _SMALLEST_LIKELIHOOD)
