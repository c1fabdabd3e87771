"""Small trees whose leaf values add up to a logit.

A tree starts as leaf 0. Its split s moves the records of one leaf whose rank on one feature
lies in an interval to the new leaf s + 1. That takes no branch, so `blocks.py` can send many
records through a tree in vector instructions.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.codes import ABOVE_MAXIMUM, BELOW_MINIMUM, EMPTY, FIRST_BIN, LAST_BIN
from ccrwatch.ingest.jit import Bytes, Flags, Floats, Ints, kernel

LEAVES = 16

# A code's rank is its place in this order: the codes that have a size first, then the others.
_ORDERED = [BELOW_MINIMUM, *range(FIRST_BIN, LAST_BIN + 1), ABOVE_MAXIMUM]
ORDERED_RANKS = len(_ORDERED)
RANK = np.argsort([*_ORDERED, EMPTY, *range(LAST_BIN + 1, BELOW_MINIMUM)]).astype(np.uint8)


class Forest(NamedTuple):
    splits: Ints  # [tree]: how many it has
    source: Bytes  # [tree, split]: the leaf that it divides
    feature: NDArray[np.int32]  # [tree, split]
    low: Bytes  # [tree, split]: the first rank that moves
    span: Bytes  # [tree, split]: how many ranks after that one move too
    before: Floats  # [tree, split]: the value that the leaf would have had undivided
    value: Floats  # [tree, leaf]
    support: NDArray[np.float32]  # [tree, leaf]: the curvature of the loss in that value

    @property
    def trees(self) -> int:
        return len(self.splits)

    @property
    def in_use(self) -> Flags:
        """[tree, split]"""
        return np.arange(LEAVES - 1) < self.splits[:, None]

    def take(self, trees: slice | Flags) -> Forest:
        return Forest._make(column[trees] for column in self)

    def uses(self, features: int) -> Ints:
        """How many splits ask about each feature."""
        return np.bincount(self.feature[self.in_use], minlength=features)

    def check(self, features: int) -> None:
        """Raise ValueError unless the kernels, which check no index, can walk it."""
        for name, blank in blank_forest(self.trees)._asdict().items():
            column = getattr(self, name)
            if (column.shape, column.dtype) != (blank.shape, blank.dtype):
                raise ValueError("the arrays of its trees do not fit together")
        asked = self.feature[self.in_use]
        if ((asked < 0) | (asked >= features)).any() or (self.splits >= LEAVES).any():
            raise ValueError("a tree has a split that cannot exist")
        if not (np.isfinite(self.value).all() and (self.support > 0).all() and (self.splits >= 0).all()):
            raise ValueError("a tree has a value that cannot exist")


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
        support=np.full((trees, LEAVES), np.inf, np.float32),
    )


def constant_forest(logit: float) -> Forest:
    forest = blank_forest(1)
    forest.value[0, 0] = logit
    return forest


def join(first: Forest, second: Forest) -> Forest:
    return Forest._make(np.concatenate([first[field], second[field]]) for field in range(len(first)))


@kernel
def moves(leaf: np.uint8, rank: np.uint8, source: np.uint8, low: np.uint8, span: np.uint8) -> np.bool_:
    """Whether a split takes a record. A rank below `low` wraps round to one past any span."""
    return np.bool_((leaf == source) & (np.uint8(np.int64(rank) - low) <= span))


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
                low, span = forest.low[tree, split], forest.span[tree, split]
                if moves(np.uint8(leaf), RANK[record[asked]], np.uint8(leaf), low, span):
                    leaf = split + 1
        leaves[tree] = leaf
    return base
