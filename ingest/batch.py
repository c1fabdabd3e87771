"""Decoded records, a column per field."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.jit import Bytes, Flags, Ints, Keys, kernel

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS


@dataclass(frozen=True)
class Batch:
    ids: NDArray[np.bytes_]  # ASCII, without the padding spaces
    times_ms: Ints  # UTC
    codes: Bytes  # a row per record; C-contiguous and writable, so that kernels compile once

    def __len__(self) -> int:
        return len(self.times_ms)

    def __getitem__(self, rows: slice | Flags | Ints) -> Batch:
        return Batch(self.ids[rows], self.times_ms[rows], self.codes[rows])

    @staticmethod
    def join(batches: Sequence[Batch]) -> Batch:
        return Batch(
            np.concatenate([batch.ids for batch in batches]),
            np.concatenate([batch.times_ms for batch in batches]),
            np.concatenate([batch.codes for batch in batches]),
        )


def id_bytes(ids: NDArray[np.bytes_]) -> Bytes:
    """A row per id, filled up with zero bytes."""
    return np.ascontiguousarray(ids).view(np.uint8).reshape(len(ids), ids.itemsize)


def id_keys(ids: NDArray[np.bytes_]) -> Keys:
    """A 64-bit hash of each id, whatever its width. Stored models hold these, so it never changes."""
    return _fnv1a(id_bytes(ids))


def id_key(record_id: str) -> int:
    return int(id_keys(np.array([record_id.encode()]))[0])


@kernel
def _fnv1a(ids: Bytes) -> Keys:
    keys = np.empty(len(ids), np.uint64)
    for row in range(len(ids)):
        key = np.uint64(0xCBF29CE484222325)
        for byte in ids[row]:
            if byte == 0:
                break
            key = (key ^ np.uint64(byte)) * np.uint64(0x100000001B3)
        keys[row] = key
    return keys
