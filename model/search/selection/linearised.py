"""The likelihood as least squares, for the selectors that are defined on least squares."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.jit import Floats
from ccrwatch.model.search.selection.newton import irls
from ccrwatch.model.search.selection.problem import Problem

_PRECISION = 1.0  # of the prior under which all the candidates are fitted at once


class LeastSquares(NamedTuple):
    """Columns of unit length, and a target whose noise has variance 1."""

    gram: Floats  # XᵀX
    correlations: Floats  # Xᵀy

    def gain(self, subset: Sequence[int]) -> float:
        """The log-likelihood that a subset gains over the intercept."""
        rows = list(subset)
        weights = np.linalg.solve(self.gram[np.ix_(rows, rows)], self.correlations[rows])
        return float(self.correlations[rows] @ weights / 2)

    def as_table(self) -> tuple[Floats, Floats]:
        """A square X and its y, with the same sums of squares as the records'."""
        root = np.linalg.cholesky(self.gram).astype(np.float64)
        return root.T, np.linalg.solve(root, self.correlations).astype(np.float64)


def linearise(problem: Problem, parts: int = 1) -> list[LeastSquares]:
    """The last IRLS step of a fit to every candidate, with the records split evenly into `parts`."""
    design = problem.design(range(len(problem.columns)))
    fit = irls(design, problem.status, problem.c, _PRECISION, tolerance=0.1)
    target = fit.curvatures * (fit.weights @ design) + fit.residuals  # the working response, weighted
    columns = design[1:]
    columns -= (columns @ fit.curvatures / fit.curvatures.sum())[:, None]
    columns /= np.sqrt(columns**2 @ fit.curvatures + 1e-12)[:, None]
    jitter = 1e-6 * np.eye(len(columns))  # candidates may be exactly dependent
    return [
        LeastSquares(
            (columns[:, rows] * fit.curvatures[rows]) @ columns[:, rows].T + jitter,
            columns[:, rows] @ target[rows],
        )
        for rows in (slice(part, None, parts) for part in range(parts))
    ]
