"""Snapshots, and the note on a committed offset that leads to the latest."""

from __future__ import annotations

import json
import uuid
from dataclasses import asdict, dataclass
from typing import NamedTuple

from ccrwatch.model.scoring.shard import STEP_VERSION, Shard
from confluent_kafka import TopicPartition

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.core.envelope import seal, unseal
from ccrwatch.model.core.learner import State
from ccrwatch.model.scoring.fitted import Model, check_fields, check_learner, refusing_nonsense
from ccrwatch.worker.kafka.messages.chunks import Outgoing, Whole, split

STATEFUL = ("transactions", "cases", "models", "snapshots", "journal")  # the roles that a shard rests on
RECENT_SNAPSHOTS, DAILY_SNAPSHOTS = 2, 7

_NOTE_PREFIX = "ccrwatch1 "


@dataclass
class Position:
    """How far a shard has come in each topic."""

    topic_ids: dict[str, str]  # by role
    next_offset: int
    cases_offset: int
    model_position: int
    entries: int = 0  # written to the journal so far
    digest: int = 0  # a CRC of every score so far, against which a replay is checked
    dead_run: int = 0  # dead letters since the last sound record
    last_case_ms: int | None = None  # when the latest case was labelled
    journal_offset: int = 0  # in a snapshot: every later entry lies at or after this
    recent_snapshots: int = 0
    daily_snapshots: int = 0
    last_daily_ms: int = 0
    recovered_ms: int = 0  # when it last went on from a `recover`
    input_since_ms: int = 0  # events published before this were for an earlier input topic of that name


class Snapshot(NamedTuple):
    position: Position
    shard: State
    step_version: int
    published_ms: int

    def restore_shard(self, model: Model) -> Shard:
        with refusing_nonsense("snapshot"):
            shard = Shard.restore(model, self.shard)
            for part in (shard, shard.event_time, shard.traffic, shard.budget):
                check_fields(part)
            traffic, budget = shard.traffic, shard.budget
            counts = (traffic.partitions, traffic.records_per_day, shard.share, budget.round_left)
            if min(counts) <= 0 or budget.alerts_per_day <= 0 or budget.round_left > budget.round_records:
                raise ValueError("its traffic or budget is out of range")
            check_learner(shard.learner, model)
        return shard


class SnapshotNote(NamedTuple):
    name: str
    offset: int  # its chunks lie at or after this
    taken_ms: int
    size_bytes: int
    next_offset: int


class Checkpoint(NamedTuple):
    """The metadata of a committed offset. An offset without it was not committed by a worker."""

    next_offset: int
    input_id: str
    entries: int
    digest: int
    model: str
    cases_offset: int
    is_choked: bool
    snapshot: SnapshotNote

    def note(self) -> str:
        return _NOTE_PREFIX + json.dumps(self, separators=(",", ":"))

    @staticmethod
    def on(committed: TopicPartition) -> Checkpoint | None:
        """It may be for another offset: some tools move an offset and keep its metadata."""
        if not (committed.metadata or "").startswith(_NOTE_PREFIX):
            return None
        try:
            *fields, snapshot = json.loads((committed.metadata or "").removeprefix(_NOTE_PREFIX))
            checkpoint = Checkpoint._make([*fields, SnapshotNote(*snapshot)])
            check_fields(checkpoint)
            check_fields(checkpoint.snapshot)
        except (ValueError, TypeError, RecursionError):
            return None
        return checkpoint


def snapshot_messages(position: Position, shard: State, key: str) -> tuple[str, list[Outgoing]]:
    """A new name, and the chunks."""
    name = uuid.uuid4().hex[:16]
    content = {"position": asdict(position), "shard": shard, "step_version": STEP_VERSION}
    return name, split(seal("snapshot", content), key, name)


def parse_snapshot(whole: Whole) -> Snapshot:
    if whole.content is None:
        raise InputError("the snapshot is incomplete")
    content = unseal("snapshot", whole.content)
    with refusing_nonsense("snapshot"):
        position = Position(**content["position"])
        snapshot = Snapshot(position, dict(content["shard"]), content["step_version"], whole.published_ms)
        check_fields(position)
        check_fields(snapshot)
        if position.topic_ids.keys() != set(STATEFUL):
            raise ValueError("it does not name its topics")
    return snapshot
