"""Choosing one tree's splits, always the best one next."""

from __future__ import annotations

import numpy as np

from ccrwatch.ingest.jit import Bytes, Ints, kernel
from ccrwatch.model.core.arithmetic import uniform
from ccrwatch.model.learners.boosted.settings import Growth
from ccrwatch.model.learners.boosted.trees.forest import LEAVES
from ccrwatch.model.learners.boosted.trees.gradients import Subsample, dispersion
from ccrwatch.model.learners.boosted.trees.grid import Grid
from ccrwatch.model.learners.boosted.trees.splitting import (
    BUCKETS,
    INTERVALS,
    LANES,
    Counts,
    best_intervals,
    fill_histogram,
)


@kernel
def shape_tree(grid: Grid, sample: Subsample, growth: Growth, seed: int) -> Ints:
    """A row per split: the leaf it divides, its candidate, and the first and last rank it moves."""
    slots = _pick_candidates(len(grid.features), seed)
    buckets = _gather(grid.buckets, sample.rows, slots)
    histograms = np.empty((LEAVES, 2, BUCKETS + 1, LANES), np.int32)
    gains, choices = np.empty(LANES, np.float32), np.empty(LANES, np.int32)
    best_gain, best = np.zeros(LEAVES), np.empty((LEAVES, 2), np.int64)
    order, bounds = np.arange(len(buckets)), np.empty((LEAVES, 2), np.int64)  # each leaf's run of `order`
    bounds[0, 0], bounds[0, 1] = 0, len(order)
    splits, source = np.empty((LEAVES - 1, 4), np.int64), 0
    least_gain = growth.least_gain * dispersion(sample)
    fill_histogram(histograms[0], buckets, sample.sides, sample.gradients, order)
    for split in range(LEAVES - 1):
        for leaf in (source, split):  # the two that the last split left
            best_intervals(histograms[leaf], growth.split_prior * sample.unit, gains, choices)
            best_gain[leaf] = 0.0
            for lane in range(min(LANES, len(grid.features))):
                if gains[lane] > max(least_gain, best_gain[leaf]):
                    best_gain[leaf], best[leaf, 0], best[leaf, 1] = gains[lane], lane, choices[lane]
        for leaf in range(split + 1):
            if best_gain[leaf] > best_gain[source]:
                source = leaf
        if best_gain[source] == 0:
            return splits[:split]
        lane, first, stop = best[source, 0], INTERVALS[best[source, 1], 0], INTERVALS[best[source, 1], 1]
        splits[split, 0], splits[split, 1] = source, slots[lane]
        splits[split, 2], splits[split, 3] = grid.edges[slots[lane], first], grid.edges[slots[lane], stop] - 1

        start, end = bounds[source, 0], bounds[source, 1]
        middle = start + _partition(order[start:end], buckets, lane, first, stop)
        bounds[source, 1], bounds[split + 1, 0], bounds[split + 1, 1] = middle, middle, end
        fewer_moved = end - middle <= middle - start
        fewer = order[middle:end] if fewer_moved else order[start:middle]
        fill_histogram(histograms[split + 1], buckets, sample.sides, sample.gradients, fewer)
        _subtract_histograms(histograms[source].reshape(-1), histograms[split + 1].reshape(-1), fewer_moved)
    return splits


@kernel
def _pick_candidates(candidates: int, seed: int) -> Ints:
    """A different candidate for each lane, at random, as far as they last."""
    deck, slots = np.arange(candidates), np.zeros(LANES, np.int64)
    for lane in range(min(LANES, candidates)):
        picked = lane + int(uniform(seed + lane) * (candidates - lane))
        slots[lane], deck[picked] = deck[picked], deck[lane]
    return slots


@kernel
def _gather(all_buckets: Bytes, rows: Ints, slots: Ints) -> Bytes:
    buckets = np.empty((len(rows), LANES), np.uint8)
    for place in range(len(rows)):
        for lane in range(LANES):
            buckets[place, lane] = all_buckets[np.uint64(rows[place]), np.uint64(slots[lane])]
    return buckets


@kernel
def _partition(members: Ints, buckets: Bytes, lane: int, first: int, stop: int) -> int:
    """Put the members that stay before those that move, and count them."""
    staying = 0
    for place in range(len(members)):
        member = members[place]
        members[place] = members[staying]
        members[staying] = member
        staying += (buckets[member, lane] < first) | (buckets[member, lane] >= stop)
    return staying


@kernel
def _subtract_histograms(source: Counts, target: Counts, target_was_counted: bool) -> None:
    """From a leaf's histogram and that of one part of it, in `target`, make those of both parts."""
    for cell in range(len(source)):
        counted, rest = target[cell], np.int32(source[cell] - target[cell])
        source[cell], target[cell] = (rest, counted) if target_was_counted else (counted, rest)
