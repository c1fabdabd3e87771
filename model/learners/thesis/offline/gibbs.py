"""Data augmentation with the PX-DA step, and the probit link (Selman 2015, C.3)."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from ccrwatch.ingest.jit import Flags, Floats
from ccrwatch.model.learners.thesis.offline.missing_data import C_GRID, MissingLabels, PointEstimate

_BURN_IN_SHARE = 0.5  # of the draws that are kept


class Draws(NamedTuple):
    coefficients: Floats  # a row per draw
    c: Floats


def draw_posterior(
    problem: MissingLabels, start: PointEstimate, draws: int, rng: np.random.Generator
) -> Draws:
    x, (coefficients, c) = problem.x, start
    root = linalg.cholesky(x.T @ x + np.diag(problem.precisions))  # RᵀR, upper triangular
    kept = Draws(np.empty((draws, x.shape[1])), np.empty(draws))
    for index in range(-int(draws * _BURN_IN_SHARE), draws):
        margins = x @ coefficients
        log_f, log_not_f = special.log_ndtr(margins), special.log_ndtr(-margins)
        is_case = rng.random(len(x)) < problem.case_chances(log_f - log_not_f, c)
        if problem.fixed_c is None:
            density = special.softmax(problem.c_log_density(is_case[problem.unlabelled].sum()))
            c = rng.choice(C_GRID, p=density)
        latents = _truncated_normals(margins, is_case, np.where(is_case, log_f, log_not_f), rng)
        coefficients = _draw_coefficients(x, root, latents, rng)
        if index >= 0:
            kept.coefficients[index], kept.c[index] = coefficients, c
    return kept


def _truncated_normals(means: Floats, positive: Flags, log_mass: Floats, rng: np.random.Generator) -> Floats:
    """Step 2a, by the inverse transform, in logarithms so that a far tail stays finite."""
    deviates: Floats = special.ndtri_exp(log_mass - rng.standard_exponential(len(means)))
    return np.where(positive, means - deviates, means + deviates)


def _draw_coefficients(x: Floats, root: Floats, latents: Floats, rng: np.random.Generator) -> Floats:
    """Steps 2b and 2c: rescale the latents by √v, which loosens their tie to θ, then draw θ."""
    projected = linalg.solve_triangular(root, x.T @ latents, trans="T")
    v = rng.gamma(len(x) / 2, 2 / (latents @ latents - projected @ projected))
    drawn: Floats = linalg.solve_triangular(root, np.sqrt(v) * projected + rng.standard_normal(len(root)))
    return drawn


def effective_draws(chain: Floats) -> float:
    """How many independent draws a chain is worth: autocorrelations are summed until one is negative."""
    spectrum = np.abs(np.fft.rfft(chain - chain.mean(), 2 * len(chain))) ** 2
    covariances = np.fft.irfft(spectrum)[: len(chain)]
    positive = covariances[: np.argmax(covariances < 0)]
    return float(len(chain) / (2 * positive.sum() / covariances[0] - 1))
