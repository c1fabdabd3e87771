"""The running history: raw events and verdicts in; records, dead letters and its changelog out."""

from __future__ import annotations

import json
import logging
import time
from collections import deque
from collections.abc import Callable

from confluent_kafka import Message

from ccrwatch.ingest.events.registry import RegistryUnavailableError
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.messages.records import Refused, masked_dead_letter
from ccrwatch.worker.kafka.messages.updates import PublishedUpdate
from ccrwatch.worker.kafka.reader import offset_of, offsets_of
from ccrwatch.worker.kafka.tail import Tail
from ccrwatch.worker.kafka.view import View
from ccrwatch.worker.kafka.writer import ANY_PARTITION
from ccrwatch.worker.runtime.stage import Bookmark, Outbox, Task
from ccrwatch.worker.stages.history.changelog import Step
from ccrwatch.worker.stages.history.hearing import packed_verdicts
from ccrwatch.worker.stages.history.merging import Merge
from ccrwatch.worker.stages.history.metrics import HistoryMetrics, HistoryTally
from ccrwatch.worker.stages.history.raw_feed import RawFeed
from ccrwatch.worker.stages.history.restore import RestoredHistory

_SLICE_S = 0.15  # of a backlog, between two commits
_LEAST_PAUSE_S = 0.05  # between two looks at current traffic, since each leaves an entry in the changelog
_MOST_EVENTS_A_COMMIT = 32_768
_MOST_HELD = 40_000  # events of one partition
_REGISTRY_RETRY_S = 2.0
_log = logging.getLogger("ccrwatch")


