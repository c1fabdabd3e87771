"""The discrete genetic algorithm, for both selection and grouping (Strijov 2012)."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from ccrwatch.ingest.jit import Floats, Ints


def evolve(
    population: Ints, symbols: int, errors: Callable[[Ints], Floats], generations: int, random: Generator
) -> Ints:
    """The last generation, best first. A row is a vector of numbers below `symbols`."""
    size = len(population)
    known = errors(population)
    for _ in range(generations):
        children = _mutate(_cross(population, random), symbols, random)
        everyone, known = np.vstack([population, children]), np.concatenate([known, errors(children)])
        # Equal errors mark equivalent vectors, and copies would crowd out the rest.
        fittest = np.unique(known, return_index=True)[1][:size]
        fittest = np.resize(fittest, size)
        population, known = everyone[fittest], known[fittest]
    return population[np.argsort(known, kind="stable")]


def _cross(population: Ints, random: Generator) -> Ints:
    """Split pairs of vectors at one point and exchange their parts."""
    size, length = population.shape
    first, second = population[random.integers(size, size=(2, size // 2))]
    head = np.arange(length) < random.integers(1, max(length, 2), size=(size // 2, 1))
    return np.vstack([np.where(head, first, second), np.where(head, second, first)])


def _mutate(children: Ints, symbols: int, random: Generator) -> Ints:
    """Change one position of every vector, and a second of half of them."""
    for step in (1, 2):
        rows = np.arange(0, len(children), step)
        positions = random.integers(children.shape[1], size=len(rows))
        shifts = random.integers(1, symbols, size=len(rows))
        children[rows, positions] = (children[rows, positions] + shifts) % symbols
    return children
