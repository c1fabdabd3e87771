"""Group a nominal variable's categories by the discrete genetic algorithm."""

import numpy as np
from numpy.random import Generator

from ccrwatch.ingest.codes import CODES
from ccrwatch.ingest.jit import Bytes, Floats, Ints
from ccrwatch.model.formulas.tree import Node, Variable
from ccrwatch.model.search.evolution import evolve
from ccrwatch.model.search.generation.scales import categories

_POPULATION = 40


def group_categories(
    variable: Variable, codes: Bytes, residuals: Floats, curvatures: Floats, groups: int, random: Generator
) -> Node:
    """The `onehot` matrix whose groups most lower the error of the model that left these residuals."""
    levels = np.array(categories(variable))
    slopes, weights = (np.bincount(codes, terms, CODES)[levels] for terms in (residuals, curvatures))

    def errors(population: Ints) -> Floats:
        """The change in the loss, to second order, from a weight for each group."""
        members = population[:, None, :] == np.arange(groups)[:, None]
        changes: Floats = -np.sort((members @ slopes) ** 2 / (members @ weights + 1), axis=1).sum(axis=1) / 2
        return changes

    first = random.integers(groups, size=(_POPULATION, len(levels)))
    best = evolve(first, groups, errors, min(20 + 4 * len(levels), 300), random)[0]
    found = (tuple(levels[best == group].tolist()) for group in range(groups))
    return Node("onehot", (variable,), groups=tuple(sorted(filter(None, found))))
