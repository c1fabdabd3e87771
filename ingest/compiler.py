"""How numba compiles a kernel, and where it keeps the result."""

import os
import stat
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from ccrwatch.ingest.compile_watch import watchers
from ccrwatch.ingest.kernel_cache import KernelCache
from ccrwatch.ingest.lowering import register_intrinsics

_OPTIONS: dict[str, Any] = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class Callee(CPUDispatcher):  # type: ignore[misc]
    """A kernel as other kernels call it. It becomes a part of them, so it needs no cache and no way in."""

    def __init__(self, function: Callable[..., Any], options: Mapping[str, bool]) -> None:
        super().__init__(function, {}, {**_OPTIONS, **options, "no_cpython_wrapper": True})

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """numba would compile it again for each constant that it is given."""
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), kws)


class _Watcher(event.Listener):  # type: ignore[misc]
    """numba tells it of each function that no cache had, and of those that are compiled meanwhile."""

    depth = 0

    def on_start(self, _: Any) -> None:
        self.depth += 1
        for watcher in watchers if self.depth == 1 else ():
            watcher.started()

    def on_end(self, _: Any) -> None:
        self.depth -= 1
        for watcher in watchers if self.depth == 0 else ():
            watcher.finished()


register_intrinsics()
event.register("numba:compile", _Watcher())


@global_compiler_lock  # type: ignore[untyped-decorator]
def entry(function: Callable[..., Any], options: Mapping[str, bool]) -> Any:
    """A kernel as Python calls it."""
    if numba.config.DISABLE_JIT:
        return function
    options = {**_OPTIONS, **options, "forceinline": False}  # or its wrapper would hold a second copy
    compiled, chosen = CPUDispatcher(function, {}, options), numba.config.CACHE_DIR
    folder = _cache_folder(chosen, Path(function.__code__.co_filename).parent)
    if folder is not None:
        numba.config.CACHE_DIR = folder  # read once, as the cache is made
        try:
            compiled._cache = KernelCache(function)
        finally:
            numba.config.CACHE_DIR = chosen
    return compiled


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
