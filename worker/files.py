"""Write a file whole or not at all, for its owner alone to read."""

import os
import tempfile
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
    try:
        # Mode 0600 from its first moment: nearly every output holds records, ids or a recipe's levels.
        descriptor, name = tempfile.mkstemp(prefix=".", suffix=target.suffix, dir=target.parent)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    os.close(descriptor)
    scratch = Path(name)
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
