"""Small trees whose leaf values add up to a logit.

A tree starts as leaf 0. Its split s moves the records of one leaf whose rank on one feature
lies in an interval to the new leaf s + 1. That takes no branch, so a block of records goes
through a tree in vector instructions.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ingest.codes import ABOVE_MAXIMUM, BELOW_MINIMUM, CODES, EMPTY, FIRST_BIN, LAST_BIN
from ingest.jit import Bytes, Floats, Ints, kernel

LEAVES = 16
BLOCK = 128  # records that go through a tree together

# A code's rank is its place in this order: the codes that have a size first, then the others.
_ORDERED = [BELOW_MINIMUM, *range(FIRST_BIN, LAST_BIN + 1), ABOVE_MAXIMUM]
ORDERED_RANKS = len(_ORDERED)
RANK = np.argsort([*_ORDERED, EMPTY, *range(LAST_BIN + 1, BELOW_MINIMUM)]).astype(np.uint8)
assert len(RANK) == CODES


class Forest(NamedTuple):
    splits: Ints  # [tree]: how many it has
    source: Bytes  # [tree, split]: the leaf that it divides
    feature: NDArray[np.int32]  # [tree, split]
    low: Bytes  # [tree, split]: the first rank that moves
    span: Bytes  # [tree, split]: how many ranks after that one move too
    before: Floats  # [tree, split]: the value that the leaf would have had undivided
    value: Floats  # [tree, leaf]

    @property
    def trees(self) -> int:
        return len(self.splits)

    @property
    def in_use(self) -> NDArray[np.bool_]:
        """[tree, split]"""
        return np.arange(LEAVES - 1) < self.splits[:, None]


def blank_forest(trees: int) -> Forest:
    shape = (trees, LEAVES - 1)
    return Forest(
        splits=np.zeros(trees, np.int64),
        source=np.zeros(shape, np.uint8),
        feature=np.zeros(shape, np.int32),
        low=np.zeros(shape, np.uint8),
        span=np.zeros(shape, np.uint8),
        before=np.zeros(shape),
        value=np.zeros((trees, LEAVES)),
    )


def constant_forest(logit: float) -> Forest:
    forest = blank_forest(1)
    forest.value[0, 0] = logit
    return forest


def join(first: Forest, second: Forest) -> Forest:
    return Forest._make(np.concatenate(pair) for pair in zip(first, second, strict=True))


def scale(forest: Forest, factor: float) -> Forest:
    return forest._replace(before=forest.before * factor, value=forest.value * factor)


class Scorer:
    """A forest, made ready for rows in which feature j is column `columns[j]`."""

    def __init__(self, forest: Forest, columns: Ints) -> None:
        used = np.unique(forest.feature[forest.in_use])
        self._columns = columns[used]
        self._forest = forest._replace(feature=np.searchsorted(used, forest.feature).astype(np.int32))

    def __call__(self, codes: Bytes) -> Floats:
        return _logits(self._forest, self._columns, codes)


@kernel
def divide(leaves: Bytes, ranks: Bytes, source: int, low: int, span: int, target: int) -> None:
    for row in range(len(leaves)):
        moves = (leaves[row] == np.uint8(source)) & (np.uint8(ranks[row] - low) <= np.uint8(span))
        leaves[row] = np.uint8(target) if moves else leaves[row]


@kernel
def _logits(forest: Forest, columns: Ints, codes: Bytes) -> Floats:
    splits, source, feature, low, span, _, value = forest
    logits = np.zeros(len(codes))
    ranks = np.zeros((len(columns), BLOCK), np.uint8)
    leaves = np.zeros(BLOCK, np.uint8)
    for first in range(0, len(codes), BLOCK):
        block = logits[first : first + BLOCK]
        for row in range(len(block)):
            for slot in range(len(columns)):
                ranks[slot, row] = RANK[codes[first + row, np.uint64(columns[slot])]]
        for tree in range(len(splits)):
            for row in range(BLOCK):
                leaves[row] = 0
            for split in range(splits[tree]):
                slot, divided = np.uint64(feature[tree, split]), source[tree, split]
                start, extent, target = low[tree, split], span[tree, split], np.uint8(split + 1)
                for row in range(BLOCK):
                    moves = (leaves[row] == divided) & (np.uint8(ranks[slot, row] - start) <= extent)
                    leaves[row] = target if moves else leaves[row]
            for row in range(len(block)):
                block[row] += value[tree, leaves[row]]
    return logits


@kernel
def trace(forest: Forest, record: Bytes, contributions: Floats, leaves: Ints) -> float:
    """Credit each change of value on the way to a leaf to the feature that was asked about.

    Fills in the record's leaf in each tree, and returns the sum of the roots' values.
    """
    base = 0.0
    for tree in range(len(forest.splits)):
        leaf, asked, reached = 0, -1, 0.0
        for split in range(forest.splits[tree] + 1):
            at_leaf = split == forest.splits[tree]
            if not at_leaf and forest.source[tree, split] != leaf:
                continue
            value = forest.value[tree, leaf] if at_leaf else forest.before[tree, split]
            if asked < 0:
                base += value
            else:
                contributions[asked] += value - reached
            if not at_leaf:
                asked, reached = forest.feature[tree, split], value
                if np.uint8(RANK[record[asked]] - forest.low[tree, split]) <= forest.span[tree, split]:
                    leaf = split + 1
        leaves[tree] = leaf
    return base
