"""A running partition: its shard, and what it has produced since the last commit."""

from __future__ import annotations

import logging
import time
from collections import deque
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
from confluent_kafka import Message

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.verdict import Finding, Verdict
from ccrwatch.model.core.arithmetic import sigmoid
from ccrwatch.worker.kafka.feeds import Feeds, Promotion
from ccrwatch.worker.kafka.messages.cases import Case
from ccrwatch.worker.kafka.messages.chunks import Outgoing
from ccrwatch.worker.kafka.messages.events import pack_events
from ccrwatch.worker.kafka.messages.journal import Entry, Kind
from ccrwatch.worker.kafka.messages.records import Parsed, dead_letter
from ccrwatch.worker.kafka.messages.snapshots import (
    DAILY_SNAPSHOTS,
    RECENT_SNAPSHOTS,
    Checkpoint,
    SnapshotNote,
    snapshot_messages,
)
from ccrwatch.worker.kafka.reader import offset_of
from ccrwatch.worker.monitoring.tally import Tally
from ccrwatch.worker.runtime.watcher import View
from ccrwatch.worker.settings import Settings
from ccrwatch.worker.stages.scorer.progress import Progress

_RECORDS_A_VERDICT = 200  # what one costs to replay, roughly
_log = logging.getLogger("ccrwatch")


@dataclass
class Outbox:
    """Kept until a transaction commits it. If one aborts, the next sends the same again."""

    event_keys: list[bytes] = field(default_factory=list)
    events: list[bytes] = field(default_factory=list)
    dead_letters: list[Outgoing] = field(default_factory=list)
    journal: list[Outgoing] = field(default_factory=list)
    snapshots: list[Outgoing] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)


