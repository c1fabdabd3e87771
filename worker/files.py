"""Write a file whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ccrwatch.ingest.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds."""
    if path.exists() and not path.is_file():  # /dev/stdout or a pipe
        yield path
        return
    check_writable(path, inputs=[])
    target = path.resolve()
    scratch = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        yield scratch
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def check_writable(path: Path, inputs: Iterable[Path]) -> None:
    """Before long work: the result must have a place, and that place must not be an input."""
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}")
    if path.resolve() in {each.resolve() for each in inputs}:
        raise InputError(f"{path}: this command also reads or writes that file; choose another name")
