"""Going on after a stop that needs a person.

`recover` only appends a request to the journal. The partition's owner carries it out, so the
change is fenced like any other commit and the rest of the group keeps running.
"""

from __future__ import annotations

import logging
import time
from contextlib import suppress

from ccrwatch.ingest.batch import HOUR_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.kafka.messages.events import unpack_event
from ccrwatch.worker.kafka.messages.journal import REQUEST, Entry, Kind
from ccrwatch.worker.kafka.reader import headers_of
from ccrwatch.worker.runtime.stop import StopError
from ccrwatch.worker.stages.scorer.restore import Restored, latest_update, new_scoring, restore
from ccrwatch.worker.stages.scorer.scoring import Scoring
from ccrwatch.worker.stages.scorer.stored import Stored

_LET_THROUGH = -(2**62)  # a dead-letter run that a person has seen does not stop the partition again
_CLOCK_SKEW_MS = HOUR_MS  # between workers; brokers refuse more
_log = logging.getLogger("ccrwatch")


def restore_or_recover(stored: Stored) -> Restored:
    try:
        return restore(stored)
    except StopError as stop:
        request = stored.journal_tail[-1] if stop.needs_recover and stored.journal_tail else None
        if request is None or (request.kind, request.state) != (Kind.RECOVER, stored.state_hash):
            raise
    return _carry_out(request, stored)


def published_until(stored: Stored) -> int | None:
    """The input offset before which everything has been published, or None if nothing has."""
    if stored.checkpoint and not stored.view.recreated({"transactions": stored.checkpoint.input_id}):
        return stored.checkpoint.next_offset
    snapshot = next(stored.snapshots(), None)
    if stored.checkpoint or (
        snapshot and "transactions" in stored.view.recreated(snapshot.position.topic_ids)
    ):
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


def _carry_out(request: Entry, stored: Stored) -> Restored:
    """What was learned is the learner's. A sound snapshot only adds the alerts already spent."""
    latest, snapshot = latest_update(stored), next(stored.snapshots(), None)
    scoring, now_ms = new_scoring(stored, request.offset, latest), int(time.time() * 1000)
    if snapshot:
        with suppress(InputError):
            scoring = Scoring.of(snapshot, stored.partition, latest)
        is_other_input = "transactions" in stored.view.recreated(snapshot.position.topic_ids)
        scoring.position.input_since_ms = now_ms if is_other_input else snapshot.position.input_since_ms
    position = scoring.position
    position.topic_ids, position.next_offset, position.recovered_ms = stored.topic_ids, request.offset, now_ms
    position.entries = max(entry.sequence for entry in stored.journal_tail) + 1
    position.dead_run = _LET_THROUGH if stored.checkpoint and stored.checkpoint.is_paused else 0
    _log.warning(f"partition {stored.partition} is recovered at offset {request.offset}")
    return Restored(scoring, latest, entry=(Kind.GAP, request.subject))
