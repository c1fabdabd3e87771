"""Going on after a stop that needs a person.

`recover` only appends a request to the journal. The partition's owner carries it out, so the
change is fenced like any other commit and the rest of the group keeps running.
"""

from __future__ import annotations

import logging
import time
from contextlib import suppress

from ccrwatch.model.scoring.shard import NonFiniteError

from ccrwatch.ingest.batch import HOUR_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.model.scoring.fitted import gives_finite_scores
from ccrwatch.worker.kafka.messages.events import unpack_event
from ccrwatch.worker.kafka.messages.journal import REQUEST, Entry, Kind
from ccrwatch.worker.kafka.reader import headers_of
from ccrwatch.worker.runtime.stop import StopError
from ccrwatch.worker.stages.scorer.progress import Progress, Replay
from ccrwatch.worker.stages.scorer.restore import new_progress, restore
from ccrwatch.worker.stages.scorer.stored import Stored
from ccrwatch.worker.stages.scorer.task import Task

_LET_THROUGH = -(2**62)  # a dead-letter run that a person has seen does not stop the partition again
_CLOCK_SKEW_MS = HOUR_MS  # between workers; brokers refuse more
_log = logging.getLogger("ccrwatch")


def restore_or_recover(stored: Stored) -> Task:
    try:
        return restore(stored)
    except StopError as stop:
        request = stored.journal_tail[-1] if stop.needs_recover and stored.journal_tail else None
        if request is None or (request.kind, request.state) != (Kind.RECOVER, stored.state_hash):
            raise
    return _carry_out(request, stored)


def published_until(stored: Stored) -> int | None:
    """The input offset before which everything has been published, or None if nothing has."""
    input_id = stored.view.topic_ids["transactions"]
    if stored.checkpoint and stored.checkpoint.input_id == input_id:
        return stored.checkpoint.next_offset
    snapshot = next(stored.snapshots(), None)
    if stored.checkpoint or (snapshot and snapshot.position.topic_ids["transactions"] != input_id):
        return None
    own = [entry.offset for entry in stored.journal_tail if entry.sequence != REQUEST]
    reached = own[-1:] + ([snapshot.position.next_offset] if snapshot else [])
    # With the offset lost, the outputs are the only witness of the last commits.
    reader, partition = stored.feeds.reader, stored.partition
    since_ms = snapshot and max(snapshot.published_ms - _CLOCK_SKEW_MS, snapshot.position.recovered_ms)
    last: dict[tuple[str | None, int | None], int] = {}
    for message in reader.everything(stored.topics.alerts, since_ms):
        if (event := unpack_event(message.value())) and event["partition"] == partition:
            last[message.topic(), message.partition()] = event["offset"] + 1
    for message in reader.everything(stored.topics.dead_letters, since_ms):
        headers = headers_of(message)
        offset = headers.get("source-offset", "")[:20]
        if headers.get("source-partition") == str(partition) and offset.isdecimal():
            last[message.topic(), message.partition()] = int(offset) + 1
    # Offsets past the input's end belong to an earlier topic of that name.
    return max((each for each in reached + list(last.values()) if each <= stored.input.stop), default=None)


def _carry_out(request: Entry, stored: Stored) -> Task:
    salvaged = salvage(stored, request.subject)
    progress = salvaged or new_progress(stored, request.offset)
    position = progress.position
    position.recovered_ms = int(time.time() * 1000)
    if latest := next(stored.snapshots(), None):
        is_same_input = latest.position.topic_ids["transactions"] == stored.view.topic_ids["transactions"]
        position.input_since_ms = latest.position.input_since_ms if is_same_input else position.recovered_ms
    position.topic_ids, position.next_offset = stored.view.topic_ids, request.offset
    position.entries = max(entry.sequence for entry in stored.journal_tail) + 1
    position.dead_run = _LET_THROUGH if stored.checkpoint and stored.checkpoint.is_choked else 0
    task = Task(progress, stored.cluster.settings, None)
    task.write_entry(Kind.GAP, request.subject)
    task.take_snapshot(stored.view, starts_segment=True)
    shard = "what it had learned" if salvaged else "a new shard"
    _log.warning(f"partition {stored.partition} is recovered at offset {request.offset}, with {shard}")
    return task


def salvage(stored: Stored, until: int) -> Progress | None:
    """The newest sound snapshot, taken through as much of what followed it as is left."""
    ids = stored.view.topic_ids
    for snapshot in stored.snapshots():
        was = snapshot.position.topic_ids
        if was["models"] != ids["models"]:
            return None
        try:
            progress = Progress.of(snapshot, stored.partition, stored.feeds)
        except InputError:
            continue
        start = max(progress.position.next_offset, stored.input.start)
        span = range(
            start, min(until, stored.input.stop) if was["transactions"] == ids["transactions"] else 0
        )
        entries = stored.entries_after(snapshot) if was["cases"] == ids["cases"] else ()
        with suppress(InputError, NonFiniteError):  # verdicts that the replay did not reach are applied live
            Replay(progress, entries, stored.feeds).run(span)
        if not gives_finite_scores(progress.shard.learner, progress.shard.model.features):
            continue
        if was["cases"] != ids["cases"]:
            progress.position.cases_offset = 0
        return progress
    return None
