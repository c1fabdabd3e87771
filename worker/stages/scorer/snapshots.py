"""A scorer's snapshots, and the note on a committed offset that leads to the latest."""

from __future__ import annotations

import json
import uuid
from dataclasses import asdict, dataclass
from typing import NamedTuple

from confluent_kafka import TopicPartition

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.core.envelope import seal, unseal
from ccrwatch.model.core.learner import State
from ccrwatch.model.scoring import exchange
from ccrwatch.model.scoring.exchange import Update
from ccrwatch.model.scoring.fitted import check_fields, refusing_nonsense
from ccrwatch.model.scoring.scorer import Scorer
from ccrwatch.worker.kafka.messages.chunks import Outgoing, Whole, split

STAGE = "scorer"
RESTS_ON = ("transactions", "models", "updates", "snapshots", "journal")
RECENT_SNAPSHOTS, DAILY_SNAPSHOTS = 2, 7

_NOTE_PREFIX, _FIRST_NOTE_PREFIX = "ccrwatch2 ", "ccrwatch1 "


@dataclass
class Position:
    """How far a scorer has come in each topic."""

    topic_ids: dict[str, str]  # by role
    next_offset: int
    update_offset: int
    entries: int = 0  # written to the journal so far
    digest: int = 0  # a CRC of every score so far, against which a replay is checked
    dead_run: int = 0  # dead letters since the last sound record
    journal_offset: int = 0  # in a snapshot: every later entry lies at or after this
    recent_snapshots: int = 0
    daily_snapshots: int = 0
    last_daily_ms: int = 0
    recovered_ms: int = 0  # when it last went on from a `recover`
    input_since_ms: int = 0  # events published before this were for an earlier input topic of that name


class Snapshot(NamedTuple):
    position: Position
    scorer: State
    step_version: int
    published_ms: int

    def restore_scorer(self, update: Update, partition: int) -> Scorer:
        with refusing_nonsense("snapshot"):
            scorer = Scorer(update, range(partition, partition + 1), self.scorer)
            check_fields(scorer.event_time)
        return scorer


class SnapshotNote(NamedTuple):
    name: str
    offset: int  # its chunks lie at or after this
    taken_ms: int
    size_bytes: int
    next_offset: int


class Checkpoint(NamedTuple):
    """The note on a committed offset. An offset without one was not committed by a worker."""

    next_offset: int
    input_id: str
    entries: int
    digest: int
    model: str
    update_offset: int | None  # None if release 0.1 wrote it, whose snapshots the learner takes over
    is_paused: bool  # by a run of dead letters
    snapshot: SnapshotNote
    model_position: int = 0

    def note(self) -> str:
        return _NOTE_PREFIX + json.dumps(self, separators=(",", ":"))

    @staticmethod
    def on(committed: TopicPartition) -> Checkpoint | None:
        """It may be for another offset: some tools move an offset and keep its metadata."""
        note = committed.metadata or ""
        if not note.startswith((_NOTE_PREFIX, _FIRST_NOTE_PREFIX)):
            return None
        try:
            checkpoint = Checkpoint(*json.loads(note.partition(" ")[2]))
            checkpoint = checkpoint._replace(snapshot=SnapshotNote(*checkpoint.snapshot))
            check_fields(checkpoint)
            check_fields(checkpoint.snapshot)
        except (ValueError, TypeError, RecursionError):
            return None
        return checkpoint if note.startswith(_NOTE_PREFIX) else checkpoint._replace(update_offset=None)


def snapshot_messages(position: Position, scorer: State, key: str) -> tuple[str, list[Outgoing]]:
    """A new name, and the chunks."""
    name = uuid.uuid4().hex[:16]
    content = {"position": asdict(position), "scorer": scorer, "step_version": exchange.STEP_VERSION}
    return name, split(seal("snapshot", content), key, name, stage=STAGE)


def parse_snapshot(whole: Whole) -> Snapshot:
    if whole.content is None:
        raise InputError("the snapshot is incomplete")
    content = unseal("snapshot", whole.content)
    with refusing_nonsense("snapshot"):
        position = Position(**content["position"])
        snapshot = Snapshot(position, dict(content["scorer"]), content["step_version"], whole.published_ms)
        check_fields(position)
        check_fields(snapshot)
        if position.topic_ids.keys() != set(RESTS_ON):
            raise ValueError("it does not name its topics")
    return snapshot
