"""Selectors that put the candidates in a sequence of subsets. Full fits then pick one of them."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ARDRegression, lars_path_gram, ridge_regression

from ccrwatch.model.search.selection.linearised import LeastSquares, linearise
from ccrwatch.model.search.selection.problem import Problem, Subset

_STAGEWISE_STEPS = 20_000
_STAGEWISE_RATE = 0.02  # the share of a correlation that one step takes up


def lars(problem: Problem, random: Generator) -> Subset:
    return problem.best_of(_lars_path(problem, "lar"))


def lasso(problem: Problem, random: Generator) -> Subset:
    return problem.best_of(_lars_path(problem, "lasso"))


def stagewise(problem: Problem, random: Generator) -> Subset:
    """Many small steps, each along the column that correlates most with the residual."""
    ((gram, correlations),) = linearise(problem)
    entered: dict[int, None] = {}
    for _ in range(_STAGEWISE_STEPS):
        column = int(np.abs(correlations).argmax())
        entered[column] = None
        if len(entered) >= problem.most:
            break
        correlations = correlations - _STAGEWISE_RATE * correlations[column] * gram[column]
    return problem.best_of(_prefixes(list(entered)))


def fast_orthogonal(problem: Problem, random: Generator) -> Subset:
    (squares,) = linearise(problem)
    return problem.best_of(_prefixes(orthogonal_order(squares, problem.most)))


def ridge(problem: Problem, random: Generator) -> Subset:
    """Rank by the size of the ridge weights, for each of a few penalties."""
    table, target = linearise(problem)[0].as_table()
    rankings = (np.argsort(-np.abs(ridge_regression(table, target, alpha))) for alpha in (0.01, 0.1, 1.0))
    return problem.best_of(
        subset for order in rankings for subset in _prefixes(order[: problem.most].tolist())
    )


def evidence(problem: Problem, random: Generator) -> Subset:
    """Give each weight a prior precision of its own and maximise the evidence. Most grow without bound."""
    table, target = linearise(problem)[0].as_table()
    if len(target) < 2:
        return problem.best_of([[0]])
    known_noise = 1e9  # a Gamma prior this sharp holds the noise's precision at 1
    fitted = ARDRegression(alpha_1=known_noise, alpha_2=known_noise, fit_intercept=False).fit(table, target)
    kept = np.flatnonzero(fitted.coef_)
    certainty = fitted.coef_[kept] ** 2 / np.diag(fitted.sigma_)
    return problem.best_of(_prefixes(kept[np.argsort(-certainty)].tolist()))


def orthogonal_order(squares: LeastSquares, count: int) -> list[int]:
    """Each next column cuts the residual most, once made orthogonal to those before it."""
    gram, correlations = squares.gram.copy(), squares.correlations.copy()
    order: list[int] = []
    for _ in range(min(count, len(gram))):
        gains = correlations**2 / np.maximum(np.diag(gram), 1e-4)
        gains[order] = -1
        order.append(column := int(gains.argmax()))
        projections = gram[column] / gram[column, column]
        correlations -= projections * correlations[column]
        gram -= np.outer(projections, gram[column])
    return order


def _lars_path(problem: Problem, method: str) -> list[list[int]]:
    ((gram, correlations),) = linearise(problem)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # it skips a dependent column, and says so
        *_, weights = lars_path_gram(
            correlations, gram, n_samples=1, max_iter=4 * problem.most, method=method
        )
    return [np.flatnonzero(point).tolist() for point in weights.T]


def _prefixes(order: Sequence[int]) -> list[Sequence[int]]:
    return [order[:count] for count in range(1, len(order) + 1)]
