"""The features that a slice of trees may split on, cut into buckets of about equal gradient."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.codes import CODES
from ccrwatch.ingest.jit import Bytes, Floats, Ints, kernel
from ccrwatch.model.core.arithmetic import uniform
from ccrwatch.model.learners.boosted.trees.blocks import fill_ranks
from ccrwatch.model.learners.boosted.trees.forest import ORDERED_RANKS
from ccrwatch.model.learners.boosted.trees.splitting import BUCKETS, ORDERED_BUCKETS, UNORDERED_EDGES


class Grid(NamedTuple):
    features: Ints  # the candidates
    ranks: Bytes  # [candidate, row]
    buckets: Bytes  # [row, candidate]
    edges: Ints  # [candidate, bucket]: the first rank in it


@kernel
def make_grid(codes: Bytes, features: Ints, gradients: Floats, seed: int) -> Grid:
    """The edges shift with the seed, so that many slices together can split at any code."""
    rows, candidates = len(codes), len(features)
    ranks, buckets = np.empty((candidates, rows), np.uint8), np.empty((rows, candidates), np.uint8)
    gradient_by_rank = np.zeros((candidates, CODES))
    fill_ranks(codes, features, ranks)
    for row in range(rows):
        for slot in range(candidates):
            gradient_by_rank[slot, ranks[slot, row]] += gradients[row]
    edges, bucket_of_rank = (
        np.empty((candidates, BUCKETS + 1), np.int64),
        np.empty((candidates, CODES), np.uint8),
    )
    for slot in range(candidates):
        _place_edges(gradient_by_rank[slot], uniform(seed + slot), edges[slot])
        for bucket in range(BUCKETS):
            for held in range(edges[slot, bucket], edges[slot, bucket + 1]):
                bucket_of_rank[slot, held] = bucket
    for row in range(rows):
        for slot in range(candidates):
            buckets[row, slot] = bucket_of_rank[slot, ranks[slot, row]]
    return Grid(features, ranks, buckets, edges)


@kernel
def _place_edges(gradient_by_rank: Floats, shift: float, edges: Ints) -> None:
    """Give the ordered buckets about equal gradient. Some may be empty."""
    whole = 0.0
    for rank in range(ORDERED_RANKS):
        whole += gradient_by_rank[rank]
    edges[0], rank, below = 0, 0, 0.0
    for bucket in range(1, ORDERED_BUCKETS):
        wanted = whole * (bucket - 1 + shift) / (ORDERED_BUCKETS - 1)
        while rank < ORDERED_RANKS and below + gradient_by_rank[rank] / 2 < wanted:
            below += gradient_by_rank[rank]
            rank += 1
        edges[bucket] = rank
    for bucket in range(len(UNORDERED_EDGES)):
        edges[ORDERED_BUCKETS + bucket] = UNORDERED_EDGES[bucket]
