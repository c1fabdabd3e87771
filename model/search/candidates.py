"""Trees as the columns of a selection problem."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.jit import Floats
from ccrwatch.model.formulas.primitives import Scale
from ccrwatch.model.formulas.program import Program
from ccrwatch.model.formulas.simplify import simplify
from ccrwatch.model.formulas.tree import Feature, Tree, negate
from ccrwatch.model.search.generation.penalties import feature_penalty, input_penalty
from ccrwatch.model.search.generation.scales import cut_outliers, span_of
from ccrwatch.model.search.generation.space import SearchSpace
from ccrwatch.model.search.sample import SearchSample
from ccrwatch.model.search.selection.problem import Penalties, Problem

_WIDE_CUT = 12.0  # standard deviations


class Candidate(NamedTuple):
    feature: Feature
    mean: float
    span: float
    column: NDArray[np.float32]  # on the sample that it was made from

    def on(self, sample: SearchSample) -> NDArray[np.float32]:
        values = Program([self.feature]).evaluate(sample.codes)[0]
        column: NDArray[np.float32] = ((values - self.mean) / self.span).astype(np.float32)
        return column


def carry_over(problem: Problem, pool: Sequence[Candidate], sample: SearchSample) -> Problem:
    """The same candidates on other records."""
    columns = np.array([candidate.on(sample) for candidate in pool], np.float32).reshape(-1, len(sample))
    return replace(problem, columns=columns, status=sample.status)


def add_candidates(pool: Sequence[Candidate], trees: Iterable[Tree], space: SearchSpace) -> list[Candidate]:
    """The pool, then each tree that is not constant. Of trees that say the same, the simplest stays."""
    new = sorted(set(trees), key=lambda tree: (feature_penalty(tree), tree.complexity, tree.text))
    distinct: dict[int, Candidate] = {}
    for candidate in chain(pool, (each for tree in new for each in _candidates(tree, space.values_of(tree)))):
        distinct.setdefault(_fingerprint(candidate.column), candidate)
    return list(distinct.values())


def selection_problem(
    pool: Sequence[Candidate], space: SearchSpace, c: float, most: int, surcharge: float
) -> Problem:
    trees = [candidate.feature.tree for candidate in pool]
    inputs = {position: index for index, position in enumerate(space.positions(trees))}
    reads = np.zeros((len(pool), len(inputs)), bool)
    for row, tree in zip(reads, trees, strict=True):
        row[[inputs[position] for position in space.positions([tree])]] = True
    penalties = Penalties(
        np.array([feature_penalty(tree, surcharge) for tree in trees]),
        reads,
        input_penalty(len(space.variables)),
    )
    columns = np.array([candidate.column for candidate in pool], np.float32).reshape(-1, len(space.sample))
    return Problem(columns, space.sample.status, space.sample.thinning.labelled_share(c), penalties, most)


def _fingerprint(column: NDArray[np.float32]) -> int:
    """The same for a column and its negative."""
    return hash((column * np.copysign(np.float32(1), column[0]) + np.float32(0)).tobytes())


def _candidates(tree: Tree, values: Floats) -> Iterator[Candidate]:
    """Cases often lie in the tail that the 3σ cut removes, so a far wider cut competes with it."""
    if tree.scale == Scale.BINARY and values.mean() > 0.5:  # a reason should name what is unusual
        tree, values = simplify(negate(tree)), 1 - values
    for feature in dict.fromkeys([cut_outliers(tree, values), cut_outliers(tree, values, _WIDE_CUT)]):
        held = values.clip(feature.low, feature.high)
        if span := span_of(tree, held):
            mean = float(held.mean())
            yield Candidate(feature, mean, span, ((held - mean) / span).astype(np.float32))
