"""A running input partition: its scorer, and what it has produced since the last commit."""

from __future__ import annotations

import logging
import time

from confluent_kafka import Message

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.context import DETAILS
from ccrwatch.worker.kafka.messages import shadow
from ccrwatch.worker.kafka.messages.chunks import Outgoing
from ccrwatch.worker.kafka.messages.columns import RECIPE
from ccrwatch.worker.kafka.messages.events import pack_events
from ccrwatch.worker.kafka.messages.flagged import flagged_copies
from ccrwatch.worker.kafka.messages.journal import Entry, Kind
from ccrwatch.worker.kafka.messages.records import Parsed, dead_letter
from ccrwatch.worker.kafka.messages.reports import PartitionReport
from ccrwatch.worker.kafka.messages.updates import PublishedUpdate
from ccrwatch.worker.kafka.reader import headers_of, offset_of
from ccrwatch.worker.kafka.view import View
from ccrwatch.worker.kafka.writer import ANY_PARTITION
from ccrwatch.worker.runtime.stage import Bookmark, Outbox, Task
from ccrwatch.worker.settings import Settings
from ccrwatch.worker.stages.scorer.following import Following
from ccrwatch.worker.stages.scorer.intake import Intake
from ccrwatch.worker.stages.scorer.metrics import ScorerMetrics, Tally
from ccrwatch.worker.stages.scorer.restore import Restored
from ccrwatch.worker.stages.scorer.scoring import Scoring
from ccrwatch.worker.stages.scorer.shadow import ShadowScoring
from ccrwatch.worker.stages.scorer.snapshots import (
    DAILY_SNAPSHOTS,
    RECENT_SNAPSHOTS,
    Checkpoint,
    SnapshotNote,
    snapshot_messages,
)

_ENTRIES_A_SNAPSHOT = 100  # a replay reads each update from its topic
_log = logging.getLogger("ccrwatch")


