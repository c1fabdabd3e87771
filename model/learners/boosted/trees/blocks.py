"""Scoring a block of records at a time, one split after another, in vector instructions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.intrinsics import LINE_BYTES, prefetch
from ccrwatch.ingest.jit import Bytes, Floats, Ints, inner_kernel, kernel
from ccrwatch.model.learners.boosted.trees.forest import LEAVES, RANK, Forest

BLOCK = 1024  # records that go through a tree together
_VECTORS = 128  # bytes in one round of a vector loop. Any rest would be done a byte at a time
_ROWS_AHEAD = 4  # the processor cannot foresee a few codes from each wide row
_SIGN = 128


class Splits(NamedTuple):
    """A forest, with each interval moved to start at −128: then one signed comparison tests it."""

    counts: Ints  # [tree]
    tests: NDArray[np.int32]  # [tree, split]: the slot, the leaf that it divides, the shift and the limit
    value: Floats  # the forest's own array


def splits_of(forest: Forest, slots: NDArray[np.int32]) -> Splits:
    """`slots` gives each feature's row in a block's ranks. A split that is not in use divides no leaf."""
    in_use, tests = forest.in_use, np.zeros((*forest.source.shape, 4), np.int32)
    tests[in_use, 0] = slots[forest.feature[in_use]]
    tests[..., 1] = np.where(in_use, forest.source, LEAVES)
    tests[..., 2], tests[..., 3] = _SIGN - forest.low, forest.span ^ _SIGN
    return Splits(forest.splits, tests, forest.value)


@kernel
def block_space(rows: int, records: int) -> Bytes:
    """[row, record], with a spare cache line: rows a power of two apart would evict each other."""
    return np.empty((rows, _rounded_up(min(records, BLOCK)) + LINE_BYTES), np.uint8)


@inner_kernel
def _rounded_up(records: int) -> int:
    return (records + _VECTORS - 1) // _VECTORS * _VECTORS


@kernel
def fill_ranks(codes: Bytes, columns: Ints, ranks: Bytes) -> None:
    """`ranks` is [slot, record]."""
    for row in range(len(codes)):
        for slot in range(len(columns)):
            prefetch(codes, (row + _ROWS_AHEAD) * codes.shape[1] + columns[slot])
            ranks[slot, row] = RANK[codes[row, np.uint64(columns[slot])]]


@kernel
def find_leaves(splits: Splits, ranks: Bytes, records: int, leaves: Bytes) -> None:
    """`leaves` is [tree, record]. It is loaded and stored once for three splits."""
    counts, tests, width = splits.counts, splits.tests, _rounded_up(records)
    for tree in range(len(counts)):
        for row in range(width):
            leaves[tree, row] = 0
        for split in range(0, counts[tree], 3):
            first, second = _test(tests, tree, split), _test(tests, tree, split + 1)
            third = _test(tests, tree, split + 2)
            for row in range(width):
                leaf = _after(first, ranks[first[0], row], leaves[tree, row])
                leaf = _after(second, ranks[second[0], row], leaf)
                leaves[tree, row] = _after(third, ranks[third[0], row], leaf)


_Test = tuple[np.uint64, np.uint8, np.uint8, np.int8, np.uint8]


@inner_kernel
def _test(tests: NDArray[np.int32], tree: int, split: int) -> _Test:
    slot, source, shift, limit = tests[tree, split]
    return np.uint64(slot), np.uint8(source), np.uint8(shift), np.int8(limit), np.uint8(split + 1)


@inner_kernel
def _after(test: _Test, rank: np.uint8, leaf: np.uint8) -> np.uint8:
    _, source, shift, limit, target = test
    return target if (leaf == source) & (np.int8(np.int64(rank) + shift) <= limit) else leaf


@kernel
def add_values(values: Floats, choices: Bytes, places: Ints, logits: Floats) -> None:
    """For each term in order, add `values[term, choices[places[term], row]]`. Four terms share a store."""
    fours = len(values) // 4 * 4
    for term in range(0, fours, 4):
        a, b = np.uint64(places[term]), np.uint64(places[term + 1])
        c, d = np.uint64(places[term + 2]), np.uint64(places[term + 3])
        for row in range(len(logits)):
            logit = logits[row] + values[term, choices[a, row]] + values[term + 1, choices[b, row]]
            logits[row] = logit + values[term + 2, choices[c, row]] + values[term + 3, choices[d, row]]
    for term in range(fours, len(values)):
        a = np.uint64(places[term])
        for row in range(len(logits)):
            logits[row] += values[term, choices[a, row]]
