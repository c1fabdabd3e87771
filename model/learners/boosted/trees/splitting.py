"""Histograms of the records' gradients, and the best split of one.

A case moves its logit up and any other record moves it down, each by the size of its weighted
gradient. A group with total gradients U and D is best moved by log(U / D), and a split is worth
the fall in √(U·D). Unlike Newton's G²/H, this stays sound when cases are one in a million.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.codes import CODES, LAST_TOP_VALUE, LOGICAL_ERROR, TECHNICAL_ERROR
from ccrwatch.ingest.jit import Bytes, Ints, kernel
from ccrwatch.model.learners.boosted.trees.forest import ORDERED_RANKS, RANK

Counts = NDArray[np.int32]
Gains = NDArray[np.float32]

DOWN, UP = 0, 1
LANES = 32  # features in one histogram
ORDERED_BUCKETS = 24

# Each unordered code has a bucket of its own, but for the spare ones, which share.
UNORDERED_EDGES = np.array(
    [*range(ORDERED_RANKS, int(RANK[LAST_TOP_VALUE]) + 2), RANK[TECHNICAL_ERROR], RANK[LOGICAL_ERROR], CODES]
)
BUCKETS = ORDERED_BUCKETS + len(UNORDERED_EDGES) - 1

# The runs of buckets that a split may move, each as its first and one past its last.
INTERVALS = np.array(
    [(0, stop) for stop in range(1, ORDERED_BUCKETS + 1)]
    + [(start, ORDERED_BUCKETS) for start in range(1, ORDERED_BUCKETS)]
    + [(start, start + 1) for start in range(ORDERED_BUCKETS, BUCKETS)]
    + [(start, start + 3) for start in range(1, ORDERED_BUCKETS - 3)]
)


@kernel
def fill_histogram(histogram: Counts, buckets: Bytes, sides: Bytes, gradients: Counts, rows: Ints) -> None:
    """histogram[side, b, lane] becomes the gradient of the rows in buckets below b."""
    flat = histogram.reshape(-1)
    for cell in range(len(flat)):
        flat[cell] = 0
    for signed_row in rows:
        row = np.uint64(signed_row)
        gradient, start = gradients[row], (sides[row] * (BUCKETS + 1) + 1) * LANES
        for lane in range(LANES):
            flat[np.uint64(start + buckets[row, lane] * LANES + lane)] += gradient
    for cell in range((BUCKETS + 1) * LANES - LANES):
        flat[cell + LANES] += flat[cell]
    for cell in range((BUCKETS + 1) * LANES, 2 * (BUCKETS + 1) * LANES - LANES):
        flat[cell + LANES] += flat[cell]


@kernel
def best_intervals(histogram: Counts, prior: float, gains: Gains, choices: Counts) -> None:
    """Each lane's best interval, and its gain on the scale of χ², in the histogram's units."""
    flat = histogram.reshape(-1)
    up = (BUCKETS + 1) * LANES
    all_down, all_up, pad = flat[BUCKETS * LANES], flat[up + BUCKETS * LANES], np.float32(prior)
    whole = np.sqrt((np.float32(all_down) + pad + pad) * (np.float32(all_up) + pad + pad))
    for lane in range(LANES):
        gains[lane], choices[lane] = 0, 0
    for interval in range(len(INTERVALS)):
        start, stop = INTERVALS[interval, 0] * LANES, INTERVALS[interval, 1] * LANES
        for lane in range(LANES):
            down_in = np.int32(flat[np.uint64(stop + lane)] - flat[np.uint64(start + lane)])
            up_in = np.int32(flat[np.uint64(up + stop + lane)] - flat[np.uint64(up + start + lane)])
            down_out, up_out = np.int32(all_down - down_in), np.int32(all_up - up_in)
            inside = np.sqrt((np.float32(down_in) + pad) * (np.float32(up_in) + pad))
            outside = np.sqrt((np.float32(down_out) + pad) * (np.float32(up_out) + pad))
            gain = np.float32(8) * (whole - inside - outside)
            better = (gain > gains[lane]) & ((down_in | up_in) != 0) & ((down_out | up_out) != 0)
            choices[lane] = np.int32(interval) if better else choices[lane]
            gains[lane] = gain if better else gains[lane]
