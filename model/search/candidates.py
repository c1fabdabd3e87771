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
from ccrwatch.model.search.generation.prices import feature_price, input_price
from ccrwatch.model.search.generation.scales import cut_outliers, span_of
from ccrwatch.model.search.generation.workbench import Workbench
from ccrwatch.model.search.sample import Sample
from ccrwatch.model.search.selection.problem import Prices, Problem

_WIDE_CUT = 12.0  # standard deviations


class Candidate(NamedTuple):
    feature: Feature
    mean: float
    span: float
    column: NDArray[np.float32]  # on the sample that it was made from

    def on(self, sample: Sample) -> NDArray[np.float32]:
        values = Program([self.feature]).evaluate(sample.codes)[0]
        column: NDArray[np.float32] = ((values - self.mean) / self.span).astype(np.float32)
        return column


def carry_over(problem: Problem, pool: Sequence[Candidate], sample: Sample) -> Problem:
    """The same candidates on other records."""
    columns = np.array([candidate.on(sample) for candidate in pool], np.float32).reshape(-1, len(sample))
    return replace(problem, columns=columns, status=sample.status)


def add_candidates(pool: Sequence[Candidate], trees: Iterable[Tree], bench: Workbench) -> list[Candidate]:
    """The pool, then each tree that is not constant. Of trees that say the same, the simplest stays."""
    new = sorted(set(trees), key=lambda tree: (feature_price(tree), tree.complexity, tree.text))
    distinct: dict[int, Candidate] = {}
    for candidate in chain(pool, (each for tree in new for each in _candidates(tree, bench.values_of(tree)))):
        distinct.setdefault(_fingerprint(candidate.column), candidate)
    return list(distinct.values())


def pose(pool: Sequence[Candidate], bench: Workbench, c: float, most: int, surcharge: float) -> Problem:
    trees = [candidate.feature.tree for candidate in pool]
    inputs = {position: index for index, position in enumerate(bench.positions(trees))}
    reads = np.zeros((len(pool), len(inputs)), bool)
    for row, tree in zip(reads, trees, strict=True):
        row[[inputs[position] for position in bench.positions([tree])]] = True
    prices = Prices(
        np.array([feature_price(tree, surcharge) for tree in trees]), reads, input_price(len(bench.variables))
    )
    columns = np.array([candidate.column for candidate in pool], np.float32).reshape(-1, len(bench.sample))
    return Problem(columns, bench.sample.status, bench.sample.thinning.labelled_share(c), prices, most)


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
