"""How every kernel is compiled, and the array types that kernels take."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Keys = NDArray[np.uint64]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile without fastmath, so that every x86 CPU gives the same bits."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
