"""What Kafka holds of one partition's scorer: its committed offset, its snapshots and its journal."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from functools import cached_property

from confluent_kafka import TopicPartition

from ccrwatch.worker.kafka.messages.journal import REQUEST, Entry, parse_entries
from ccrwatch.worker.kafka.snapshot_log import SnapshotLog
from ccrwatch.worker.kafka.update_log import UpdateLog
from ccrwatch.worker.kafka.view import View
from ccrwatch.worker.stages.scorer.snapshots import (
    RESTS_ON,
    STAGE,
    Checkpoint,
    Snapshot,
    SnapshotNote,
    parse_snapshot,
)

_JOURNAL_TAIL = 64


class Stored:
    def __init__(
        self, partition: int, updates: UpdateLog, seen: tuple[TopicPartition, View] | None = None
    ) -> None:
        """`seen` is its committed offset and a later view, if the caller has them."""
        self.partition, self.updates, self.feeds = partition, updates, updates.feeds
        self.cluster, self.topics = self.feeds.cluster, self.feeds.topics
        # The offset comes first: whatever was committed with it then lies within the ends read later.
        committed, self.view = seen or (
            self.feeds.reader.committed([partition])[partition],
            View.of(self.cluster, RESTS_ON),
        )
        self.offset: int | None = committed.offset if committed.offset >= 0 else None
        self.checkpoint = Checkpoint.on(committed)
        self.topic_ids = {role: self.view.topic_ids[role] for role in RESTS_ON}
        self.input = self.cluster.span(self.topics.transactions, partition, undecided=True)
        self._snapshots = SnapshotLog(self.feeds.reader, self.topics.snapshots, partition)

    @cached_property
    def _journal_span(self) -> range:
        return self.cluster.span(self.topics.journal, self.partition, undecided=True)

    def snapshot_named(self, note: SnapshotNote) -> Snapshot:
        return parse_snapshot(self._snapshots.named(note.name, note.offset))

    def snapshots(self, newest_first: bool = True) -> Iterator[Snapshot]:
        return self._snapshots.sound(parse_snapshot, STAGE, newest_first)

    def has_history(self) -> bool:
        """Whether any worker has ever committed for this partition."""
        return not self._snapshots.is_empty() or any(each.sequence != REQUEST for each in self.journal_tail)

    def entries_after(self, snapshot: Snapshot, until: int | None = None) -> Iterator[Entry]:
        """The scorer's own entries from the snapshot on, up to a sequence number."""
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
        """The last entries, back to at least one of the scorer's own if there is one."""
        length = _JOURNAL_TAIL
        while True:
            tail = list(self.journal(self._journal_span.stop - length))
            if length >= len(self._journal_span) or any(entry.sequence != REQUEST for entry in tail):
                return tail
            length *= 8

    @property
    def state_hash(self) -> int:
        """Changes once the scorer has moved on, so that a request made for one stop never answers another."""
        own = [entry.sequence for entry in self.journal_tail if entry.sequence != REQUEST]
        return zlib.crc32(repr((self.offset, own[-1:], self.view.topic_ids["transactions"])).encode())
