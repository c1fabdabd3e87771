"""A shard and its place in the topics. Live scoring and every replay move it by these methods."""

from __future__ import annotations

import zlib
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from ccrwatch.model.scoring.shard import Scored, Shard, VerdictQueue
from confluent_kafka import Message

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.verdict import Finding
from ccrwatch.model.scoring.ledger import HORIZON
from ccrwatch.worker.kafka.feeds import Feeds, Promotion
from ccrwatch.worker.kafka.messages.cases import Case
from ccrwatch.worker.kafka.messages.journal import Entry, Kind
from ccrwatch.worker.kafka.messages.records import Parsed, parse_records
from ccrwatch.worker.kafka.messages.snapshots import Position, Snapshot
from ccrwatch.worker.kafka.reader import offset_of

# How far back a shard reads verdicts that its model has not seen. A marker may follow each.
CATCH_UP_OFFSETS = 2 * HORIZON


@dataclass
class Progress:
    partition: int
    shard: Shard
    position: Position

    @staticmethod
    def of(snapshot: Snapshot, partition: int, feeds: Feeds) -> Progress:
        model = feeds.promotion_at(snapshot.position.model_position).model
        return Progress(partition, snapshot.restore_shard(model), replace(snapshot.position))

    def parse(self, messages: list[Message]) -> Parsed:
        return parse_records(messages, self.shard.model.layout, self.shard.model.features)

    def score(self, parsed: Parsed, verdicts: VerdictQueue | None = None, explain: bool = False) -> Scored:
        scored = self.shard.step(parsed.batch, verdicts, explain)
        position = self.position
        position.digest = zlib.crc32(scored.scores.data, position.digest)
        last_sound = int(parsed.offsets[-1]) if parsed.messages else -1
        trailing = [offset for each in parsed.refused if (offset := offset_of(each.message)) > last_sound]
        position.dead_run = (0 if parsed.messages else position.dead_run) + len(trailing)
        position.next_offset = max(
            position.next_offset, last_sound + 1, *(each + 1 for each in trailing[-1:])
        )
        return scored

    def pass_case(self, case: Case) -> None:
        self.position.cases_offset = case.offset + 1
        if case.verdict and case.verdict.finding == Finding.CASE:
            self.position.last_case_ms = case.due_ms

    def promote(self, promotion: Promotion, feeds: Feeds) -> None:
        position = self.position
        unseen = range(
            max(promotion.cases_offset, position.cases_offset - CATCH_UP_OFFSETS), position.cases_offset
        )
        missed = (case.verdict for case in feeds.cases(unseen, promotion.model) if case.verdict)
        self.shard.promote(promotion.model, missed)
        position.cases_offset = max(position.cases_offset, promotion.cases_offset)
        position.model_position, position.dead_run = promotion.position, 0


class Replay:
    """Takes a shard through input that it has scored before, as the journal says it went."""

    def __init__(self, progress: Progress, entries: Iterable[Entry], feeds: Feeds) -> None:
        self.progress = progress
        self.step_changed = False
        self._feeds = feeds
        self._entries = iter(entries)
        self._entry = next(self._entries, None)
        self._cases: deque[Case] = deque()

    def run(self, span: range, on_scored: Callable[[Parsed, Scored], None] | None = None) -> None:
        """Score the span, with the entries that fall within it, then take the entries that are left."""
        input_topic, progress = self._feeds.topics.transactions, self.progress
        for _, messages in self._feeds.reader.read(input_topic, {progress.partition: span}):
            for run in self._between_entries(messages):
                parsed = progress.parse(run)
                scored = progress.score(parsed)
                if on_scored:
                    on_scored(parsed, scored)
        while self._entry:
            self._follow_entry(self._entry)
        progress.position.next_offset = max(progress.position.next_offset, span.stop)

    def _between_entries(self, messages: list[Message]) -> Iterator[list[Message]]:
        start = 0
        while self._entry and self._entry.offset <= offset_of(messages[-1]):
            stop = bisect_left(messages, self._entry.offset, start, key=offset_of)
            if stop > start:
                yield messages[start:stop]
            self._follow_entry(self._entry)
            start = stop
        yield messages[start:]

    def _follow_entry(self, entry: Entry) -> None:
        progress, position = self.progress, self.progress.position
        if entry.sequence != position.entries:
            raise InputError(f"journal entry {position.entries} is missing")
        if entry.kind in (Kind.VERDICT, Kind.BAD_VERDICT):
            case = self._case_at(entry.subject)
            if case.verdict and entry.kind == Kind.VERDICT:
                progress.shard.apply(case.verdict)
            progress.pass_case(case)
        elif entry.kind == Kind.MODEL:
            progress.promote(self._feeds.promotion_at(entry.subject), self._feeds)
            self._cases.clear()  # they were read for the old model
        elif entry.kind == Kind.PARTITIONS:
            progress.shard.resize(entry.subject)
        elif entry.kind == Kind.STEP:
            self.step_changed = True
        else:
            raise InputError(f"it lies before the gap that `recover` made at offset {entry.offset}")
        position.entries += 1
        self._entry = next(self._entries, None)

    def _case_at(self, offset: int) -> Case:
        if not self._cases:
            topic = self._feeds.topics.cases
            span = self._feeds.cluster.span(topic, 0)
            if offset in span:
                self._cases.extend(self._feeds.page(range(offset, span.stop), self.progress.shard.model)[0])
        if not self._cases or self._cases[0].offset != offset:
            raise InputError(f"{self._feeds.topics.cases} no longer holds offset {offset}")
        return self._cases.popleft()
