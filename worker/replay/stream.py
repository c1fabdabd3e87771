"""What a backtest reads: records in one order, each with its partition."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.ccr.records import with_slots
from ccrwatch.ingest.jit import Flags, Ints
from ccrwatch.ingest.partitioner import partitions_of, record_keys
from ccrwatch.ingest.source import Source
from ccrwatch.model.scoring.fitted import Model


class Chunk(NamedTuple):
    batch: Batch
    partitions: Ints

    def where(self, rows: slice | Flags | Ints) -> Chunk:
        return Chunk(self.batch[rows], self.partitions[rows])

    @staticmethod
    def join(chunks: Sequence[Chunk]) -> Chunk:
        if len(chunks) == 1:
            return chunks[0]
        batches, partitions = zip(*chunks, strict=True)
        return Chunk(join_widened(batches), np.concatenate(partitions))


def join_widened(batches: Sequence[Batch]) -> Batch:
    """Narrower batches are filled up with empty slots."""
    slots = max(batch.codes.shape[1] for batch in batches)
    return Batch.join([with_slots(batch, slots) for batch in batches])


class Stream(Protocol):
    name: str
    partitions: int

    @property
    def share_read(self) -> float: ...

    def chunks(self, features: int) -> Iterator[Chunk]:
        """The same records in the same order on every run. Only the cuts may differ."""

    def earlier(self, features: int, since_ms: int) -> Iterator[Chunk]:
        """The records from this time up to the start of the range."""

    def notes(self) -> list[str]:
        """What the reader of the results should know, once all is read."""


class FileStream:
    def __init__(self, source: Source, partitions: int, model: Model) -> None:
        """Records are spread as they are live, by the first entity of `model` if it has one."""
        first, others = source.files[0].path, len(source.files) - 1
        self.name = f"{first} and {others:,} more" if others else str(first)
        self.partitions = partitions
        self.share_read = 0.0
        self._source, self._model = source, model

    def chunks(self, features: int) -> Iterator[Chunk]:
        for batch in self._source.batches(features):
            self.share_read += len(batch) / max(self._source.records, 1)
            yield self._spread(batch)

    def earlier(self, features: int, since_ms: int) -> Iterator[Chunk]:
        if before := self._source.range.before(since_ms):
            yield from map(self._spread, self._source.between(before.start, before.stop).batches(features))

    def notes(self) -> list[str]:
        return []

    def _spread(self, batch: Batch) -> Chunk:
        if self.partitions == 1:
            return Chunk(batch, np.zeros(len(batch), np.int64))
        keys = record_keys(batch.ids, self._model.entities_in(batch))
        return Chunk(batch, partitions_of(keys, self.partitions))


def at_least(records: int, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Join chunks until they are this long. None is empty."""
    held: list[Chunk] = []
    count = 0
    for chunk in chunks:
        if len(chunk.batch):
            held.append(chunk)
            count += len(chunk.batch)
        if count >= records:
            joined, held, count = Chunk.join(held), [], 0
            yield joined
    if held:
        yield Chunk.join(held)
