"""Selectors that weigh very many subsets, by least squares. Full fits pick among the best."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.random import Generator

from ccrwatch.ingest.jit import Floats, Ints
from ccrwatch.model.search.evolution import evolve
from ccrwatch.model.search.selection.linearised import LeastSquares, linearise
from ccrwatch.model.search.selection.paths import orthogonal_order
from ccrwatch.model.search.selection.problem import Problem, Subset

EXHAUSTIVE_CANDIDATES = 14  # 16,384 subsets
_POPULATION, _GENERATIONS = 60, 200
_GMDH_FREEDOM = 5  # the models that pass from one layer to the next


def exhaustive(problem: Problem, random: Generator) -> Subset:
    """Every subset of the candidates or, if they are too many, of the first by orthogonal search."""
    (squares,) = linearise(problem)
    shortlist = orthogonal_order(squares, EXHAUSTIVE_CANDIDATES)
    return problem.best_of(
        min(combinations(shortlist, size), key=lambda subset: _error(problem, squares, subset))
        for size in range(1, min(len(shortlist), problem.most) + 1)
    )


def genetic(problem: Problem, random: Generator) -> Subset:
    (squares,) = linearise(problem)

    def errors(population: Ints) -> Floats:
        return np.array([_error(problem, squares, np.flatnonzero(vector).tolist()) for vector in population])

    candidates = len(problem.columns)
    first = random.random((_POPULATION, candidates)) < min(0.5, problem.most / candidates / 2)
    last = evolve(first.astype(np.int64), 2, errors, _GENERATIONS, random)
    return problem.best_of(np.flatnonzero(vector).tolist() for vector in last[:10])


def gmdh(problem: Problem, random: Generator) -> Subset:
    """Layers of ever larger models, each fitted on half of the records and judged on the other half."""
    halves = linearise(problem, parts=2)

    def external_error(subset: Subset) -> float:
        rows, block = list(subset), np.ix_(subset, subset)
        total = problem.penalties.of(subset)
        for learning, control in (halves, halves[::-1]):
            weights = np.linalg.solve(learning.gram[block], learning.correlations[rows])
            total += weights @ control.gram[block] @ weights / 2 - weights @ control.correlations[rows]
        return total

    layer: list[Subset] = [()]
    finalists, least = [], 0.0
    for _ in range(min(problem.most, len(problem.columns))):
        columns = range(len(problem.columns))
        grown = {tuple(sorted({*model, new})) for model in layer for new in columns if new not in model}
        layer = sorted(sorted(grown), key=external_error)[:_GMDH_FREEDOM]
        if external_error(layer[0]) >= least:
            break
        least = external_error(layer[0])
        finalists += layer
    return problem.best_of(finalists[-3 * _GMDH_FREEDOM :])


def _error(problem: Problem, squares: LeastSquares, subset: Sequence[int]) -> float:
    if len(subset) > problem.most:
        return float(len(subset)) * 1e9
    return problem.penalties.of(subset) - squares.gain(subset)
