"""Growing randomised trees, one after another, on what the logits so far leave unexplained."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ingest.codes import CODES
from ingest.jit import Bytes, Floats, Ints, kernel
from model.arithmetic import exp, log, uniform
from model.boosted.forest import LEAVES, RANK, Forest, divide
from model.boosted.pulls import Draw, Evidence, dispersion, draw, measure_pulls
from model.boosted.splitting import (
    BUCKETS,
    DOWN,
    INTERVALS,
    LANES,
    UP,
    best_intervals,
    bucket_table,
    fill_histogram,
    place_edges,
)
from model.objective import CASE


class Growth(NamedTuple):
    rate: float  # the share of its best value that a leaf takes
    prior: float  # the pull each way that a leaf is assumed to hold beyond its records'
    split_prior: float
    least_gain: float  # the χ² that a split needs
    rows: int  # the most that one tree is shaped on
    row_share: float
    feature_share: float  # the chance that a split may use a given feature
    leaves: int
    noise: float


class Grid(NamedTuple):
    """The candidate features, cut into buckets."""

    features: Ints
    ranks: Bytes  # [candidate, row]
    buckets: Bytes  # [row, candidate]
    edges: Ints  # [candidate, bucket]: the first rank in it


@kernel
def make_grid(codes: Bytes, features: Ints, pulls: Floats, seed: int) -> Grid:
    ranks = np.empty((len(features), len(codes)), np.uint8)
    buckets = np.empty((len(codes), len(features)), np.uint8)
    edges = np.empty((len(features), BUCKETS + 1), np.int64)
    tables = np.empty((len(features), CODES), np.uint8)
    for row in range(len(codes)):
        for slot in range(len(features)):
            buckets[row, slot] = ranks[slot, row] = RANK[codes[row, np.uint64(features[slot])]]
    for slot in range(len(features)):
        place_edges(ranks[slot], pulls, uniform(seed + slot), edges[slot])
        bucket_table(edges[slot], tables[slot])
    for row in range(len(codes)):
        for slot in range(len(features)):
            buckets[row, slot] = tables[slot, buckets[row, slot]]
    return Grid(features, ranks, buckets, edges)


@kernel
def grow_tree(
    forest: Forest,
    tree: int,
    evidence: Evidence,
    grid: Grid,
    odds: Floats,
    pulls: Floats,
    sample: Draw,
    slots: Ints,
    growth: Growth,
    seed: int,
) -> None:
    """Fill in one blank tree, and move `odds` and `pulls` by it."""
    _shape(forest, tree, grid, sample, slots, growth, seed)
    leaves = np.zeros(len(odds), np.uint8)
    for split in range(forest.splits[tree]):
        slot = forest.feature[tree, split]
        source, low, span = forest.source[tree, split], forest.low[tree, split], forest.span[tree, split]
        divide(leaves, grid.ranks[slot], source, low, span, split + 1)
        forest.feature[tree, split] = grid.features[slot]
    totals = np.zeros((LEAVES, 2))
    status = evidence.status
    for row in range(len(odds)):
        totals[leaves[row], UP if status[row] == CASE else DOWN] += pulls[row]
    factors = np.empty(LEAVES)
    for leaf in range(LEAVES):
        forest.value[tree, leaf] = _value(totals[leaf, UP], totals[leaf, DOWN], growth)
        factors[leaf] = exp(forest.value[tree, leaf])
    for split in range(forest.splits[tree] - 1, -1, -1):
        source = forest.source[tree, split]
        totals[source, UP] += totals[split + 1, UP]
        totals[source, DOWN] += totals[split + 1, DOWN]
        forest.before[tree, split] = _value(totals[source, UP], totals[source, DOWN], growth)
    for row in range(len(odds)):
        odds[row] *= factors[leaves[row]]
    measure_pulls(evidence, odds, pulls)


@kernel
def _value(up: float, down: float, growth: Growth) -> float:
    return growth.rate * log((up + growth.prior) / (down + growth.prior))


@kernel
def _shape(
    forest: Forest, tree: int, grid: Grid, sample: Draw, slots: Ints, growth: Growth, seed: int
) -> None:
    """Choose the splits, always the best one next. They name candidates, not yet features."""
    count = len(sample.rows)
    buckets = np.empty((count, LANES), np.uint8)
    all_buckets = grid.buckets
    for place in range(count):
        row = np.uint64(sample.rows[place])
        for lane in range(LANES):
            buckets[place, lane] = all_buckets[row, np.uint64(slots[lane])]
    histograms = np.empty((LEAVES, 2, BUCKETS + 1, LANES), np.int32)
    gains, choices = np.empty(LANES, np.float32), np.empty(LANES, np.int32)
    best_gain, best_lane, best_interval = (
        np.zeros(LEAVES),
        np.zeros(LEAVES, np.int64),
        np.zeros(LEAVES, np.int64),
    )
    order, starts, stops = np.arange(count), np.zeros(LEAVES, np.int64), np.full(LEAVES, count)
    least_gain = growth.least_gain * dispersion(sample)
    fill_histogram(histograms[0], buckets, sample.sides, sample.pulls, order)
    source = 0
    for split in range(growth.leaves - 1):
        for leaf in (source, split):
            best_intervals(histograms[leaf], growth.split_prior * sample.unit, gains, choices)
            best_gain[leaf] = 0.0
            for lane in range(LANES):
                luck = uniform(seed + (split * LEAVES + leaf) * LANES + lane)
                gain = gains[lane] * (1 - growth.noise * luck / growth.feature_share)
                if (
                    lane < len(grid.features)
                    and luck < growth.feature_share
                    and gains[lane] > least_gain
                    and gain > best_gain[leaf]
                ):
                    best_gain[leaf], best_lane[leaf], best_interval[leaf] = gain, lane, choices[lane]
        for leaf in range(split + 1):
            if best_gain[leaf] > best_gain[source]:
                source = leaf
        if best_gain[source] == 0:
            return
        lane, target = best_lane[source], split + 1
        first, stop = INTERVALS[best_interval[source], 0], INTERVALS[best_interval[source], 1]
        low, high = grid.edges[slots[lane], first], grid.edges[slots[lane], stop] - 1
        forest.source[tree, split], forest.feature[tree, split] = source, slots[lane]
        forest.low[tree, split], forest.span[tree, split] = low, high - low
        forest.splits[tree] = target

        middle = starts[source]
        for place in range(starts[source], stops[source]):
            member = order[place]
            order[place] = order[middle]
            order[middle] = member
            middle += np.uint8(buckets[member, lane] - first) >= stop - first
        starts[target], stops[target], stops[source] = middle, stops[source], middle
        whole, part = histograms[source].reshape(-1), histograms[target].reshape(-1)
        moved_fewer = stops[target] - middle <= middle - starts[source]
        fewer = target if moved_fewer else source
        fill_histogram(
            histograms[target], buckets, sample.sides, sample.pulls, order[starts[fewer] : stops[fewer]]
        )
        for cell in range(len(whole)):
            counted, rest = part[cell], np.int32(whole[cell] - part[cell])
            whole[cell], part[cell] = (rest, counted) if moved_fewer else (counted, rest)


@kernel
def grow_trees(
    forest: Forest, evidence: Evidence, grid: Grid, odds: Floats, pulls: Floats, growth: Growth, seed: int
) -> None:
    candidates = len(grid.features)
    deck, slots = np.arange(candidates), np.empty(LANES, np.int64)
    for tree in range(len(forest.splits)):
        tree_seed = seed + (tree << 24)
        for lane in range(LANES):
            if lane < candidates:
                other = lane + int(uniform(tree_seed + lane) * (candidates - lane))
                deck[lane], deck[other] = deck[other], deck[lane]
            slots[lane] = deck[lane % candidates]
        sample = draw(evidence.status, pulls, growth.rows, growth.row_share, tree_seed + (1 << 16))
        grow_tree(forest, tree, evidence, grid, odds, pulls, sample, slots, growth, tree_seed + LANES)