class HistoryTask(Task):
    def __init__(
        self,
        restored: RestoredHistory,
        cluster: Cluster,
        live: Callable[[], PublishedUpdate | None],
        metrics: HistoryMetrics,
    ) -> None:
        self.outbox, self.is_active = Outbox(), True
        self._maker, self._writer, self._raw_topic = restored.maker, restored.writer, restored.source.topic
        self._position, self._cluster, self._live, self._metrics = (
            self._writer.position,
            cluster,
            live,
            metrics,
        )
        self._feed: RawFeed | None = None
        self._cases: Tail | None = None
        self._first_cases_end: int | None = None
        self._merge, self._tally = Merge(), HistoryTally()
        self._unread: dict[int, list[Message]] = {}  # polled, while the schema registry is away
        self._refused: dict[int, deque[Refused]] = {}  # by partition, until the events before them are taken
        self._steps: list[Step] = []
        self._heard = b""
        self._next_look = 0.0
        self._is_saved = False  # the position that the restore gave

    def advance(self, view: View) -> None:
        live, now = self._live(), time.monotonic()
        if live and live.model_position > self._position.model_position and not self.must_restore:
            if live.update.model.recipe_json == self._maker.model.recipe_json:
                self._position.model_position = live.model_position
            else:
                self.must_restore = self._position.has_base  # which takes up the new recipe
        if self.must_restore or not self._position.has_base or now < self._next_look:
            return
        if self._first_cases_end is None:
            self._first_cases_end = self._cluster.span(self._cluster.topics.cases, 0).stop
        has_heard_all = self._hear_verdicts()
        # Verdicts that were there at the start may be due before the first event.
        has_work = self._position.cases_offset < self._first_cases_end or self._make_records(now + _SLICE_S)
        self.is_active = has_work or not has_heard_all or bool(self.outbox)
        if self.outbox and not has_work:
            self._next_look = now + _LEAST_PAUSE_S

    def prepare(self, view: View, is_leaving: bool) -> None:
        position, history = self._position, self._maker.history
        if self._heard:
            self._note_step(position.raw_offsets, b"", 0)
        if self._steps or not self._is_saved or (not position.has_base and not self.outbox):
            is_mark = self._writer.is_mark_due
            end = self._cluster.span(self._cluster.topics.history, 0).stop if is_mark else 0
            waiting = self._maker.pending.pack() if is_mark else None
            self.outbox.add(
                self._cluster.topics.history, 0, self._writer.entry(history, waiting, self._steps, end)
            )
            self._steps, self._is_saved = [], True

    def bookmark(self) -> Bookmark:
        """The changelog is the record. These offsets only let other tools see the lag."""
        position = self._position
        raw = tuple((self._raw_topic, *each) for each in enumerate(position.raw_offsets))
        return Bookmark(
            position.marks[0].offset if position.marks else 0, json.dumps({"entry": position.entries}), raw
        )

    def committed(self) -> None:
        self._metrics.committed(self._tally, self._maker, self._feed.lag if self._feed else 0)
        self._tally = HistoryTally()

    def close(self) -> None:
        if self._feed:
            self._feed.close()
        if self._cases:
            self._cases.close()
        self._metrics.forget()

    def _hear_verdicts(self) -> bool:
        position, cluster = self._position, self._cluster
        self._cases = self._cases or Tail(cluster.settings, cluster.topics.cases, position.cases_offset)
        if self._heard:  # no event has come since
            self._note_step(position.raw_offsets, b"", 0)
        if messages := self._cases.poll(4096):
            self._heard, self._is_saved = packed_verdicts(messages, self._maker), False
            self._maker.pending.add(self._heard)
        position.cases_offset = self._cases.next_offset
        return not messages

    def _make_records(self, deadline: float) -> bool:
        """Returns whether more is waiting."""
        position = self._position
        feed = self._feed = self._feed or RawFeed(
            self._cluster, self._raw_topic, position.topic_ids["events"], position.raw_offsets
        )
        while (
            time.monotonic() < deadline
            and self._tally.events < _MOST_EVENTS_A_COMMIT
            and not self.must_restore
        ):
            if taken := self._merge.take(feed.unread()):
                made = self._maker.make(taken[0])
                self.outbox.add_bulk(self._cluster.topics.transactions, *made.records)
                self._tally.events, self._tally.resent = (
                    self._tally.events + len(taken[1]),
                    self._tally.resent + made.resent,
                )
                self._pass_offsets(feed, taken[1].astype("<u2").tobytes(), made.verdicts)
                if not self._merge and not feed.unread():
                    return False
            elif not self._read(feed):
                break
        return bool(self._merge or feed.lag > len(position.raw_offsets)) and not self._unread

    def _read(self, feed: RawFeed) -> bool:
        """Whether any message came."""
        runs, self._unread = self._unread or feed.poll(), {}
        messages = [message for run in runs.values() for message in run]
        try:
            read = self._maker.read(messages) if messages else None
        except RegistryUnavailableError as error:
            if not self._metrics.awaits_registry:
                _log.warning(f"the history waits for the schema registry: {error}")
            self._metrics.awaits_registry, self._unread = True, runs
            self._next_look = time.monotonic() + _REGISTRY_RETRY_S
            return False
        if read:
            self._metrics.awaits_registry, first = False, 0
            self._tally.note_fields(read)
            for partition, run in runs.items():
                start, stop = read.places.searchsorted([first, first + len(run)])
                if stop > start:
                    self._merge.add(
                        partition, read.batch[start:stop], offsets_of(run)[read.places[start:stop] - first]
                    )
                first += len(run)
            for refused in read.refused:
                self._refused.setdefault(refused.message.partition() or 0, deque()).append(refused)
            self._position.dead_run = 0 if len(read.batch) else self._position.dead_run + len(read.refused)
            self.must_restore = self._position.is_paused = (
                self._position.dead_run >= self._cluster.settings.dead_letter_run
            )
        self._pass_offsets(feed, b"", 0)
        return bool(read)

    def _pass_offsets(self, feed: RawFeed, partitions: bytes, verdicts: int) -> None:
        """Move on to the first event that is still held, past any dead letters and markers."""
        reached = []
        for partition, next_offset in enumerate(feed.next_offsets):
            held = self._merge.first_offset(partition)
            reached.append(next_offset if held is None else held)
            feed.pause(
                partition, self._merge.held(partition) > _MOST_HELD // (2 if feed.is_paused(partition) else 1)
            )
            refused = self._refused.get(partition)
            while refused and offset_of(refused[0].message) < reached[-1]:
                self.outbox.add(
                    self._cluster.topics.dead_letters, ANY_PARTITION, [masked_dead_letter(refused.popleft())]
                )
                self._tally.dead_letters += 1
        if reached != self._position.raw_offsets or self.must_restore:
            self._note_step(reached, partitions, verdicts)

    def _note_step(self, stops: list[int], partitions: bytes, verdicts: int) -> None:
        position = self._position
        starts = position.raw_offsets + [0] * (len(stops) - len(position.raw_offsets))
        self._steps.append(Step(starts, stops, partitions, position.model_position, self._heard, verdicts))
        position.events += len(partitions) // 2
        position.raw_offsets, self._heard = stops, b""
