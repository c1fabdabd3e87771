"""The learner's snapshots, and the note on its committed offset."""

from __future__ import annotations

import json
import uuid
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

import numpy as np
from confluent_kafka import TopicPartition

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Ints
from ccrwatch.model.core.envelope import seal, unseal
from ccrwatch.model.core.learner import State
from ccrwatch.model.scoring.fitted import Model, check_fields, check_learner, refusing_nonsense
from ccrwatch.model.scoring.trainer import Trainer
from ccrwatch.worker.kafka.messages.chunks import Outgoing, Whole, split

LIVE, SHADOW, RETIRED = "learner", "shadow", "retired"  # in the `stage` header
RESTS_ON = ("cases", "models", "samples")

KEPT_RETIRED = 5  # learners that a rollback can return to

_KEPT_SNAPSHOTS = 2
_NOTE_PREFIX = "ccrwatch-learner1 "


@dataclass
class LearnerPosition:
    """The trainer has taken all that lies before these offsets, but for the verdicts that wait."""

    topic_ids: dict[str, str]  # by role
    model_position: int
    samples_offset: int
    cases_offset: int
    waiting: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # offsets in the cases topic
    input_offsets: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # by partition, as reported
    records: int = 0  # that scorers have reported
    verdicts: int = 0  # taken since its learner started from the file
    last_case_ms: int | None = None  # event time at the latest case
    snapshots: int = 0
    retirements: int = 0
    lineage: int = 0
    role_since: int = 0  # the model position from which this learner has been live, or the shadow


class LearnerSnapshot(NamedTuple):
    position: LearnerPosition
    trainer: State

    def restore_trainer(self, model: Model) -> Trainer:
        with refusing_nonsense("snapshot"):
            trainer = Trainer.restore(model, self.trainer)
            for part in (trainer, trainer.clock, trainer.traffic, trainer.budget):
                check_fields(part)
            trainer.check()
            check_learner(trainer.learner, model)
        return trainer


class LearnerNote(NamedTuple):
    """How far the learner had come at its last commit. Its snapshot may be older."""

    model: str
    cases_offset: int
    records: int
    verdicts: int
    waiting_verdicts: int
    shadow: str = ""
    shadow_records: int = 0
    shadow_verdicts: int = 0

    def text(self) -> str:
        return _NOTE_PREFIX + json.dumps(self._asdict(), separators=(",", ":"))

    @staticmethod
    def on(committed: TopicPartition) -> LearnerNote | None:
        try:
            note = LearnerNote(**json.loads((committed.metadata or "").removeprefix(_NOTE_PREFIX)))
            check_fields(note)
        except (ValueError, TypeError, RecursionError):
            return None
        return note


def snapshot_messages(position: LearnerPosition, trainer: Trainer, stage: str = LIVE) -> list[Outgoing]:
    sealed = seal("snapshot", {"position": asdict(position), "trainer": trainer.state()})
    slot = position.retirements % KEPT_RETIRED if stage == RETIRED else position.snapshots % _KEPT_SNAPSHOTS
    key = f"{'recent' if stage == LIVE else stage}-{slot}"
    return split(sealed, key, uuid.uuid4().hex[:16], stage=stage)


def parse_snapshot(whole: Whole) -> LearnerSnapshot:
    if whole.content is None:
        raise InputError("the snapshot is incomplete")
    content = unseal("snapshot", whole.content)
    with refusing_nonsense("snapshot"):
        position = LearnerPosition(**content["position"])
        check_fields(position)
        if position.topic_ids.keys() != set(RESTS_ON):
            raise ValueError("it does not name its topics")
        return LearnerSnapshot(position, dict(content["trainer"]))
