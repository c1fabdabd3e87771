"""A scorer and its place in the topics. Live scoring and every replay move it by these methods."""

from __future__ import annotations

import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from confluent_kafka import Message

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.model.scoring.scorer import Scored, Scorer
from ccrwatch.worker.kafka.messages.columns import Messages
from ccrwatch.worker.kafka.messages.journal import Entry, Kind
from ccrwatch.worker.kafka.messages.records import Parsed, parse_for
from ccrwatch.worker.kafka.messages.updates import PublishedUpdate
from ccrwatch.worker.kafka.reader import offset_of
from ccrwatch.worker.kafka.update_log import UpdateLog
from ccrwatch.worker.stages.scorer.snapshots import Position, Snapshot


@dataclass
class Scoring:
    partition: int
    scorer: Scorer
    position: Position
    model_position: int

    @staticmethod
    def of(snapshot: Snapshot, partition: int, published: PublishedUpdate) -> Scoring:
        position = replace(snapshot.position, update_offset=published.offset)
        scorer = snapshot.restore_scorer(published.update, partition)
        return Scoring(partition, scorer, position, published.model_position)

    @property
    def model(self) -> Model:
        return self.scorer.update.model

    @property
    def backlog_records(self) -> float:
        return self.scorer.update.backlog_records(self.partition)

    def parse(self, messages: Messages) -> Parsed:
        return parse_for(self.model, messages)

    def score(self, parsed: Parsed) -> Scored:
        scored, position = self.scorer.step(parsed.batch), self.position
        position.digest = zlib.crc32(scored.scores.data, position.digest)
        last_sound = int(parsed.offsets[-1]) if parsed.messages else -1
        trailing = [offset for each in parsed.refused if (offset := offset_of(each.message)) > last_sound]
        position.dead_run = (0 if parsed.messages else position.dead_run) + len(trailing)
        position.next_offset = max(position.next_offset, max([last_sound, *trailing[-1:]]) + 1)
        return scored

    def take(self, published: PublishedUpdate) -> None:
        if published.model_position != self.model_position:
            self.position.dead_run = 0
        self.scorer.update, self.model_position = published.update, published.model_position
        self.position.update_offset = published.offset


class JournalReplay:
    """Takes a scorer from a snapshot through input that it has scored before, as the journal says it went."""

    def __init__(
        self, snapshot: Snapshot, partition: int, entries: Iterable[Entry], updates: UpdateLog
    ) -> None:
        self.scoring = Scoring.of(snapshot, partition, updates.at(snapshot.position.update_offset))
        self.step_changed = False
        self._updates = updates
        self._entries = iter(entries)
        self._entry = next(self._entries, None)

    def run(self, span: range, on_scored: Callable[[Parsed, Scored], None] | None = None) -> None:
        """Score the span, with the entries that fall within it, then take the entries that are left."""
        feeds, scoring = self._updates.feeds, self.scoring
        for _, messages in feeds.reader.read(feeds.topics.transactions, {scoring.partition: span}):
            for run in self._between_entries(messages):
                parsed = scoring.parse(Messages.of(run))
                scored = scoring.score(parsed)
                scoring.scorer.report()  # the learner has had it
                if on_scored:
                    on_scored(parsed, scored)
        self._follow_entries(until=None)
        scoring.position.next_offset = max(scoring.position.next_offset, span.stop)

    def _between_entries(self, messages: list[Message]) -> Iterator[list[Message]]:
        start = 0
        while start < len(messages):
            self._follow_entries(until=offset_of(messages[start]))
            stop = bisect_left(messages, self._entry.offset, start, key=offset_of) if self._entry else None
            yield messages[start:stop]
            start = stop or len(messages)

    def _follow_entries(self, until: int | None) -> None:
        """Of updates with no record between them, only the last is read."""
        position, update_offset = self.scoring.position, None
        while (entry := self._entry) and (until is None or entry.offset <= until):
            if entry.sequence != position.entries:
                raise InputError(f"journal entry {position.entries} is missing")
            if entry.kind == Kind.UPDATE:
                update_offset = entry.subject
            elif entry.kind == Kind.STEP:
                self.step_changed = True
            else:
                raise InputError(f"it lies before the gap that `recover` made at offset {entry.offset}")
            position.entries += 1
            self._entry = next(self._entries, None)
        if update_offset is not None:
            self.scoring.take(self._updates.at(update_offset))
