"""From what Kafka holds to a scorer that goes on exactly where the last commit ended, or a reason why not."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import NamedTuple

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.core.envelope import NewerFormatError
from ccrwatch.model.scoring import exchange
from ccrwatch.model.scoring.exchange import NonFiniteError
from ccrwatch.model.scoring.scorer import Scorer
from ccrwatch.worker.kafka.messages.journal import Kind
from ccrwatch.worker.kafka.messages.updates import PublishedUpdate
from ccrwatch.worker.runtime.stop import Cause, StopError, no_update_error
from ccrwatch.worker.stages.scorer.scoring import JournalReplay, Scoring
from ccrwatch.worker.stages.scorer.snapshots import Checkpoint, Position, Snapshot, SnapshotNote
from ccrwatch.worker.stages.scorer.stored import Stored

_log = logging.getLogger("ccrwatch")


class Restored(NamedTuple):
    scoring: Scoring
    latest: PublishedUpdate
    snapshot: SnapshotNote | None = None  # None if a new one is needed
    entry: tuple[Kind, int] | None = None  # for the journal, if an audit must begin anew here


def restore(stored: Stored, replays: bool = True) -> Restored:
    """Without `replays` it is quick, and good only for finding what would stop the partition."""
    for role in ("snapshots", "journal"):
        if stored.partition >= stored.view.shapes[role].partitions:
            what = f"{getattr(stored.topics, role)} has fewer partitions than the input"
            raise StopError(Cause.TOO_FEW_PARTITIONS, what, "Run `ccrwatch init{flags}`")
    try:
        return _start(stored) if stored.offset is None else _resume(stored, replays)
    except NewerFormatError as error:
        raise StopError(Cause.NEWER_FORMAT, str(error), "Deploy the release that wrote it") from error


def latest_update(stored: Stored) -> PublishedUpdate:
    if latest := stored.updates.latest():
        return latest
    raise no_update_error(stored.feeds)


def new_scoring(stored: Stored, offset: int, latest: PublishedUpdate) -> Scoring:
    scorer = Scorer(latest.update, range(stored.partition, stored.partition + 1))
    return Scoring(
        stored.partition, scorer, Position(stored.topic_ids, offset, latest.offset), latest.model_position
    )


def _start(stored: Stored) -> Restored:
    if stored.has_history():
        raise StopError(Cause.NO_OFFSET, "it has been scored before, but the group's offset for it is gone")
    requested = [entry.offset for entry in stored.journal_tail if entry.kind == Kind.START]
    offset = requested[-1] if requested else stored.input.start
    _check_input_holds(stored, offset)
    latest = latest_update(stored)
    return Restored(new_scoring(stored, offset, latest), latest, entry=(Kind.UPDATE, latest.offset))


def _resume(stored: Stored, replays: bool) -> Restored:
    checkpoint = stored.checkpoint
    if checkpoint is None or checkpoint.next_offset != stored.offset:
        raise StopError(Cause.FOREIGN_OFFSET, f"its offset, {stored.offset}, was not committed by a worker")
    _check_topic_ids(stored, {"transactions": checkpoint.input_id})
    _check_input_holds(stored, checkpoint.next_offset)
    latest = latest_update(stored)
    if checkpoint.update_offset is None:  # the learner has taken over all that release 0.1 stored
        scoring = new_scoring(stored, checkpoint.next_offset, latest)
        scoring.position.entries = checkpoint.entries
        return Restored(scoring, latest, entry=(Kind.STEP, exchange.STEP_VERSION))
    if checkpoint.is_paused and latest.model_position == checkpoint.model_position:
        what = (
            "its last messages were a long run of dead letters; `ccrwatch dead-letters` says why. "
            "Promoting a model that fits them resumes it"
        )
        raise StopError(Cause.DEAD_LETTERS, what)
    return _from_a_snapshot(stored, checkpoint, latest, replays)


def _from_a_snapshot(
    stored: Stored, checkpoint: Checkpoint, latest: PublishedUpdate, replays: bool
) -> Restored:
    trouble: list[str] = []
    for snapshot in _candidates(stored, checkpoint, trouble):
        _check_topic_ids(stored, snapshot.position.topic_ids)
        if snapshot.position.next_offset < stored.input.start:
            what = f"the input since its snapshot at offset {snapshot.position.next_offset} has expired"
            raise StopError(Cause.INPUT_EXPIRED, what)
        try:
            entries = stored.entries_after(snapshot, checkpoint.entries)
            replay = JournalReplay(snapshot, stored.partition, entries, stored.updates)
            replay.step_changed = snapshot.step_version != exchange.STEP_VERSION
            if replays:
                _replay_to(checkpoint, replay)
        except NewerFormatError:
            raise
        except InputError as error:
            trouble.append(str(error))
            continue
        if trouble and replays:
            _log.error(f"partition {stored.partition} fell back to an older snapshot, because {trouble[0]}")
        replay.scoring.position.topic_ids = stored.topic_ids
        if replay.step_changed:
            return Restored(replay.scoring, latest, entry=(Kind.STEP, exchange.STEP_VERSION))
        return Restored(replay.scoring, latest, None if trouble else checkpoint.snapshot)
    raise StopError(Cause.NO_SNAPSHOT, f"no snapshot leads to its offset, {stored.offset}: {trouble[0]}")


def _candidates(stored: Stored, checkpoint: Checkpoint, trouble: list[str]) -> Iterator[Snapshot]:
    try:
        yield stored.snapshot_named(checkpoint.snapshot)
    except NewerFormatError:
        raise
    except InputError as error:
        trouble.append(str(error))
    yield from stored.snapshots()


def _replay_to(checkpoint: Checkpoint, replay: JournalReplay) -> None:
    position = replay.scoring.position
    try:
        replay.run(range(position.next_offset, checkpoint.next_offset))
    except NonFiniteError:
        raise InputError("replaying the input gives scores that are not finite") from None
    if position.entries != checkpoint.entries:
        raise InputError(f"journal entry {position.entries} is missing")
    if replay.step_changed:
        position.digest = checkpoint.digest
    if (position.digest, position.next_offset) != (checkpoint.digest, checkpoint.next_offset):
        raise InputError("replaying the input gives other scores than were published")


def _check_topic_ids(stored: Stored, remembered: dict[str, str]) -> None:
    for role in stored.view.recreated(remembered):
        raise StopError(Cause.TOPIC_RECREATED, f"{getattr(stored.topics, role)} was deleted and made again")


def _check_input_holds(stored: Stored, offset: int) -> None:
    if offset < stored.input.start:
        what = f"input offsets {offset} to {stored.input.start - 1} expired before they were scored"
        raise StopError(Cause.INPUT_EXPIRED, what)
    if offset > stored.input.stop:
        what = f"it had reached offset {offset}, but the input now ends at {stored.input.stop}"
        raise StopError(Cause.TOPIC_RECREATED, what)
