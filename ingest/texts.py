"""A column of text as spans of one array of bytes, which kernels can read."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.jit import Bytes, Ints, Keys, kernel


class Texts(NamedTuple):
    """Cell `row` is the UTF-8 text `data[starts[row] : stops[row]]`. No value is an empty text."""

    data: Bytes
    starts: Ints
    stops: Ints

    @staticmethod
    def packed(joined: bytes, lengths: Ints) -> Texts:
        stops = lengths.cumsum()
        return Texts(np.frombuffer(joined, np.uint8), stops - lengths, stops)

    @staticmethod
    def of(values: Iterable[str]) -> Texts:
        cells = [value.encode(errors="replace") for value in values]
        return Texts.packed(b"".join(cells), np.fromiter(map(len, cells), np.int64, len(cells)))

    def cell(self, row: int) -> str:
        return self.data[self.starts[row] : self.stops[row]].tobytes().decode(errors="replace")

    def part(self, start: int, stop: int) -> Texts:
        """These rows of packed cells."""
        starts, stops = self.starts[start:stop], self.stops[start:stop]
        first, last = (starts[0], stops[-1]) if stop > start else (0, 0)
        return Texts(self.data[first:last], starts - first, stops - first)

    def with_cells(self, rows: Ints, values: Sequence[str]) -> Texts:
        if not len(rows):
            return self
        added, starts, stops = Texts.of(values), self.starts.copy(), self.stops.copy()
        starts[rows], stops[rows] = added.starts + len(self.data), added.stops + len(self.data)
        return Texts(np.frombuffer(self.data.tobytes() + added.data.tobytes(), np.uint8), starts, stops)

    def as_array(self) -> NDArray[np.bytes_]:
        width = max(1, int((self.stops - self.starts).max(initial=0)))
        return _padded(*self, width).view(f"S{width}").reshape(-1)

    def fingerprints(self) -> Keys:
        """A 64-bit hash of each cell's exact bytes."""
        return _fingerprints(*self)


@kernel
def _padded(data: Bytes, starts: Ints, stops: Ints, width: int) -> Bytes:
    padded = np.zeros((len(starts), width), np.uint8)
    for row in range(len(starts)):
        for place in range(stops[row] - starts[row]):
            padded[row, place] = data[starts[row] + place]
    return padded


@kernel
def _fingerprints(data: Bytes, starts: Ints, stops: Ints) -> Keys:
    keys = np.empty(len(starts), np.uint64)
    for row in range(len(starts)):
        key = np.uint64(0x9E3779B97F4A7C15)
        for place in range(starts[row], stops[row]):
            key = (key ^ np.uint64(data[place])) * np.uint64(0xBF58476D1CE4E5B9)
            key ^= key >> np.uint64(29)
        keys[row] = key
    return keys
