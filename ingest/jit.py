"""How every kernel is compiled, and the array types that kernels take."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.kernel_cache import KernelCache

Bytes = NDArray[np.uint8]
Keys = NDArray[np.uint64]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile without fastmath, so that no CPU fuses or reorders arithmetic, and each gives the same bits."""
    return _compile(function)


def inner_kernel(function: Function) -> Function:
    """A kernel that makes no array, so it can be inlined and skip the costly counting of references."""
    return _compile(function, forceinline=True, _nrt=False)


def _compile(function: Function, **options: bool) -> Function:
    chosen = numba.config.CACHE_DIR
    folder = _cache_folder(chosen, Path(function.__code__.co_filename).parent)
    numba.config.CACHE_DIR = folder or ""  # read once, as the function is decorated
    try:
        compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
        if folder is not None:
            compiled._cache = KernelCache(function)
        return cast(Function, compiled)
    finally:
        numba.config.CACHE_DIR = chosen


@cache
def _cache_folder(chosen: str, source: Path) -> str | None:
    """Where to keep compiled kernels: "" is beside their source, and None is nowhere."""
    if chosen and _can_write(Path(chosen)):
        return chosen
    if _can_write(source / "__pycache__"):
        return ""
    # A name for each installation: numba would take an older one's kernel if only a callee had changed.
    name = f"ccrwatch-kernels-{os.getuid()}-{Path(__file__).stat().st_ctime_ns}"
    for parent in (_users_cache, tempfile.gettempdir):
        with suppress(OSError, RuntimeError):  # there may be no home, and no temporary folder
            folder = Path(parent()).resolve() / name
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if _is_private(folder) and _can_write(folder):
                return str(folder)
    return None


def _users_cache() -> str:
    return os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")


def _can_write(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _is_private(folder: Path) -> bool:
    """A cache is code that we run, so nobody else may write in it or put another folder in its place."""
    own, shared = folder.lstat(), stat.S_IWGRP | stat.S_IWOTH
    if not stat.S_ISDIR(own.st_mode) or own.st_uid != os.getuid() or own.st_mode & shared:
        return False
    return all(
        each.st_uid in (0, os.getuid()) and (not each.st_mode & shared or each.st_mode & stat.S_ISVTX)
        for each in map(Path.lstat, folder.parents)
    )
