"""A 32-bit float stands for the decimal that it prints as: 9.99, not 9.989999771118164.

Data frames hand such a value out as a 64-bit float, so one is also recognised there: it is exactly a
32-bit float, and has more than two decimals. Whole numbers and cents are therefore never changed.
"""

from typing import Any

import numpy as np

from ccrwatch.ingest.jit import Flags, Floats

_LARGEST_WITH_DECIMALS = 1 << 21
_LARGEST_WITH_EIGHTHS = 1 << 17  # below it, a 32-bit 1000.125 prints as itself


def as_written(value: float | np.floating[Any]) -> float:
    if isinstance(value, np.float32 | np.float16):
        return float(str(value))
    wide = float(value)
    if abs(wide) < _LARGEST_WITH_DECIMALS and wide * 4 % 1 and float(np.float32(wide)) == wide:
        return float(str(np.float32(wide)))
    return wide


def widened_rows(values: Floats) -> np.ndarray[Any, np.dtype[np.intp]]:
    """Where `as_written` may change a value."""
    with np.errstate(over="ignore"):
        rows = np.flatnonzero(values.astype(np.float32) == values)
        narrow = values[rows]
        is_eighth = (np.abs(narrow) < _LARGEST_WITH_EIGHTHS) & (narrow * 8 == np.floor(narrow * 8))
        may_change: Flags = (narrow * 4 != np.floor(narrow * 4)) & ~is_eighth
    return rows[may_change]
