"""History: .ccr files or a table's records, cut to a range and joined with the records of case files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np

from ccrwatch.ingest.batch import Batch, id_keys
from ccrwatch.ingest.bounds import Bound, Range
from ccrwatch.ingest.ccr.files import CcrFile, check_alike, files_in
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.ccr.records import with_slots
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Ints
from ccrwatch.ingest.labels import Labels

_PROBES = 512  # records sampled to estimate how many lie between two times
_COUNTED_BYTES = 64 << 20  # up to this size they are counted


class Stored(Protocol):
    """Records that can be read again from any place: a `CcrFile`, or `TableRecords`."""

    path: Path
    layout: Layout
    records: int

    def batches(
        self, features: int | None = None, start: int = 0, stop: int | None = None
    ) -> Iterator[Batch]: ...


class Source:
    """Files are read in the order given, and a folder's files in the order of their first records.

    `start` and `stop` are text as typed for --from and --to, milliseconds, or a Fraction of the records.
    """

    def __init__(
        self,
        paths: Iterable[Path | str | Stored],
        layout: Layout | None = None,
        labels: Labels | None = None,
        start: Bound | str | None = None,
        stop: Bound | str | None = None,
    ) -> None:
        self.labels = labels or Labels()
        self.range, self._given_layout = Range.of(start, stop), layout
        found = [file for path in paths for file in self._open(path, layout)]
        self.files = list({file.path.resolve(): file for file in found}.values())
        if not self.files:
            raise InputError("no .ccr file was given")
        check_alike([*self.files, *(CcrFile(path, layout) for path in self.labels.case_files)])  # type: ignore[list-item]
        self.layout = min((file.layout for file in self.files), key=lambda layout: layout.slots)
        self.slots = self.layout.slots  # that every file has
        self._stored = sum(file.records for file in self.files)
        self._first, self._stop = self.range.positions(self._stored)
        times_ms = getattr(self.files[0], "times_ms", None)  # a table's records know theirs, and are in order
        self._is_cut_exactly = not self.range.is_timed or (times_ms is not None and len(self.files) == 1)
        if self._is_cut_exactly and times_ms is not None:
            self._first, self._stop = self.range.positions_among(times_ms)

    @cached_property
    def records(self) -> int:
        """Exact, except between times in large files, where it is an estimate."""
        count = self._stop - self._first
        if not self._is_cut_exactly and count * self.layout.record_bytes <= _COUNTED_BYTES:
            batches = self._stored_batches(0, self._first, self._stop)
            count = sum(int(self.range.holds(batch.times_ms).sum()) for batch in batches)
        elif not self._is_cut_exactly:
            probes = np.linspace(self._first, self._stop - 1, _PROBES, dtype=int).tolist()
            times_ms = np.array([next(self._stored_batches(0, at, at + 1)).times_ms[0] for at in probes])
            count = round(count * max(self.range.holds(times_ms).mean(), 1 / _PROBES))
        return count + (len(self._joined[0]) if self._joined else 0)

    def batches(self, features: int | None = None) -> Iterator[Batch]:
        """A new pass over the range, with the first `features` codes of each record. No batch is empty."""
        features = self.slots if features is None else features
        for batch in self._with_cases(features):
            if self.range.is_timed and not (is_inside := self.range.holds(batch.times_ms)).all():
                batch = batch[is_inside]
            if len(batch):
                yield batch

    def between(self, start: Bound | None, stop: Bound | None) -> Source:
        """Another range of the same records."""
        return Source(self.files, self._given_layout, self.labels, start, stop)

    def _open(self, path: Path | str | Stored, layout: Layout | None) -> Sequence[Stored]:
        if not isinstance(path, Path | str):
            return [path]
        if not (path := Path(path)).is_dir():
            return [CcrFile(path, layout)]
        stored = [file for file in files_in(path) if file.suffix.lower() == ".ccr"]
        if not stored:
            raise InputError(f"{path}: no .ccr file is in it")
        case_files = {file.resolve() for file in self.labels.case_files}  # these join by time instead
        ordinary = [file for file in stored if file.resolve() not in case_files] or stored
        files = [CcrFile(file, layout) for file in ordinary]
        return sorted(files, key=lambda file: [int(batch.times_ms[0]) for batch in file.batches(0, 0, 1)])

    def _stored_batches(self, features: int, first: int, stop: int) -> Iterator[Batch]:
        for file in self.files:
            if first < file.records and stop > 0:
                yield from file.batches(features, max(first, 0), stop)
            first, stop = first - file.records, stop - file.records

    def _with_cases(self, features: int) -> Iterator[Batch]:
        batches = self._stored_batches(features, self._first, self._stop)
        if self._joined is None:
            yield from batches
            return
        cases, positions = with_slots(self._joined[0], features), self._joined[1]
        position, done = self._first, 0
        for batch in batches:
            due = int(np.searchsorted(positions, position + len(batch)))
            order = np.insert(
                np.arange(len(batch)), positions[done:due] - position, len(batch) + np.arange(due - done)
            )
            yield Batch.join([batch, cases[done:due]])[order] if due > done else batch
            position, done = position + len(batch), due
        yield cases[done:]

    @cached_property
    def _joined(self) -> tuple[Batch, Ints] | None:
        """The case records in range that the files lack, and how many stored records go before each."""
        cases = self.labels.case_records
        if cases is None:
            return None
        keys = id_keys(cases.ids)
        is_missing = np.ones(len(cases), np.bool_)
        earlier = np.zeros(len(cases) + 1, np.int64)
        known = np.sort(keys)
        for batch in self._stored_batches(0, 0, self._stored):
            stored_keys = id_keys(batch.ids)
            held = stored_keys[known.take(np.searchsorted(known, stored_keys), mode="clip") == stored_keys]
            if len(held):
                is_missing &= ~np.isin(keys, held)
            np.add.at(earlier, np.searchsorted(cases.times_ms, batch.times_ms), 1)
        positions = np.cumsum(earlier[:-1])
        neighbours = np.minimum(positions, self._stored - 1)  # a case is in range when its next record is
        is_inside = ((self._first <= neighbours) & (neighbours < self._stop)) | (self._stored == 0)
        kept = is_missing & is_inside & self.range.holds(cases.times_ms)
        return cases[kept], positions[kept]
