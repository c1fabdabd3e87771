"""Entity values and ids as 64-bit hashes. Stored histories hold these, so they never change.

A value is hashed as its UTF-8 text without the white space around it. The integer 123, the text
"123" and the text "123.0" (what a column of integers with gaps is often saved as) are one entity.
Letter case and leading zeros matter. An empty text gives EMPTY, and no other text does.

>>> bool(hash_texts(["123"])[0] == hash_integers(np.array([123]))[0])
True
"""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.arithmetic import scramble
from ccrwatch.ingest.batch import id_bytes
from ccrwatch.ingest.jit import Bytes, Ints, Keys, kernel

EMPTY = np.uint64(0)

_FNV_BASIS, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_SPACE, _MINUS, _POINT, _ZERO, _NINE = b" -.09"


def hash_spans(data: Bytes, starts: Ints, stops: Ints, salt: str = "") -> Keys:
    """The texts `data[start:stop]`. For an Arrow string array, pass `offsets[:-1]` and `offsets[1:]`."""
    starts, stops = np.ascontiguousarray(starts, np.int64), np.ascontiguousarray(stops, np.int64)
    if starts.shape != stops.shape or starts.min(initial=0) < 0 or stops.max(initial=0) > len(data):
        raise ValueError("the spans do not lie inside the data")
    readable = np.frombuffer(np.ascontiguousarray(data).data.toreadonly(), np.uint8)  # compiles once
    return _hash_spans(readable, starts, stops, _seed(salt))


def hash_bytes(values: NDArray[np.bytes_], salt: str = "") -> Keys:
    """A numpy array of byte strings, such as a batch's ids."""
    starts = np.arange(len(values)) * values.itemsize
    return hash_spans(id_bytes(values).reshape(-1), starts, starts + values.itemsize, salt)


def hash_integers(values: Ints | Keys, salt: str = "") -> Keys:
    """As their decimal texts."""
    return hash_bytes(values.astype("S20"), salt)


def hash_texts(values: Iterable[str | None], salt: str = "") -> Keys:
    """Python strings. None is empty."""
    texts = [(value or "").encode(errors="surrogatepass") for value in values]
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    stops = lengths.cumsum()
    return hash_spans(np.frombuffer(b"".join(texts), np.uint8), stops - lengths, stops, salt)


@lru_cache
def _seed(salt: str) -> np.uint64:
    return _FNV_BASIS ^ (hash_texts([salt])[0] if salt else EMPTY)


@kernel
def _hash_spans(data: Bytes, starts: Ints, stops: Ints, seed: np.uint64) -> Keys:
    hashes = np.zeros(len(starts), np.uint64)
    for row in range(len(starts)):
        start, stop = starts[row], stops[row]
        while start < stop and data[stop - 1] <= _SPACE:
            stop -= 1
        while start < stop and data[start] <= _SPACE:
            start += 1
        if stop - start > 2 and data[stop - 2] == _POINT and data[stop - 1] == _ZERO:
            place = start + (data[start] == _MINUS)
            while _ZERO <= data[place] <= _NINE:
                place += 1
            if place == stop - 2:
                stop = place
        if start < stop:
            bits = seed
            for place in range(start, stop):
                bits = (bits ^ np.uint64(data[place])) * _FNV_PRIME
            hashes[row] = max(scramble(bits), np.uint64(1))
    return hashes
