"""What kernels need of the CPU and numba has no function for. `lowering` has their machine code."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

LANES = 16
LINE_BYTES = 64  # of a cache
LOW_HALF = 0xFFFFFFFF


def unsigned(number: int) -> int:
    """Its low 32 bits. An index that cannot be negative needs no test for counting from the end."""
    return int(number) & LOW_HALF


def prefetch(array: NDArray[Any], item: int) -> None:
    """`item` counts through a contiguous array of any shape. It is only a hint, so it may lie outside."""


def count_reached(edges: NDArray[np.floating], first: int, value: float) -> int:
    """How many of the LANES edges from `first` on are at most `value`, which has their type."""
    return int((edges[first : first + LANES] <= value).sum())


def matches(text: NDArray[np.uint8], first: int, byte: int) -> np.uint64:
    """A bit for each of the LINE_BYTES from `first` on that is `byte`. The first has the lowest."""
    return np.uint64(sum(1 << int(at) for at in np.flatnonzero(text[first : first + LINE_BYTES] == byte)))


def lowest_bit(bits: np.uint64) -> int:
    """Its place, from 0. One must be set."""
    return (int(bits) & -int(bits)).bit_length() - 1
