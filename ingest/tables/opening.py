"""A file of text, whatever its compression and encoding."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol, TextIO

from charset_normalizer import from_bytes

from ccrwatch.ingest.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # the first that fits: "€" in UTF-8 fits the last too
_PROBE_BYTES = 1 << 18
_OPENERS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh9": bz2.open,
    b"\xfd7zX": lzma.open,
}


class Utf8(Protocol):
    """Text as UTF-8, with each line end as \\n. Sizes count characters."""

    def read(self, size: int, /) -> bytes: ...

    def readline(self, size: int = -1, /) -> bytes: ...


class _Encoded(NamedTuple):
    text: TextIO

    def read(self, size: int) -> bytes:
        return self.text.read(size).encode()

    def readline(self, size: int = -1) -> bytes:
        return self.text.readline(size).encode()


class TextFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        has_returns = False
        with self._bytes() as stream:  # every encoding agrees on ASCII, so look at the first that is not
            while (probe := stream.read(_PROBE_BYTES) + stream.readline(_PROBE_BYTES)).isascii():
                has_returns = has_returns or b"\r" in probe
                if b"\n" not in probe:
                    break
        self._is_plain = not (probe or has_returns)  # all of it is ASCII, with the line ends that we want
        probe += bytes(-len(probe) % 4)  # the rest of a line end in UTF-16 or UTF-32
        fitting = from_bytes(probe, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
        self.encoding = min((each.encoding for each in fitting), key=_ENCODINGS.index, default="utf_8")

    @contextmanager
    def open(self) -> Iterator[Utf8]:
        try:
            with self._bytes() as stream:
                encoding = self.encoding.replace("utf_8", "utf_8_sig")
                yield stream if self._is_plain else _Encoded(io.TextIOWrapper(stream, encoding))
        except UnicodeError:
            raise InputError(
                f"{self._path}: not UTF-8, UTF-16 or Windows-1252 text throughout; save it as CSV UTF-8"
            ) from None

    @contextmanager
    def _bytes(self) -> Iterator[IO[bytes]]:
        with self._path.open("rb") as stream:
            magic = stream.read(4)
            stream.seek(0)
            opener = _OPENERS.get(magic[:2]) or _OPENERS.get(magic)
            if opener is None:
                yield stream
                return
        try:
            with opener(self._path) as unpacked:
                yield unpacked
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"{self._path}: a damaged compressed file: {error}") from None
