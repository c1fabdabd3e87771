"""Records that wait in nameless files, so that a table of any length takes little memory."""

import os
import tempfile
import weakref
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.batch import Batch, Details
from ccrwatch.ingest.jit import Ints

_COPIED_ROWS = 1 << 16


class Column:
    """Rows of one shape and type. Append them all, and then read."""

    def __init__(self, folder: Path | None) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._like: NDArray[Any] = np.zeros(0)
        self._mapped: NDArray[Any] | None = None
        self.rows = 0

    def append(self, rows: NDArray[Any]) -> None:
        self._like, self.rows = rows[:0].copy(), self.rows + len(rows)
        self._file.write(np.ascontiguousarray(rows).reshape(-1).view(np.uint8).data)
        self._file.flush()

    def __getitem__(self, rows: slice | Ints) -> NDArray[Any]:
        dtype, shape = self._like.dtype, self._like.shape[1:]
        if isinstance(rows, slice):  # read and not mapped, since mapped pages count as the process's memory
            start, stop, _ = rows.indices(self.rows)
            found = np.empty((max(stop - start, 0), *shape), dtype)
            if found.size:
                os.preadv(
                    self._file.fileno(), [found.reshape(-1).view(np.uint8).data], start * found[:1].nbytes
                )
            return found
        if not (self.rows and all(shape)):
            return np.empty((len(rows), *shape), dtype)
        if self._mapped is None:
            self._mapped = np.asarray(np.memmap(self._file, dtype, "r", shape=(self.rows, *shape)))
        return self._mapped.take(rows, axis=0)


class Spool:
    """Batches, with their details but no contexts."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder, self._id_width = folder, 1
        self._ids, self.times_ms, self.codes, *self._details = (Column(folder) for _ in range(6))

    def __len__(self) -> int:
        return self.times_ms.rows

    def append(self, batch: Batch) -> None:
        if batch.ids.itemsize > self._id_width:
            narrow, self._ids, self._id_width = self._ids, Column(self._folder), batch.ids.itemsize
            for start in range(0, narrow.rows, _COPIED_ROWS):
                self._append_ids(narrow[start : start + _COPIED_ROWS])
        self._append_ids(batch.ids)
        self.times_ms.append(batch.times_ms)
        self.codes.append(batch.codes)
        if details := batch.details:
            amounts, hashes, values = self._details
            amounts.append(details.amounts)
            hashes.append(details.hashes)
            values.append(details.values)

    def ids(self, rows: slice | Ints) -> NDArray[np.bytes_]:
        return self._ids[rows].astype(f"S{self._id_width}", copy=False)

    def read(self, rows: slice | Ints, codes: bool = True) -> Batch:
        """Without `codes`, only the ids and times."""
        ids, times_ms = self.ids(rows), self.times_ms[rows]
        if not codes:
            return Batch(ids, times_ms, np.zeros((len(ids), 0), np.uint8))
        amounts, hashes, values = self._details
        details = Details(amounts[rows], hashes[rows], values[rows]) if amounts.rows else None
        return Batch(ids, times_ms, self.codes[rows], details)

    def _append_ids(self, ids: NDArray[np.bytes_]) -> None:
        self._ids.append(ids.astype(f"S{self._id_width}", copy=False))


class Lines:
    """Byte strings of any length. Append them all, and then take them in any order."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lengths: list[Ints] = [np.zeros(1, np.int64)]

    def append(self, lines: Sequence[bytes]) -> None:
        self._lengths.append(np.fromiter(map(len, lines), np.int64, len(lines)))
        self._file.write(b"".join(lines))
        self._file.flush()

    def take(self, rows: Ints) -> list[bytes]:
        spans = zip(self._starts[rows].tolist(), self._starts[rows + 1].tolist(), strict=True)
        return [os.pread(self._file.fileno(), stop - start, start) for start, stop in spans]

    @cached_property
    def _starts(self) -> Ints:
        return np.concatenate(self._lengths).cumsum()
