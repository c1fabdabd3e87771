"""Whole columns of values as codes."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest import codes
from ccrwatch.ingest.intrinsics import LANES, count_reached, unsigned
from ccrwatch.ingest.jit import Bytes, Ints, Keys, inner_kernel, kernel
from ccrwatch.ingest.recipe.features import Scale
from ccrwatch.ingest.tables.cells import as_text
from ccrwatch.ingest.texts import Texts

_REMEMBERED_LEVELS = 1 << 15
_TILE = 128  # records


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

    def __init__(self, scales: Mapping[int, Scale], dtype: type[np.floating] = np.float64) -> None:
        """`scales` are by slot, and `dtype` is the values'."""
        self._slots = np.array(list(scales), np.int64)
        exact = np.full((len(scales), codes.CODES), np.nan)
        self._codes = np.full((len(scales), codes.CODES), codes.EMPTY, np.uint8)
        for place, scale in enumerate(scales.values()):
            thresholds, step_codes = scale.steps
            exact[place, : len(thresholds)], self._codes[place, 1 : 1 + len(thresholds)] = (
                thresholds,
                step_codes,
            )
        with np.errstate(over="ignore"):  # each becomes the least value of this type that reaches it
            nearest = exact.astype(dtype)
            self._fine = np.where(nearest < exact, np.nextafter(nearest, dtype(np.inf)), nearest).reshape(-1)
        self._coarse = self._fine[LANES - 1 :: LANES].copy()

    def code(self, values: NDArray[np.floating], out: Bytes) -> None:
        """`values` are [record, scale], contiguous either way round, and `out` is [record, slot]."""
        steps = (len(self._slots), 1) if values.flags.c_contiguous else (1, len(values))
        _look_up(values.ravel("K"), *steps, self._coarse, self._fine, self._codes, self._slots, out)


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


@inner_kernel
def _look_up(
    values: NDArray[np.floating],
    record_step: int,
    scale_step: int,
    coarse: NDArray[np.floating],
    fine: NDArray[np.floating],
    step_codes: Bytes,
    slots: Ints,
    out: Bytes,
) -> None:
    """Every sixteenth threshold tells which sixteen to look among."""
    for start in range(0, len(out), _TILE):
        for scale in range(len(slots)):
            slot, scale_codes = unsigned(slots[scale]), step_codes[scale]
            for row in range(start, min(start + _TILE, len(out))):
                value = values[np.uint64(row * record_step + scale * scale_step)]
                step = LANES * count_reached(coarse, scale * LANES, value)
                step += count_reached(fine, scale * codes.CODES + step, value)
                out[unsigned(row), slot] = scale_codes[step]
