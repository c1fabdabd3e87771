"""Expectation-maximisation, with the logit link (Selman 2015, C.2)."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy import linalg, special

from ccrwatch.ingest.jit import Floats
from ccrwatch.model.learners.thesis.offline.missing_data import C_GRID, MissingLabels, PointEstimate
from ccrwatch.model.learners.thesis.settings import STARTING_C

MOST_ITERATIONS = 500
_SETTLED = 1e-4  # the largest change in a coefficient
_MOST_HALVINGS = 30


def maximise(problem: MissingLabels) -> tuple[PointEstimate, int]:
    """The posterior mode, and the iterations that it took."""
    previous = np.full(problem.x.shape[1], np.inf)
    for iteration, estimate in enumerate(islice(iterate(problem), MOST_ITERATIONS), 1):
        if np.abs(estimate.coefficients - previous).max() < _SETTLED:
            return estimate, iteration
        previous = estimate.coefficients
    return estimate, MOST_ITERATIONS


def iterate(problem: MissingLabels) -> Iterator[PointEstimate]:
    coefficients, c = np.zeros(problem.x.shape[1]), problem.fixed_c or STARTING_C
    coefficients[0] = special.logit(problem.labelled.mean())
    while True:
        chances = problem.case_chances(problem.x @ coefficients, c)
        coefficients = _newton_step(problem, coefficients, chances)
        if problem.fixed_c is None:
            c = float(C_GRID[problem.c_log_density(chances[problem.unlabelled].sum()).argmax()])
        yield PointEstimate(coefficients, c)


def _newton_step(problem: MissingLabels, coefficients: Floats, chances: Floats) -> Floats:
    """The M-step has no closed form. Any step that lowers its loss keeps EM climbing."""

    def expected_loss(candidate: Floats) -> float:
        logits = problem.x @ candidate
        return float(np.logaddexp(0, logits).sum() - chances @ logits + problem.precisions @ candidate**2 / 2)

    f = special.expit(problem.x @ coefficients)
    gradient = problem.x.T @ (f - chances) + problem.precisions * coefficients
    scaled = problem.x * np.sqrt(f * (1 - f))[:, None]
    step: Floats = linalg.cho_solve(
        linalg.cho_factor(scaled.T @ scaled + np.diag(problem.precisions)), gradient
    )
    before = expected_loss(coefficients)
    for _ in range(_MOST_HALVINGS):
        if expected_loss(coefficients - step) <= before:
            return coefficients - step
        step /= 2
    return coefficients
