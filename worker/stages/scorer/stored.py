"""What Kafka holds of one partition's shard: its committed offset, its snapshots and its journal."""

from __future__ import annotations

import logging
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import cached_property

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.core.envelope import NewerFormatError
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.messages.chunks import Whole, assemble
from ccrwatch.worker.kafka.messages.journal import REQUEST, Entry, parse_entries
from ccrwatch.worker.kafka.messages.snapshots import Checkpoint, Snapshot, parse_snapshot
from ccrwatch.worker.runtime.watcher import View

_JOURNAL_TAIL = 64
_log = logging.getLogger("ccrwatch")


class Stored:
    def __init__(self, partition: int, feeds: Feeds) -> None:
        self.partition, self.feeds = partition, feeds
        self.cluster, self.topics = feeds.cluster, feeds.topics
        # The offset comes first: whatever was committed with it then lies within the ends read later.
        committed = feeds.reader.committed([partition])[partition]
        self.offset: int | None = committed.offset if committed.offset >= 0 else None
        self.checkpoint = Checkpoint.on(committed)
        self.view = View.of(self.cluster)
        self.input = self.cluster.span(self.topics.transactions, partition, undecided=True)

    @cached_property
    def _snapshot_span(self) -> range:
        # Up to the undecided end: another's open transaction may hide later, committed snapshots.
        return self.cluster.span(self.topics.snapshots, self.partition, undecided=True)

    @cached_property
    def _journal_span(self) -> range:
        return self.cluster.span(self.topics.journal, self.partition, undecided=True)

    def latest_snapshot(self) -> Snapshot:
        """The one that the committed offset names."""
        assert self.checkpoint
        note = self.checkpoint.snapshot
        with closing(self._wholes(note.offset)) as wholes:
            for whole in wholes:
                if whole.name == note.name:
                    return parse_snapshot(whole)
        raise InputError("the snapshot is missing")

    def snapshots(self, newest_first: bool = True) -> Iterator[Snapshot]:
        """Every sound one, holding one at a time."""
        positions = [whole.position for whole in self._wholes(0) if whole.content is not None]
        for position in reversed(positions) if newest_first else positions:
            with closing(self._wholes(position)) as wholes:
                whole = next(wholes, None)
            try:
                if whole and whole.position == position:  # unless compaction has just taken it
                    yield parse_snapshot(whole)
            except NewerFormatError:
                raise
            except InputError as error:
                _log.error(f"{self.topics.snapshots}[{self.partition}] offset {position}: {error}")

    def has_history(self) -> bool:
        """Whether any worker has ever committed for this partition."""
        with closing(self._wholes(0)) as wholes:
            return next(wholes, None) is not None or any(e.sequence != REQUEST for e in self.journal_tail)

    def entries_after(self, snapshot: Snapshot, until: int | None = None) -> Iterator[Entry]:
        """The shard's own entries from the snapshot on, up to a sequence number."""
        first = snapshot.position.entries
        if until is not None and until <= first:
            return iter(())
        entries = self.journal(snapshot.position.journal_offset)
        return (
            each for each in entries if first <= each.sequence and (until is None or each.sequence < until)
        )

    def journal(self, offset: int = 0) -> Iterator[Entry]:
        span = range(max(offset, self._journal_span.start), self._journal_span.stop)
        return parse_entries(self.feeds.reader.messages(self.topics.journal, self.partition, span))

    @cached_property
    def journal_tail(self) -> list[Entry]:
        """The last entries, back to at least one of the shard's own if there is one."""
        length = _JOURNAL_TAIL
        while True:
            tail = list(self.journal(self._journal_span.stop - length))
            if length >= len(self._journal_span) or any(entry.sequence != REQUEST for entry in tail):
                return tail
            length *= 8

    @property
    def state_hash(self) -> int:
        """Changes once the shard has moved on, so that a request made for one stop never answers another."""
        own = [entry.sequence for entry in self.journal_tail if entry.sequence != REQUEST]
        return zlib.crc32(repr((self.offset, own[-1:], self.view.topic_ids["transactions"])).encode())

    def _wholes(self, offset: int) -> Generator[Whole, None, None]:
        span = range(max(offset, self._snapshot_span.start), self._snapshot_span.stop)
        with closing(self.feeds.reader.messages(self.topics.snapshots, self.partition, span)) as messages:
            yield from assemble(messages)