class ScorerTask(Task):
    def __init__(
        self, restored: Restored, view: View, settings: Settings, following: Following, metrics: ScorerMetrics
    ) -> None:
        self._scoring = scoring = restored.scoring
        self._position, self._partition = scoring.position, scoring.partition
        self._settings, self._topics = settings, settings.topics
        self._following, self._metrics = following, metrics
        self.outbox, self._tally = Outbox(), Tally()
        self._intake = Intake(scoring, following, view.partitions)
        self._shadow: ShadowScoring | None = None
        self._reported: tuple[int, bool, int | None] | None = None
        self._bookmarked: tuple[Checkpoint, Bookmark] | None = None
        self._snapshot, self._snapshot_entries = restored.snapshot, self._position.entries
        if restored.entry:
            self._write_entry(*restored.entry)
        if not restored.snapshot:
            self._take_snapshot(view, starts_segment=restored.entry is not None)
        if restored.latest.offset > self._position.update_offset:
            self._take_update(restored.latest)
        self._show_needs()

    def take(self, messages: list[Message], end: int) -> None:
        self._intake.add(messages, end)
        self._score_intake(is_urgent=False)

    def reach(self, offset: int) -> None:
        """Staying behind the markers would look like expired input."""
        self._intake.next_offset = max(self._intake.next_offset, offset)
        self._score_intake(is_urgent=False)

    def advance(self, view: View) -> None:
        if (latest := self._following.latest) and latest.offset > self._position.update_offset:
            self._take_update(latest)
        if self._shadow or self._following.shadow:
            self._take_shadow(self._following.shadow)
        if (
            self._intake.waiting_at_ms is not None
            and self._intake.waiting_at_ms <= self._following.horizon_ms
        ):
            self._score_intake(is_urgent=False)

    def prepare(self, view: View, is_leaving: bool) -> None:
        intake = self._intake
        if intake and intake.waiting_at_ms is None:
            self._score_intake(is_urgent=True)
        if (state := (self._position.next_offset, intake.is_behind, intake.waiting_at_ms)) != self._reported:
            self._report()
            self._reported = state
        assert self._snapshot
        is_old = time.time() - self._snapshot.taken_ms / 1000 >= self._settings.snapshot_seconds
        records, entries = self._unsaved
        is_long = records >= self._settings.snapshot_records or entries >= _ENTRIES_A_SNAPSHOT
        if is_long or ((records or entries) and (is_old or is_leaving)):
            self._take_snapshot(view)

    def bookmark(self) -> Bookmark:
        assert self._snapshot
        position, scoring = self._position, self._scoring
        checkpoint = Checkpoint(
            position.next_offset,
            position.topic_ids["transactions"],
            position.entries,
            position.digest,
            scoring.model.id,
            position.update_offset,
            self.must_restore,
            self._snapshot,
            scoring.model_position,
        )
        if not self._bookmarked or self._bookmarked[0] != checkpoint:
            self._bookmarked = checkpoint, Bookmark(checkpoint.next_offset, checkpoint.note())
        return self._bookmarked[1]

    def committed(self) -> None:
        assert self._snapshot
        self._metrics.committed(self._scoring, self._tally, self._snapshot, any(self._unsaved))
        self._tally = Tally()

    def close(self) -> None:
        self._metrics.forget(self._partition)

    def _take_update(self, published: PublishedUpdate) -> None:
        if self.must_restore:
            return
        if published.model_position != self._scoring.model_position:
            self._report()  # a report speaks of one model
            _log.info(f"partition {self._partition} now scores with model {published.update.model.id}")
        self._scoring.take(published)
        self._write_entry(Kind.UPDATE, published.offset)

    def _take_shadow(self, published: PublishedUpdate | None) -> None:
        if published and self._shadow and published.model_position == self._shadow.model_position:
            self._shadow.scorer.update = published.update
        else:
            self._shadow, self._reported = published and ShadowScoring(published, self._scoring), None

    def _score_intake(self, is_urgent: bool) -> None:
        intake, position, started = self._intake, self._position, time.monotonic()
        while not self.must_restore and (messages := intake.take(is_urgent)):
            parsed = self._scoring.parse(messages)
            if other_recipe := self._first_of_another_recipe(parsed):
                intake.put_back(messages[messages.offsets >= other_recipe[0]])
                parsed = parsed.before(other_recipe[0])
            if (last := self._end_of_a_long_dead_run(parsed)) is not None:
                parsed, self.must_restore = parsed.before(last + 1), True
            self._score(parsed)
            if other_recipe:
                self._take_update(other_recipe[1])
            self._metrics.batch_seconds.observe((now := time.monotonic()) - started)
            started = now
        if not intake and not self.must_restore:
            position.next_offset = max(position.next_offset, intake.next_offset)
        self._show_needs()

    def _first_of_another_recipe(self, parsed: Parsed) -> tuple[int, PublishedUpdate] | None:
        """The history takes up a new recipe a little later than the scorers, so each record picks its own."""
        for message, reason, _ in parsed.refused:
            headers = headers_of(message) if reason == "wrong_recipe" else {}
            if DETAILS in headers and (update := self._following.last_update_for(headers.get(RECIPE, ""))):
                return offset_of(message), update
        return None

    def _score(self, parsed: Parsed) -> None:
        scored, settings = self._scoring.score(parsed), self._settings
        update = self._scoring.scorer.update
        events = pack_events(parsed, scored, update, self._partition, settings.emit, settings.event_format)
        self.outbox.add_bulk(self._topics.alerts, *events)
        self.outbox.add(self._topics.flagged, 0, flagged_copies(*events, scored.alerts, update.model.layout))
        self.outbox.add(self._topics.dead_letters, ANY_PARTITION, list(map(dead_letter, parsed.refused)))
        self._tally.add(parsed, scored, update.model.policy)
        if self._shadow:
            self.outbox.add(self._topics.shadow, 0, self._shadow.score(parsed, scored))

    def _show_needs(self) -> None:
        self.is_active, self.is_full = self._intake.waiting_at_ms is not None, self._intake.is_full
        self.wants_input = not self.is_active and not self.must_restore

    def _report(self) -> None:
        self.outbox.add(self._topics.samples, 0, self._report_of(self._scoring))
        if self._shadow:
            messages = [each._replace(key=shadow.REPORT_KEY) for each in self._report_of(self._shadow)]
            self.outbox.add(self._topics.samples, 0, messages)

    def _report_of(self, scoring: Scoring | ShadowScoring) -> list[Outgoing]:
        report = scoring.scorer.report()
        if self._intake.waiting_at_ms is not None:  # or a gap in time would leave both sides waiting
            report = report._replace(clock_ms=self._intake.waiting_at_ms)
        place = self._partition, self._position.next_offset, self._intake.is_behind, scoring.model_position
        return PartitionReport(*place, report).messages()

    def _write_entry(self, kind: Kind, subject: int) -> None:
        entry = Entry(kind, self._position.next_offset, subject, self._position.entries)
        self.outbox.add(self._topics.journal, self._partition, [entry.message()])
        self._position.entries += 1

    def _take_snapshot(self, view: View, starts_segment: bool = False) -> None:
        """One that starts a segment is kept like a daily one, since an audit must begin there."""
        position, now_ms = self._position, int(time.time() * 1000)
        if starts_segment or now_ms - position.last_daily_ms >= DAY_MS:
            key = f"daily-{position.daily_snapshots % DAILY_SNAPSHOTS}"
            position.daily_snapshots += 1
            position.last_daily_ms = now_ms
        else:
            key = f"recent-{position.recent_snapshots % RECENT_SNAPSHOTS}"
            position.recent_snapshots += 1
        position.journal_offset = view.end("journal", self._partition)
        name, chunks = snapshot_messages(position, self._scoring.scorer.state(), key)
        self.outbox.add(self._topics.snapshots, self._partition, chunks)
        size_bytes = sum(len(chunk.value or b"") for chunk in chunks)
        earliest_offset = view.end("snapshots", self._partition)
        self._snapshot = SnapshotNote(name, earliest_offset, now_ms, size_bytes, position.next_offset)
        self._snapshot_entries = position.entries

    @property
    def _unsaved(self) -> tuple[int, int]:
        """The records and journal entries that a restore would replay."""
        assert self._snapshot
        position = self._position
        return position.next_offset - self._snapshot.next_offset, position.entries - self._snapshot_entries

    def _end_of_a_long_dead_run(self, parsed: Parsed) -> int | None:
        run, sound_before = self._position.dead_run, 0
        for each in parsed.refused:
            offset = offset_of(each.message)
            sound = int(parsed.offsets.searchsorted(offset))
            run, sound_before = (run + 1 if sound == sound_before else 1), sound
            if run >= self._settings.dead_letter_run:
                return offset
        return None
