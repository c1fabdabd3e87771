"""Read a small file whole, and refuse a large one before it fills the memory."""

from pathlib import Path

from ccrwatch.ingest.errors import InputError

_BLOCK_BYTES = 2**20


def read_limited(path: str | Path, most_bytes: int, what: str) -> bytes:
    """The file's bytes. `what` names the kind of file for the refusal, as in "a model"."""
    path, content = Path(path), bytearray()
    # A pipe or a device states no size, so it is read until it passes the limit.
    if path.stat().st_size <= most_bytes:
        with path.open("rb") as stream:
            while len(content) <= most_bytes:
                if not (block := stream.read(min(_BLOCK_BYTES, most_bytes + 1 - len(content)))):
                    return bytes(content)
                content += block
    limit = f"{most_bytes >> 20} MiB" if most_bytes % 2**20 == 0 else f"{most_bytes:,} bytes"
    raise InputError(f"{path}: too large to be {what} (the limit is {limit})")
