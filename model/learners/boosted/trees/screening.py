"""Which of many features are worth growing trees on."""

from __future__ import annotations

import numpy as np

from ccrwatch.ingest.jit import Bytes, Floats, kernel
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

_EVEN_EDGES = np.append(np.arange(ORDERED_BUCKETS) * ORDERED_RANKS // ORDERED_BUCKETS, UNORDERED_EDGES)
_BUCKET_OF_CODE = (np.searchsorted(_EVEN_EDGES, RANK, side="right") - 1).astype(np.uint8)


@kernel
def chi_squared(codes: Bytes, features: int, sample: Subsample, prior: float) -> Floats:
    """The χ² of each feature's best single split."""
    noise = dispersion(sample)
    significance = np.zeros(features)
    buckets = np.zeros((len(sample.rows), LANES), np.uint8)
    histogram = np.empty((2, BUCKETS + 1, LANES), np.int32)
    gains, choices = np.empty(LANES, np.float32), np.empty(LANES, np.int32)
    everyone = np.arange(len(sample.rows))
    for first in range(0, features, LANES):
        lanes = min(LANES, features - first)
        for place in range(len(sample.rows)):
            row = np.uint64(sample.rows[place])
            for lane in range(lanes):
                buckets[place, lane] = _BUCKET_OF_CODE[codes[row, np.uint64(first + lane)]]
        fill_histogram(histogram, buckets, sample.sides, sample.gradients, everyone)
        best_intervals(histogram, prior * sample.unit, gains, choices)
        for lane in range(lanes):
            significance[first + lane] = gains[lane] / noise
    return significance
