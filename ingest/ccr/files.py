"""Read and write .ccr files, a few megabytes at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from stat import S_ISREG
from typing import IO

import numpy as np

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.ccr.header import choose_layout, format_header
from ccrwatch.ingest.ccr.layout import HEADER_BYTES, Layout
from ccrwatch.ingest.ccr.records import decode, describe_fault, encode, with_slots
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Bytes

BATCH_BYTES = 4 << 20  # enough for a backtest to take as it is, and still within the processor's cache
MAX_BATCH_RECORDS = 16_384


class CcrFile:
    """`start` and `stop` count records from 0, as a slice does."""

    def __init__(self, path: Path | str, layout: Layout | None = None) -> None:
        self.path = Path(path)
        status = self.path.stat()
        if not S_ISREG(status.st_mode):
            raise InputError(f"{path}: not a regular file")
        if status.st_size == 0:
            raise InputError(f"{path}: the file is empty")
        with self.path.open("rb") as stream:
            header = stream.read(HEADER_BYTES)
        try:
            self.layout = choose_layout(header, layout)
            self.records = _count_records(status.st_size, self.layout)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def batches(
        self, features: int | None = None, start: int = 0, stop: int | None = None
    ) -> Iterator[Batch]:
        """Decoded records with their first `features` codes. A faulty record is an error."""
        features = self.layout.slots if features is None else features
        if features > self.layout.slots:
            raise InputError(
                f"{self.path}: records have {self.layout.slots:,} slots; {features:,} are needed"
            )
        for first, rows in self._read(start, stop):
            batch, faults = decode(rows, self.layout, features)
            if faults.any():
                row = int(np.flatnonzero(faults)[0])
                raise self._error(first + row, describe_fault(rows[row], faults[row], self.layout))
            yield batch

    def raw(self, start: int = 0, stop: int | None = None) -> Iterator[Bytes]:
        """Records as they are stored, faulty or not, without the terminator."""
        for _, rows in self._read(start, stop):
            yield rows.copy()

    def _read(self, start: int, stop: int | None) -> Iterator[tuple[int, Bytes]]:
        """The first record's number and the rows, in a buffer that the next read overwrites."""
        layout = self.layout
        start, stop, _ = slice(start, stop).indices(self.records)
        step = max(1, min(BATCH_BYTES // layout.record_bytes, MAX_BATCH_RECORDS, stop - start))
        buffer = np.empty((step, layout.record_bytes), np.uint8)
        terminator = np.frombuffer(layout.terminator.encode(), np.uint8)
        width = layout.record_bytes - len(terminator)
        with self.path.open("rb") as stream:
            stream.seek(layout.header_bytes + start * layout.record_bytes)
            for first in range(start, stop, step):
                rows = buffer[: stop - first]
                rows[-1, width:] = terminator  # the file's last record may lack it
                if stream.readinto(rows.data) < rows.size - len(terminator):
                    raise InputError(f"{self.path}: the file was cut short while it was being read")
                if len(terminator) and (is_wrong := (rows[:, width:] != terminator).any(axis=1)).any():
                    raise self._error(
                        first + int(is_wrong.argmax()), f"does not end in {layout.terminator!r}"
                    )
                yield first, rows[:, :width]

    def _error(self, record: int, cause: str) -> InputError:
        offset = self.layout.header_bytes + record * self.layout.record_bytes
        return InputError(f"{self.path}: record {record + 1:,} (at byte {offset:,}): {cause}")


def _count_records(file_bytes: int, layout: Layout) -> int:
    if file_bytes < layout.header_bytes:
        raise InputError(f"shorter than its header of {layout.header_bytes:,} bytes")
    records, rest = divmod(file_bytes - layout.header_bytes, layout.record_bytes)
    if rest == layout.record_bytes - len(layout.terminator):
        return records + 1
    if rest:
        raise InputError(
            f"record {records + 1:,} has {rest:,} of its {layout.record_bytes:,} bytes: "
            "the file is truncated, or has another layout"
        )
    return records


class CcrWriter:
    """Writes a file that needs no layout to be read: a CCR1 header, and no terminators."""

    def __init__(self, stream: IO[bytes], layout: Layout) -> None:
        self.layout = replace(layout, header_bytes=HEADER_BYTES, terminator="")
        self._stream = stream
        stream.write(format_header(self.layout))

    def write(self, batch: Batch) -> None:
        if batch.codes.shape[1] > self.layout.slots:
            raise ValueError(f"{batch.codes.shape[1]} codes do not fit in {self.layout.slots} slots")
        self._stream.write(encode(with_slots(batch, self.layout.slots), self.layout).reshape(-1).data)


def check_alike(files: Sequence[CcrFile]) -> None:
    """Refuse files that were not all binned by one recipe."""
    for file in files:
        if file.layout.recipe != files[0].layout.recipe:
            raise InputError(
                f"{file.path}: binned by recipe {file.layout.recipe}, "
                f"but {files[0].path} by recipe {files[0].layout.recipe}"
            )


def files_in(folder: Path) -> list[Path]:
    """A folder's files by name, without hidden files and spreadsheets' lock files."""
    return sorted(
        path for path in folder.iterdir() if path.is_file() and not path.name.startswith((".", "~$"))
    )
