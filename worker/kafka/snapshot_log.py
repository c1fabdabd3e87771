"""One partition of a topic of snapshots."""

from __future__ import annotations

import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import cached_property
from typing import TypeVar

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.core.envelope import NewerFormatError
from ccrwatch.worker.kafka.messages.chunks import Whole, assemble
from ccrwatch.worker.kafka.reader import Reader

Parsed = TypeVar("Parsed")

_log = logging.getLogger("ccrwatch")


class SnapshotLog:
    def __init__(self, reader: Reader, topic: str, partition: int) -> None:
        self._reader, self._topic, self._partition = reader, topic, partition

    @cached_property
    def _span(self) -> range:
        # Up to the undecided end: another's open transaction may hide later, committed snapshots.
        return self._reader.cluster.span(self._topic, self._partition, undecided=True)

    def named(self, name: str, offset: int) -> Whole:
        """It lies at or after that offset."""
        with closing(self._wholes(offset)) as wholes:
            for whole in wholes:
                if whole.name == name:
                    return whole
        raise InputError("the snapshot is missing")

    def sound(
        self, parse: Callable[[Whole], Parsed], stage: str | None, newest_first: bool = True
    ) -> Iterator[Parsed]:
        """Every one with that `stage` header that parses, holding one at a time."""
        own = (whole for whole in self._wholes(0) if whole.headers.get("stage") == stage)
        positions = [whole.position for whole in own if whole.content is not None]
        for position in reversed(positions) if newest_first else positions:
            with closing(self._wholes(position)) as wholes:
                whole = next(wholes, None)
            try:
                if whole and whole.position == position:  # unless compaction has just taken it
                    yield parse(whole)
            except NewerFormatError:
                raise
            except InputError as error:
                _log.error(f"{self._topic}[{self._partition}] offset {position}: {error}")

    def is_empty(self) -> bool:
        with closing(self._wholes(0)) as wholes:
            return next(wholes, None) is None

    def _wholes(self, offset: int) -> Generator[Whole, None, None]:
        span = range(max(offset, self._span.start), self._span.stop)
        with closing(self._reader.messages(self._topic, self._partition, span)) as messages:
            yield from assemble(messages)
