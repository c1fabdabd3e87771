"""Entity values and ids as 64-bit hashes. Stored histories hold these, so they never change.

A value is hashed as its UTF-8 text without the white space around it. The integer 123, the text
"123" and the text "123.0" (what a column of integers with gaps is often saved as) are one entity.
Letter case and leading zeros matter. An empty text gives EMPTY, and no other text does.

The hash is SipHash-1-3, keyed by the salt: known values with their hashes tell nothing of other values.

>>> bool(hash_texts(["123"])[0] == hash_integers(np.array([123]))[0])
True
"""

import hashlib
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.batch import id_bytes
from ccrwatch.ingest.jit import Bytes, Ints, Keys, kernel

EMPTY = np.uint64(0)

_Lanes = tuple[np.uint64, np.uint64, np.uint64, np.uint64]

_UNKEYED = np.frombuffer(b"somepseudorandomlygeneratedbytes", ">u8").astype(np.uint64)
_SPACE, _MINUS, _POINT, _ZERO, _NINE = b" -.09"


def hash_spans(data: Bytes, starts: Ints, stops: Ints, salt: str = "") -> Keys:
    """The texts `data[start:stop]`. For an Arrow string array, pass `offsets[:-1]` and `offsets[1:]`."""
    starts, stops = np.ascontiguousarray(starts, np.int64), np.ascontiguousarray(stops, np.int64)
    if starts.shape != stops.shape or starts.min(initial=0) < 0 or stops.max(initial=0) > len(data):
        raise ValueError("the spans do not lie inside the data")
    readable = np.frombuffer(np.ascontiguousarray(data).data.toreadonly(), np.uint8)  # compiles once
    return _hash_spans(readable, starts, stops, _keyed(salt))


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
def _keyed(salt: str) -> Keys:
    key = hashlib.sha256(salt.encode(errors="surrogatepass")).digest()[:16] if salt else bytes(16)
    keyed: Keys = _UNKEYED ^ np.frombuffer(2 * key, "<u8")
    return keyed


@kernel
def _turned(bits: np.uint64, by: int) -> np.uint64:
    return (bits << np.uint64(by)) | (bits >> np.uint64(64 - by))


@kernel
def _round(a: np.uint64, b: np.uint64, c: np.uint64, d: np.uint64) -> _Lanes:
    a, c = a + b, c + d
    a, b, d = _turned(a, 32), _turned(b, 13) ^ a, _turned(d, 16) ^ c
    a, c = a + d, c + b
    return a, _turned(b, 17) ^ c, _turned(c, 32), _turned(d, 21) ^ a


@kernel
def _sip_hash(data: Bytes, start: int, stop: int, keyed: Keys) -> np.uint64:
    a, b, c, d = keyed[0], keyed[1], keyed[2], keyed[3]
    for first in range(start, stop + 1, 8):
        word = np.uint64(stop - start) << np.uint64(56) if first + 8 > stop else np.uint64(0)
        for place in range(first, min(first + 8, stop)):
            word |= np.uint64(data[place]) << np.uint64(8 * (place - first))
        a, b, c, d = _round(a, b, c, d ^ word)
        a ^= word
    c ^= np.uint64(0xFF)
    for _ in range(3):
        a, b, c, d = _round(a, b, c, d)
    return np.uint64(a ^ b ^ c ^ d)


@kernel
def _hash_spans(data: Bytes, starts: Ints, stops: Ints, keyed: Keys) -> Keys:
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
            hashes[row] = max(_sip_hash(data, start, stop, keyed), np.uint64(1))
    return hashes
