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
