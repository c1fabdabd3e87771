"""Growing randomised trees, each on what those before it leave unexplained."""

from __future__ import annotations

import numpy as np

from ccrwatch.ingest.jit import Bytes, Floats, Ints, kernel
from ccrwatch.model.core.arithmetic import exp, log
from ccrwatch.model.core.objective import CASE
from ccrwatch.model.learners.boosted.settings import Growth
from ccrwatch.model.learners.boosted.trees.forest import LEAVES, Forest, blank_forest, moves
from ccrwatch.model.learners.boosted.trees.gradients import Evidence, measure_gradients, subsample
from ccrwatch.model.learners.boosted.trees.grid import Grid
from ccrwatch.model.learners.boosted.trees.shaping import shape_tree
from ccrwatch.model.learners.boosted.trees.splitting import DOWN, UP

SEED_STRIDE = 1 << 20  # more random numbers than one subsample, grid or tree takes


def grow(
    evidence: Evidence, odds: Floats, gradients: Floats, grid: Grid, growth: Growth, seed: int
) -> Forest:
    """New trees on the grid's features, moving `odds` and `gradients` along."""
    forest = blank_forest(growth.trees if len(grid.features) else 0)
    for tree in range(forest.trees):
        seed += 2 * SEED_STRIDE
        sample = subsample(evidence.status, gradients, growth.rows, growth.row_share, seed)
        leaves = _apply_splits(forest, tree, shape_tree(grid, sample, growth, seed + SEED_STRIDE), grid)
        _set_values(forest, tree, leaves, evidence.status, gradients, odds, growth)
        measure_gradients(evidence, odds, gradients)
    return forest


@kernel
def _apply_splits(forest: Forest, tree: int, splits: Ints, grid: Grid) -> Bytes:
    """Write the splits into a blank tree, and return each record's leaf."""
    leaves = np.zeros(len(grid.buckets), np.uint8)
    forest.splits[tree] = len(splits)
    for split in range(len(splits)):
        source, slot, low = np.uint8(splits[split, 0]), splits[split, 1], np.uint8(splits[split, 2])
        span, target, ranks = np.uint8(splits[split, 3] - low), np.uint8(split + 1), grid.ranks[slot]
        forest.source[tree, split], forest.feature[tree, split] = source, grid.features[slot]
        forest.low[tree, split], forest.span[tree, split] = low, span
        for row in range(len(leaves)):
            leaves[row] = target if moves(leaves[row], ranks[row], source, low, span) else leaves[row]
    return leaves


@kernel
def _set_values(
    forest: Forest, tree: int, leaves: Bytes, status: Bytes, gradients: Floats, odds: Floats, growth: Growth
) -> None:
    """Give the tree its values, and apply them to `odds`."""
    totals, factors = np.zeros((LEAVES, 2)), np.empty(LEAVES)
    for row in range(len(leaves)):
        totals[leaves[row], UP if status[row] == CASE else DOWN] += gradients[row]
    for leaf in range(forest.splits[tree] + 1):
        forest.value[tree, leaf] = _value(totals[leaf, UP], totals[leaf, DOWN], growth)
        forest.support[tree, leaf] = (totals[leaf, UP] + totals[leaf, DOWN]) / 2 + 1
        factors[leaf] = exp(forest.value[tree, leaf])
    for split in range(forest.splits[tree] - 1, -1, -1):
        source = forest.source[tree, split]
        totals[source, UP] += totals[split + 1, UP]
        totals[source, DOWN] += totals[split + 1, DOWN]
        forest.before[tree, split] = _value(totals[source, UP], totals[source, DOWN], growth)
    for row in range(len(leaves)):
        odds[row] *= factors[leaves[row]]


@kernel
def _value(up: float, down: float, growth: Growth) -> float:
    return growth.rate * log((up + growth.leaf_prior) / (down + growth.leaf_prior))
