"""What Newton's method needs of the positive-unlabelled likelihood, beyond its gradient."""

from ccrwatch.ingest.jit import kernel
from ccrwatch.model.core.objective import CLEARED

# The precision of the normal prior on each weight, for a feature scaled to a range of 1.
# It keeps a weight finite when its feature separates the cases.
PRIOR_PRECISION = 0.7


@kernel
def logit_information(status: int, f: float, c: float) -> float:
    """The expected second derivative of the loss by the logit. The true one can be negative."""
    if status == CLEARED:
        return f * (1 - f)
    return c * f * (1 - f) * (1 - f) / max(1 - c * f, 1e-300)
