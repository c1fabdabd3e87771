"""Which of many features are worth growing trees on."""

from __future__ import annotations

import numpy as np

from ccrwatch.ingest.jit import Bytes, Floats, Ints, inner_kernel, kernel
from ccrwatch.model.learners.boosted.trees.forest import ORDERED_RANKS, RANK
from ccrwatch.model.learners.boosted.trees.gradients import Subsample, dispersion
from ccrwatch.model.learners.boosted.trees.splitting import (
    BUCKETS,
    LANES,
    ORDERED_BUCKETS,
    UNORDERED_EDGES,
    best_intervals,
    fill_histogram,
)

_GROUPS = 24  # of lanes, read from a row in one go: a few long reads are faster than many short ones
_EVEN_EDGES = np.append(np.arange(ORDERED_BUCKETS) * ORDERED_RANKS // ORDERED_BUCKETS, UNORDERED_EDGES)
_BUCKET_OF_CODE = (np.searchsorted(_EVEN_EDGES, RANK, side="right") - 1).astype(np.uint8)


@kernel
def chi_squared(codes: Bytes, features: int, sample: Subsample, prior: float) -> Floats:
    """The χ² of each feature's best single split."""
    noise = dispersion(sample)
    significance = np.zeros(features)
    buckets = np.zeros((_GROUPS, len(sample.rows), LANES), np.uint8)
    histogram = np.empty((2, BUCKETS + 1, LANES), np.int32)
    gains, choices = np.empty(LANES, np.float32), np.empty(LANES, np.int32)
    everyone = np.arange(len(sample.rows))
    for first in range(0, features, _GROUPS * LANES):
        width = min(_GROUPS * LANES, features - first)
        _fill_buckets(codes, sample.rows, first, width, buckets)
        for start in range(0, width, LANES):
            fill_histogram(histogram, buckets[start // LANES], sample.sides, sample.gradients, everyone)
            best_intervals(histogram, prior * sample.unit, gains, choices)
            for lane in range(min(LANES, width - start)):
                significance[first + start + lane] = gains[lane] / noise
    return significance


@inner_kernel
def _fill_buckets(codes: Bytes, rows: Ints, first: int, width: int, buckets: Bytes) -> None:
    """`buckets` is [group, place in `rows`, lane]."""
    whole = width // LANES
    for place in range(len(rows)):
        row = np.uint64(rows[place])
        for group in range(whole):
            for lane in range(LANES):
                code = codes[row, np.uint64(first + group * LANES + lane)]
                buckets[group, place, lane] = _BUCKET_OF_CODE[code]
        for lane in range(width - whole * LANES):
            buckets[whole, place, lane] = _BUCKET_OF_CODE[codes[row, first + whole * LANES + lane]]
