"""Whole columns of values as codes."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest import codes
from ccrwatch.ingest.jit import Bytes, Floats, Ints, Keys, kernel
from ccrwatch.ingest.recipe.features import Scale
from ccrwatch.ingest.tables.cells import as_text
from ccrwatch.ingest.texts import Texts

_REMEMBERED_LEVELS = 1 << 15
_TILE = 64


class LevelCoder:
    """Asks `code` once for each spelling, since the same levels turn up in every batch."""

    def __init__(self, code: Callable[[str], int]) -> None:
        self._code = code
        self._keys: Keys = np.zeros(0, np.uint64)  # sorted
        self._codes: Bytes = np.zeros(0, np.uint8)

    def codes(self, cells: Texts) -> Bytes:
        if len(self._keys) > _REMEMBERED_LEVELS:
            self._keys, self._codes = self._keys[:0], self._codes[:0]
        keys = cells.fingerprints()
        found, missed = _recall(keys, self._keys, self._codes)
        if len(missed):
            new, firsts, which = np.unique(keys[missed], return_index=True, return_inverse=True)
            added = np.array(
                [self._code(as_text(cells.cell(row))) for row in missed[firsts].tolist()], np.uint8
            )
            found[missed], places = added[which], np.searchsorted(self._keys, new)
            self._keys, self._codes = (
                np.insert(self._keys, places, new),
                np.insert(self._codes, places, added),
            )
        return found


class ScaleCoder:
    """Each scale as 256 steps. No value reaches a NaN threshold, and NaN itself stays on the first step."""

    def __init__(self, scales: Sequence[Scale]) -> None:
        self._thresholds = np.full((len(scales), codes.CODES), np.nan)
        self._codes = np.full((len(scales), codes.CODES), codes.EMPTY, np.uint8)
        for place, scale in enumerate(scales):
            thresholds, step_codes = scale.steps
            steps = place, slice(1, 1 + len(thresholds))
            self._thresholds[steps], self._codes[steps] = thresholds, step_codes

    def code(self, values: Floats | NDArray[np.float32], out: Bytes) -> None:
        """Both are [scale, record]."""
        _look_up(np.require(values, requirements=["C", "W"]), self._thresholds, self._codes, out)


@kernel
def _recall(keys: Keys, known: Keys, known_codes: Bytes) -> tuple[Bytes, Ints]:
    found, missed, misses = np.zeros(len(keys), np.uint8), np.empty(len(keys), np.int64), 0
    for row in range(len(keys)):
        low, size = 0, len(known)
        while size > 1:
            half = size // 2
            low, size = low + half * (known[low + half] <= keys[row]), size - half
        if size and known[low] == keys[row]:
            found[row] = known_codes[low]
        else:
            missed[misses], misses = row, misses + 1
    return found, missed[:misses]


@kernel
def _look_up(values: Floats | NDArray[np.float32], thresholds: Floats, step_codes: Bytes, out: Bytes) -> None:
    """A binary search, a level at a time for many values, so that no load waits for the one before."""
    steps = np.empty(_TILE, np.uint32)
    for scale in range(len(values)):
        edges, edge_codes = thresholds[scale], step_codes[scale]
        for start in range(0, values.shape[1], _TILE):
            some, some_codes = values[scale, start : start + _TILE], out[scale, start : start + _TILE]
            for row in range(_TILE):
                steps[row] = 0
            for level in range(8):
                stride = np.uint32(128 >> level)
                for row in range(len(some)):
                    steps[row] += stride * np.uint32(some[row] >= edges[steps[row] + stride])
            for row in range(len(some)):
                some_codes[row] = edge_codes[steps[row]]
