"""Exact projections in the norm of AdaGrad's diagonal matrix H (Selman 2015, §3.2, B.2.2).

Each changes θ in place. `inverse_h` is the diagonal of H⁻¹, and θ is zero outside `support`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.jit import Floats, kernel

Positions = NDArray[np.uint32]

_MOST_NEWTON_STEPS = 100


@kernel
def project_on_l1_ball(theta: Floats, inverse_h: Floats, support: Positions, radius: float) -> None:
    """Shrink each |θᵢ| by μ / Hᵢ, for the μ that leaves ‖θ‖₁ = λ.

    The norm is convex and piecewise linear in μ, so Newton's method from zero lands on that μ
    exactly, in a few passes and with no sorting (Michelot's algorithm, weighted).
    """
    mu = 0.0
    while True:
        norm, slope = 0.0, 0.0
        for i in support:
            size, shrinkage = abs(theta[i]), inverse_h[i]
            survives = np.float64(size > mu * shrinkage)
            norm += survives * size
            slope += survives * shrinkage
        root = (norm - radius) / slope
        if not root > mu or slope == 0:
            break
        mu = root
    if mu > 0:
        for i in support:
            theta[i] = math.copysign(max(abs(theta[i]) - mu * inverse_h[i], 0.0), theta[i])


@kernel
def project_on_l2_ball(theta: Floats, inverse_h: Floats, support: Positions, radius: float) -> None:
    """Scale each θᵢ by Hᵢ / (Hᵢ + μ), for the μ that leaves ‖θ‖₂² = λ.

    1 / ‖θ‖₂ is concave and nearly linear in μ, so Newton's method on it climbs straight to the root.
    """
    mu = 0.0
    for _ in range(_MOST_NEWTON_STEPS):
        squares, slope = 0.0, 0.0
        for i in support:
            kept = 1 / (1 + mu * inverse_h[i])
            square = (theta[i] * kept) * (theta[i] * kept)
            squares += square
            slope += square * kept * inverse_h[i]
        if squares <= radius * (1 + 1e-13):
            break
        mu += (math.sqrt(squares / radius) - 1) * squares / slope
    if mu > 0:
        for i in support:
            theta[i] /= 1 + mu * inverse_h[i]
