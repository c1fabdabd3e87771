"""The updates topic: the learner's updates, and between them its heartbeats."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from typing import NamedTuple

import msgpack
import numpy as np
from confluent_kafka import Message

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.core.envelope import seal, unseal
from ccrwatch.model.core.learner import State, restore_predictor
from ccrwatch.model.core.sampling_rule import SamplingRule
from ccrwatch.model.scoring.exchange import Update
from ccrwatch.model.scoring.fitted import Model, check_fields, gives_finite_scores, refusing_nonsense
from ccrwatch.worker.kafka.messages.chunks import Outgoing, Whole, split

HEARTBEAT_KEY = b"heartbeat"


class PublishedUpdate(NamedTuple):
    offset: int  # of its first chunk
    model_position: int  # in the models topic
    update: Update
    shadow: State | None = None  # unchecked, since a replay has no use for it


class Heartbeat(NamedTuple):
    """The latest update still stands. No score depends on this."""

    clock_ms: int  # all that happened before this event time has been learned
    horizon_ms: int  # a backlog may be scored up to this one

    def message(self) -> Outgoing:
        return Outgoing(HEARTBEAT_KEY, msgpack.packb(self._asdict()), {})


def parse_heartbeat(message: Message) -> Heartbeat | None:
    try:
        heartbeat = Heartbeat(**msgpack.unpackb(message.value()))
        check_fields(heartbeat)
    except (ValueError, TypeError):
        return None
    return heartbeat


def update_messages(live: tuple[Update, int], shadow: tuple[Update, int] | None = None) -> list[Outgoing]:
    """Each comes with its model's position. The shadow's travels inside, so the latest update says all."""
    content = _content(*live) | ({"shadow": _content(*shadow)} if shadow else {})
    return split(seal("update", content), "update", uuid.uuid4().hex[:16])


def _content(update: Update, model_position: int) -> State:
    return {
        "model": update.model.id,
        "model_position": model_position,
        "predictor": {"kind": update.predictor.kind, "state": update.predictor.state()},
        "sampling_rule": update.sampling_rule,
        "cut": update.cut,
        "alerts_per_day": update.alerts_per_day,
        "records_per_day": update.records_per_day,
        "shares": update.shares,
        "capped_days": update.capped_days,
    }


def parse_update(whole: Whole, model_at: Callable[[int], Model]) -> PublishedUpdate:
    if whole.content is None:
        raise InputError("the update is incomplete")
    return restore_update(whole.position, unseal("update", whole.content), model_at)


def restore_update(offset: int, content: State, model_at: Callable[[int], Model]) -> PublishedUpdate:
    with refusing_nonsense("update"):
        model_position, model_id = int(content["model_position"]), content["model"]
    model = model_at(model_position)
    with refusing_nonsense("update"):
        update = Update(
            model,
            restore_predictor(**content["predictor"]),
            content["sampling_rule"] and SamplingRule(*map(float, content["sampling_rule"])),
            float(content["cut"]),
            float(content["alerts_per_day"]),
            float(content["records_per_day"]),
            np.asarray(content["shares"], np.float64),
            tuple(map(int, content["capped_days"])),
        )
        if model.id != model_id:
            raise ValueError(f"it belongs to model {model_id}, not {model.id}")
        if update.flood_cap(0) < 0 or not gives_finite_scores(update.predictor, model.features):
            raise ValueError("its scores are not finite")
    return PublishedUpdate(offset, model_position, update, content.get("shadow"))
