"""Decoded records, a column per field."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.jit import Bytes, Flags, Floats, Ints, Keys, kernel

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS


@dataclass(frozen=True)
class Details:
    """What records' codes leave out. Amounts and numbers are NaN, and hashes 0, where there is none."""

    amounts: Floats
    hashes: Keys  # [record, text column]: the recipe's entities first, then its other columns of text
    values: NDArray[np.float32]  # [record, feature]: the real number behind each code
    contexts: NDArray[np.object_] | None = None  # the `context` headers, where they are wanted

    def __getitem__(self, rows: slice | Flags | Ints) -> Details:
        contexts = None if self.contexts is None else self.contexts[rows]
        return Details(self.amounts[rows], self.hashes[rows], self.values[rows], contexts)

    @staticmethod
    def join(parts: Sequence[Details]) -> Details:
        contexts = [part.contexts for part in parts if part.contexts is not None]
        return Details(
            np.concatenate([part.amounts for part in parts]),
            np.concatenate([part.hashes for part in parts]),
            np.concatenate([part.values for part in parts]),
            np.concatenate(contexts) if len(contexts) == len(parts) else None,
        )


@dataclass(frozen=True)
class Batch:
    ids: NDArray[np.bytes_]  # ASCII, without the padding spaces
    times_ms: Ints  # UTC
    codes: Bytes  # a row per record; C-contiguous and writable, so that kernels compile once
    details: Details | None = None  # records from a table or from raw events have them

    def __len__(self) -> int:
        return len(self.times_ms)

    def __getitem__(self, rows: slice | Flags | Ints) -> Batch:
        return Batch(
            self.ids[rows], self.times_ms[rows], self.codes[rows], self.details and self.details[rows]
        )

    @staticmethod
    def join(batches: Sequence[Batch]) -> Batch:
        details = [batch.details for batch in batches if batch.details]
        return Batch(
            np.concatenate([batch.ids for batch in batches]),
            np.concatenate([batch.times_ms for batch in batches]),
            np.concatenate([batch.codes for batch in batches]),
            Details.join(details) if len(details) == len(batches) else None,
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
        for place in range(ids.shape[1]):
            byte = ids[row, place]
            if byte == 0:
                break
            key = (key ^ np.uint64(byte)) * np.uint64(0x100000001B3)
        keys[row] = key
    return keys
