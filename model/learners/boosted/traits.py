"""Which features a few cases have in common: a scan statistic (Kulldorff 1997) over runs of codes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.jit import Bytes, Flags, Floats, Ints, kernel
from ccrwatch.model.core.arithmetic import log
from ccrwatch.model.learners.boosted.trees.forest import ORDERED_RANKS, RANK
from ccrwatch.model.learners.boosted.trees.gradients import Subsample
from ccrwatch.model.learners.boosted.trees.splitting import UNORDERED_EDGES, Counts

TRAIT_SHARE = 0.7  # of a type's cases, that are taken to show one of its traits

_ORDERED_CELLS = 50
_EDGES = np.append(np.arange(_ORDERED_CELLS) * ORDERED_RANKS // _ORDERED_CELLS, UNORDERED_EDGES)
_CELLS = len(_EDGES) - 1
CELL_OF_CODE = (np.searchsorted(_EDGES, RANK, side="right") - 1).astype(np.uint8)
# The runs of cells that a trait may be, each as its first and one past its last.
WINDOWS = np.array(
    [
        (start, start + width)
        for width, stride in ((2, 1), (4, 1), (8, 2), (18, 4))
        for start in range(0, _ORDERED_CELLS - width + 1, stride)
    ]
    + [(cell, cell + 1) for cell in range(_ORDERED_CELLS, _CELLS)]
)
_SHARES = 512  # steps in which a window's share of the background is measured
_STRIPE = 64  # features whose counts stay in the first-level cache together


class Traits(NamedTuple):
    """Each is a feature, with the first and last rank at which a record shows it."""

    features: Ints
    lows: Ints
    highs: Ints

    def shown(self, codes: Bytes, rows: Ints) -> Flags:
        """[row, trait]"""
        ranks = RANK[codes[rows[:, None], self.features]]
        return np.asarray((self.lows <= ranks) & (ranks <= self.highs))


def traits_at(features: Ints, windows: Ints) -> Traits:
    """Ordered windows are widened by a cell each way, since they hug the few cases seen."""
    starts, stops = WINDOWS[windows].T
    is_ordered = starts < _ORDERED_CELLS
    starts = np.where(is_ordered, np.maximum(starts - 1, 0), starts)
    stops = np.where(is_ordered, np.minimum(stops + 1, _ORDERED_CELLS), stops)
    return Traits(features, _EDGES[starts], _EDGES[stops] - 1)


@kernel
def scan(codes: Bytes, features: int, latest_first: Ints, background: Subsample) -> tuple[Floats, Ints]:
    """Each feature's best evidence that the latest so many cases fall in one window, and that window.

    The evidence is the log likelihood ratio of `TRAIT_SHARE` against the background's share there.
    """
    below, whole = _cumulative_cells(codes, features, background)
    hit_by_share, miss_by_share = np.empty(_SHARES, np.float32), np.empty(_SHARES, np.float32)
    for step in range(_SHARES):
        # A window that is empty in a small background is not known to be rare.
        share = min((step + 1.5) / _SHARES + 2 / (len(background.rows) + 1), TRAIT_SHARE)
        hit_by_share[step] = log(TRAIT_SHARE / share)
        miss_by_share[step] = log((1 - TRAIT_SHARE) / (1 - share))
    starts, stops = WINDOWS[:, 0].astype(np.int32), WINDOWS[:, 1].astype(np.int32)
    windows, ratios, chosen = len(starts), np.zeros(features), np.zeros(features, np.int64)
    hit, miss = np.empty(windows, np.float32), np.empty(windows, np.float32)
    running, best = np.empty(windows, np.float32), np.empty(windows, np.float32)
    for feature in range(features):
        for window in range(windows):
            inside = below[feature, np.uint64(stops[window])] - below[feature, np.uint64(starts[window])]
            place = np.uint32(np.int32(inside * (_SHARES / whole)))
            hit[window], miss[window] = hit_by_share[place], miss_by_share[place]
            running[window], best[window] = 0, 0
        for case in latest_first:
            cell = np.int32(CELL_OF_CODE[codes[case, feature]])
            for window in range(windows):
                yes, no = hit[window], miss[window]
                ratio = running[window] + (yes if (starts[window] <= cell) & (cell < stops[window]) else no)
                running[window], best[window] = ratio, max(best[window], ratio)
        for window in range(windows):
            if best[window] > ratios[feature]:
                ratios[feature], chosen[feature] = best[window], window
    return ratios, chosen


@kernel
def _cumulative_cells(codes: Bytes, features: int, background: Subsample) -> tuple[Counts, float]:
    """[feature, cell]: the background's weight in the cells below. And a little more than all of it."""
    below, whole = np.zeros((features, _CELLS + 1), np.int32), 1.0
    for weight in background.gradients:
        whole += weight
    for first in range(0, features, _STRIPE):
        for place in range(len(background.rows)):
            row, weight = np.uint64(background.rows[place]), background.gradients[place]
            for feature in range(first, min(first + _STRIPE, features)):
                column = np.uint64(feature)
                below[column, np.uint64(CELL_OF_CODE[codes[row, column]] + 1)] += weight
    for feature in range(features):
        for cell in range(_CELLS):
            below[feature, cell + 1] += below[feature, cell]
    return below, whole
