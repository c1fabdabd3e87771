"""What makes a function a kernel, and the array types that kernels take. numba loads on the first call."""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Keys = NDArray[np.uint64]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile without fastmath, so that no CPU fuses or reorders arithmetic, and each gives the same bits."""
    return cast(Function, _Kernel(function))


def inner_kernel(function: Function) -> Function:
    """A kernel that makes no array, so it can be inlined and skip the costly counting of references."""
    return cast(Function, _Kernel(function, forceinline=True, _nrt=False))


class _Kernel:
    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        self._function, self._options = function, options
        update_wrapper(self, function)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.compiled(*arguments, **named)

    @cached_property
    def compiled(self) -> Any:
        from ccrwatch.ingest.compiler import entry

        return entry(self._function, self._options)

    @cached_property
    def _numba_type_(self) -> Any:
        """numba asks for this where another kernel calls this one."""
        from ccrwatch.ingest.compiler import Callee

        self._callee = Callee(self._function, self._options)  # its type holds it only weakly
        return self._callee._numba_type_