class Task:
    def __init__(self, progress: Progress, settings: Settings, committed: Checkpoint | None) -> None:
        self.progress = progress
        self.partition, self.shard, self.position = progress.partition, progress.shard, progress.position
        self.committed = committed
        self.outbox = Outbox()
        self.is_choked = False  # by dead letters: it takes no more input, and is restored after its commit
        self._settings = settings
        self._snapshot = committed.snapshot if committed else None
        self._snapshot_entries = self.position.entries
        self._waiting: deque[Case] = deque()
        self._cases_read_to = self.position.cases_offset

    def take(self, messages: list[Message], feeds: Feeds, view: View) -> None:
        """Score the messages, with the verdicts that fall due among them."""
        if self.is_choked:
            return
        messages = _new_ones(messages, self.position.next_offset)
        parsed = self.progress.parse(messages)
        if (last := self._end_of_a_long_dead_run(parsed)) is not None:
            parsed = self.progress.parse([message for message in messages if offset_of(message) <= last])
            self.is_choked = True
        verdicts = _Verdicts(self, parsed, feeds, view.end("cases"))
        scored = self.progress.score(parsed, verdicts, explain=True)
        emit, event_format = self._settings.emit, self._settings.event_format
        keys, events = pack_events(parsed, scored, self.shard, self.partition, emit, event_format)
        self.outbox.event_keys += keys
        self.outbox.events += events
        self.outbox.dead_letters += map(dead_letter, parsed.refused)
        self.outbox.tally.add(parsed, scored)

    def reach(self, offset: int) -> None:
        """Nothing but markers lies before this offset. Staying behind them would look like expired input."""
        if not self.is_choked:
            self.position.next_offset = max(self.position.next_offset, offset)

    def follow(self, promotion: Promotion | None, feeds: Feeds, view: View) -> None:
        """Take up a newer model, added partitions, and verdicts that need no further record."""
        if promotion and promotion.position > self.position.model_position:
            self.progress.promote(promotion, feeds)
            self._waiting.clear()
            self._cases_read_to = self.position.cases_offset
            self.write_entry(Kind.MODEL, promotion.position)
            self.take_snapshot(view)
            _log.info(f"partition {self.partition} now scores with model {promotion.model.id}")
        if view.partitions > self.shard.traffic.partitions:
            self.shard.resize(view.partitions)
            self.write_entry(Kind.PARTITIONS, view.partitions)
        if not self._waiting and self._cases_read_to < view.end("cases"):
            self.take([], feeds, view)

    def write_entry(self, kind: Kind, subject: int, offset: int | None = None) -> None:
        offset = self.position.next_offset if offset is None else offset
        self.outbox.journal.append(Entry(kind, offset, subject, self.position.entries).message())
        self.position.entries += 1

    @property
    def unsaved_records(self) -> int:
        """The work of replaying from the last snapshot, in records."""
        assert self._snapshot
        entries = self.position.entries - self._snapshot_entries
        return self.position.next_offset - self._snapshot.next_offset + entries * _RECORDS_A_VERDICT

    @property
    def wants_snapshot(self) -> bool:
        assert self._snapshot
        is_old = time.time() - self._snapshot.taken_ms / 1000 >= self._settings.snapshot_seconds
        limit = 1 if is_old else self._settings.snapshot_records
        return self.unsaved_records >= limit and not self.outbox.snapshots

    def take_snapshot(self, view: View, starts_segment: bool = False) -> None:
        """One that starts a segment is kept like a daily one, since an audit must begin there."""
        position, state, now_ms = self.position, self.shard.state(), int(time.time() * 1000)
        if starts_segment or now_ms - position.last_daily_ms >= DAY_MS:
            key = f"daily-{position.daily_snapshots % DAILY_SNAPSHOTS}"
            position.daily_snapshots += 1
            position.last_daily_ms = now_ms
        else:
            key = f"recent-{position.recent_snapshots % RECENT_SNAPSHOTS}"
            position.recent_snapshots += 1
        position.journal_offset = view.end("journal", self.partition)
        name, chunks = snapshot_messages(position, state, key)
        self.outbox.snapshots += chunks
        size_bytes = sum(len(chunk.value or b"") for chunk in chunks)
        earliest_offset = view.end("snapshots", self.partition)
        self._snapshot = SnapshotNote(name, earliest_offset, now_ms, size_bytes, position.next_offset)
        self._snapshot_entries = position.entries

    def checkpoint(self) -> Checkpoint:
        assert self._snapshot
        position = self.position
        return Checkpoint(
            position.next_offset,
            position.topic_ids["transactions"],
            position.entries,
            position.digest,
            self.shard.model.id,
            position.cases_offset,
            self.is_choked,
            self._snapshot,
        )

    @property
    def waiting_verdicts(self) -> int:
        return len(self._waiting)

    def next_case(self, feeds: Feeds, cases_end: int) -> Case | None:
        while not self._waiting and self._cases_read_to < cases_end:
            page, self._cases_read_to = feeds.page(range(self._cases_read_to, cases_end), self.shard.model)
            self._waiting.extend(page)
        return self._waiting[0] if self._waiting else None

    def pop_case(self, input_offset: int) -> Verdict | None:
        case = self._waiting.popleft()
        self.progress.pass_case(case)
        self.write_entry(Kind.VERDICT if case.verdict else Kind.BAD_VERDICT, case.offset, input_offset)
        self.outbox.tally.verdicts[case.verdict.finding if case.verdict else "skipped"] += 1
        if self.partition == 0:  # every shard gets every verdict, and one report of it is enough
            self._report(case)
        return case.verdict

    def _report(self, case: Case) -> None:
        if case.verdict is None:
            _log.error(f"skipping {self._settings.topics.cases} offset {case.offset}: {case.fault}")
        elif case.verdict.finding == Finding.CASE and case.verdict.codes is not None:
            logit = self.shard.learner.score(case.verdict.codes[None])[0]
            self.outbox.tally.case_scores.append(sigmoid(logit))

    def _end_of_a_long_dead_run(self, parsed: Parsed) -> int | None:
        run, sound_before = self.position.dead_run, 0
        for each in parsed.refused:
            offset = offset_of(each.message)
            sound = int(parsed.offsets.searchsorted(offset))
            run, sound_before = (run + 1 if sound == sound_before else 1), sound
            if run >= self._settings.dead_letter_run:
                return offset
        return None


def _new_ones(messages: list[Message], next_offset: int) -> list[Message]:
    """The client may go back a little when a rebalance pauses and resumes a partition."""
    if not messages or next_offset <= offset_of(messages[0]) == offset_of(messages[-1]) - len(messages) + 1:
        return messages
    offsets = np.fromiter(map(Message.offset, messages), np.int64, len(messages))
    reached = np.maximum.accumulate(np.append(next_offset - 1, offsets[:-1]))
    return list(compress(messages, (offsets > reached).tolist()))


@dataclass
class _Verdicts:
    """The task's waiting verdicts, as the shard sees them during one batch."""

    task: Task
    parsed: Parsed
    feeds: Feeds
    cases_end: int

    def next_due_ms(self) -> int | None:
        case = self.task.next_case(self.feeds, self.cases_end)
        return None if case is None else case.due_ms

    def pop(self, row: int) -> Verdict | None:
        offset = int(self.parsed.offsets[row - 1]) + 1 if row else self.task.position.next_offset
        return self.task.pop_case(offset)
