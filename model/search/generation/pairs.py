"""Ratios, differences, sums and products of two inputs."""

from collections.abc import Iterator
from itertools import chain, combinations

import numpy as np
from numpy.random import Generator

from ccrwatch.ingest.codes import CODES
from ccrwatch.ingest.jit import Bytes, Floats, Ints, kernel
from ccrwatch.model.formulas.primitives import MAX_MAGNITUDE, Scale
from ccrwatch.model.formulas.tree import Node, Tree, Variable
from ccrwatch.model.search.generation.scan import RAMP, STEP, Axis, Scanner
from ccrwatch.model.search.generation.space import SearchSpace
from ccrwatch.model.search.selection.newton import LogisticFit

_OPERATIONS = ("ratio", "product", "difference", "sum")
_ALWAYS_PAIRED = 7
_BINS = 64
_VALUES_A_STEP = 2_500_000
_MOST_SCREENED = 2000  # inputs whose every product is tested at once
_SCREEN_ROWS = 4096


def arithmetic(space: SearchSpace, ranking: Ints, fit: LogisticFit, random: Generator) -> Iterator[Tree]:
    """Try every pair of the best inputs and a random share of the others, and propose the best few."""
    linear = _linear(space, ranking)
    if len(linear) < 2:
        return
    count = int(np.clip(_VALUES_A_STEP // len(space.sample), 140, 400))
    # Ranks are log-uniform: the first eight inputs get as many draws as the next fifty-six.
    ranks = (min(len(linear) + 1, 129) ** random.random((4 * count, 2))).astype(int) - 1
    operations = random.choice(_OPERATIONS, len(ranks), p=[0.4, 0.25, 0.25, 0.1])
    drawn = (
        Node(str(name), (linear[x], linear[y]))
        for name, (x, y) in zip(operations, ranks, strict=True)
        if x != y
    )
    best = (Node(name, pair) for pair in combinations(linear[:_ALWAYS_PAIRED], 2) for name in _OPERATIONS[:3])
    trees = list(dict.fromkeys(chain(best, drawn)))[:count]
    scanner = _binned(space, trees)
    found = scanner.scan(fit.residuals, fit.curvatures, space.all_records)
    for position in np.argsort(-found.gains.max(axis=1), kind="stable")[:12].tolist():
        tree = trees[position]
        shapes = (scanner.factor(found, position, kind) for kind in (STEP, RAMP))
        yield from (tree, Node("log", (tree,)), *filter(None, shapes))
        yield from (Node(name, tree.arguments[::order]) for name in ("ratio", "product") for order in (1, -1))


def hidden_products(space: SearchSpace, ranking: Ints, fit: LogisticFit, random: Generator) -> Iterator[Tree]:
    """Test the product of every two inputs' ranks, which finds a pair that shows nothing one by one."""
    linear = _linear(space, ranking)
    if len(linear) > _MOST_SCREENED:
        linear = [linear[position] for position in random.permutation(len(linear))[:_MOST_SCREENED]]
    if len(linear) < 2:
        return
    slots = np.array([variable.slot for variable in linear])
    ranks = np.array([_standard_ranks(x, space.statistics.counts[x.slot]) for x in linear], np.float32)
    slopes = np.zeros((len(linear), len(linear)), np.float32)
    for sign in (1, -1):  # a matrix times its own transpose takes half the work
        rows = np.flatnonzero(sign * fit.residuals > 0)
        for start in range(0, len(rows), _SCREEN_ROWS):
            block = rows[start : start + _SCREEN_ROWS]
            values = np.take_along_axis(ranks, space.sample.codes.T[np.ix_(slots, block)], axis=1)
            values *= np.sqrt(np.abs(fit.residuals[block])).astype(np.float32)
            slopes += sign * (values @ values.T)
    strengths = np.abs(np.triu(slopes, 1)).ravel()
    best = np.argpartition(-strengths, min(8, len(strengths) - 1))[:8]
    for first, second in sorted(divmod(int(pair), len(linear)) for pair in best if strengths[pair] > 0):
        pair = linear[first], linear[second]
        yield Node("product", pair)
        yield Node("product", tuple(Node("polynomial", (x,), (-x.fill, 1.0)) for x in pair))


def _linear(space: SearchSpace, ranking: Ints) -> list[Variable]:
    return [space.variables[i] for i in ranking if space.variables[i].scale == Scale.LINEAR]


def _standard_ranks(variable: Variable, counts: Ints) -> Floats:
    _, levels = np.unique(variable.filled, return_inverse=True)
    sizes = np.bincount(levels, counts)
    ranks = (sizes.cumsum() - sizes / 2)[levels] / counts.sum() - 0.5
    standard: Floats = ranks / (np.sqrt(np.average(ranks**2, weights=counts)) + 0.01)
    return standard


def _binned(space: SearchSpace, trees: list[Node]) -> Scanner:
    codes, axes = np.empty((len(trees), len(space.sample)), np.uint8), []
    for tree, row in zip(trees, codes, strict=True):
        values = space.values_of(tree).clip(-MAX_MAGNITUDE / 10, MAX_MAGNITUDE / 10)  # room for a band's end
        glimpse = np.sort(values[:: max(1, len(values) // 1024)])
        edges = np.unique(glimpse[np.arange(_BINS) * len(glimpse) // _BINS])
        floors = np.concatenate([edges, np.full(CODES - len(edges), np.inf)])
        counts = np.zeros(CODES, np.int64)
        _put_in_bins(values, floors, row, counts)
        axes.append(Axis(tree, floors, floors, counts))
    return Scanner(axes, codes, np.arange(len(trees)))


@kernel
def _put_in_bins(values: Floats, floors: Floats, codes: Bytes, counts: Ints) -> None:
    for row in range(len(values)):
        code, stride = 0, _BINS // 2
        while stride:
            code += stride * (floors[code + stride] <= values[row])
            stride //= 2
        codes[row] = code
        counts[code] += 1
