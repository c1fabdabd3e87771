"""From what Kafka holds to a task that goes on exactly where the last commit ended, or a reason why not."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import closing

from ccrwatch.model.scoring.shard import STEP_VERSION, NonFiniteError, Shard

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.core.envelope import NewerFormatError
from ccrwatch.worker.kafka.feeds import Promotion
from ccrwatch.worker.kafka.messages.journal import Kind
from ccrwatch.worker.kafka.messages.records import parse_records
from ccrwatch.worker.kafka.messages.snapshots import Checkpoint, Position, Snapshot
from ccrwatch.worker.runtime.stop import Cause, StopError
from ccrwatch.worker.stages.scorer.progress import CATCH_UP_OFFSETS, Progress, Replay
from ccrwatch.worker.stages.scorer.stored import Stored
from ccrwatch.worker.stages.scorer.task import Task

_log = logging.getLogger("ccrwatch")


def restore(stored: Stored) -> Task:
    """Writes nothing: whatever the task must publish waits in its outbox."""
    for role in ("snapshots", "journal"):
        if stored.partition >= stored.view.shapes[role].partitions:
            what = f"{getattr(stored.topics, role)} has fewer partitions than the input"
            raise StopError(Cause.TOO_FEW_PARTITIONS, what, "Run `ccrwatch init{flags}`")
    try:
        task = resume(stored) if stored.offset is not None else _start(stored)
    except NewerFormatError as error:
        raise StopError(Cause.NEWER_FORMAT, str(error), "Deploy the release that wrote it") from error
    is_choked = stored.checkpoint and stored.checkpoint.is_choked
    if is_choked and _latest_promotion(stored).position <= task.position.model_position:
        what = (
            f"its last {task.position.dead_run:,} messages were all dead letters; `ccrwatch dead-letters` "
            "says why. Promoting a model that fits them resumes it"
        )
        raise StopError(Cause.DEAD_LETTERS, what)
    return task


def new_progress(stored: Stored, offset: int) -> Progress:
    promotion = _latest_promotion(stored)
    cases_offset = _first_verdict_to_read(stored, promotion, offset)
    position = Position(stored.view.topic_ids, offset, cases_offset, promotion.position)
    return Progress(stored.partition, Shard.start(promotion.model, stored.view.partitions), position)


def _start(stored: Stored) -> Task:
    if stored.has_history():
        raise StopError(Cause.NO_OFFSET, "it has been scored before, but the group's offset for it is gone")
    requested = [entry.offset for entry in stored.journal_tail if entry.kind == Kind.START]
    offset = requested[-1] if requested else stored.input.start
    _check_input_holds(stored, offset)
    task = Task(new_progress(stored, offset), stored.cluster.settings, None)
    task.write_entry(Kind.MODEL, task.position.model_position)
    task.take_snapshot(stored.view, starts_segment=True)
    return task


def resume(stored: Stored) -> Task:
    checkpoint = stored.checkpoint
    if checkpoint is None or checkpoint.next_offset != stored.offset:
        raise StopError(Cause.FOREIGN_OFFSET, f"its offset, {stored.offset}, was not committed by a worker")
    _check_topic_ids(stored, {"transactions": checkpoint.input_id})
    _check_input_holds(stored, checkpoint.next_offset)
    trouble: list[str] = []
    for snapshot in _candidates(stored, trouble):
        _check_topic_ids(stored, snapshot.position.topic_ids)
        if snapshot.position.next_offset < stored.input.start:
            what = f"the input since its snapshot at offset {snapshot.position.next_offset} has expired"
            raise StopError(Cause.INPUT_EXPIRED, what)
        try:
            replay = _replay_to(checkpoint, snapshot, stored)
        except NewerFormatError:
            raise
        except InputError as error:
            trouble.append(str(error))
            continue
        task = Task(replay.progress, stored.cluster.settings, checkpoint)
        if trouble:
            _log.error(f"partition {stored.partition} fell back to an older snapshot, because {trouble[0]}")
        if snapshot.step_version != STEP_VERSION or replay.step_changed:
            task.write_entry(Kind.STEP, STEP_VERSION)
            task.take_snapshot(stored.view, starts_segment=True)
        elif trouble:
            task.take_snapshot(stored.view)
        return task
    raise StopError(Cause.NO_SNAPSHOT, f"no snapshot leads to its offset, {stored.offset}: {trouble[0]}")


def _candidates(stored: Stored, trouble: list[str]) -> Iterator[Snapshot]:
    try:
        yield stored.latest_snapshot()
    except NewerFormatError:
        raise
    except InputError as error:
        trouble.append(str(error))
    yield from stored.snapshots()


def _replay_to(checkpoint: Checkpoint, snapshot: Snapshot, stored: Stored) -> Replay:
    progress = Progress.of(snapshot, stored.partition, stored.feeds)
    replay = Replay(progress, stored.entries_after(snapshot, checkpoint.entries), stored.feeds)
    position = progress.position
    try:
        replay.run(range(position.next_offset, checkpoint.next_offset))
    except NonFiniteError:
        raise InputError("replaying the input gives scores that are not finite") from None
    if position.entries != checkpoint.entries:
        raise InputError(f"journal entry {position.entries} is missing")
    if snapshot.step_version != STEP_VERSION or replay.step_changed:
        position.digest = checkpoint.digest
    if (position.digest, position.next_offset) != (checkpoint.digest, checkpoint.next_offset):
        raise InputError("replaying the input gives other scores than were published")
    return replay


def _check_topic_ids(stored: Stored, remembered: dict[str, str]) -> None:
    for role, topic_id in remembered.items():
        if stored.view.topic_ids[role] != topic_id:
            raise StopError(
                Cause.TOPIC_RECREATED, f"{getattr(stored.topics, role)} was deleted and made again"
            )


def _check_input_holds(stored: Stored, offset: int) -> None:
    if offset < stored.input.start:
        what = f"input offsets {offset} to {stored.input.start - 1} expired before they were scored"
        raise StopError(Cause.INPUT_EXPIRED, what)
    if offset > stored.input.stop:
        what = f"it had reached offset {offset}, but the input now ends at {stored.input.stop}"
        raise StopError(Cause.TOPIC_RECREATED, what)


def _latest_promotion(stored: Stored) -> Promotion:
    if promotion := stored.feeds.latest_promotion():
        return promotion
    raise StopError(Cause.NO_MODEL, "there is no model yet", "Run `ccrwatch promote MODEL{flags}`")


def _first_verdict_to_read(stored: Stored, promotion: Promotion, offset: int) -> int:
    """Of the verdicts published before its first record, a new shard reads only the latest."""
    model, reader = promotion.model, stored.feeds.reader
    backlog_end = stored.view.end("cases")
    if backlog_end - promotion.cases_offset > CATCH_UP_OFFSETS:
        span = range(offset, stored.view.end("transactions", stored.partition))
        with closing(reader.read(stored.topics.transactions, {stored.partition: span})) as runs:
            times_ms = parse_records(next(runs, (0, []))[1], model.layout, model.features).batch.times_ms
        if len(times_ms):
            backlog_end = stored.cluster.offsets_at(stored.topics.cases, [0], int(times_ms.min()))[0]
    return max(promotion.cases_offset, backlog_end - CATCH_UP_OFFSETS)
