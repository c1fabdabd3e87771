"""Loading compiled kernels without loading the compiler."""

from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class KernelCache(FunctionCache):  # type: ignore[misc]
    """numba's own cache first imports all that it could compile, and scipy.linalg with it.

    Compiled code needs only the runtime that allocates arrays. After a miss, the compiler imports the rest.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)
