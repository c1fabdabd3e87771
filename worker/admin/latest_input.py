"""A look at the records that are arriving now."""

from __future__ import annotations

import time

import numpy as np
from confluent_kafka import Message

from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.kafka.messages.columns import Messages
from ccrwatch.worker.kafka.messages.records import Parsed, parse_records, peek_times_ms
from ccrwatch.worker.kafka.reader import Reader

_MESSAGES_A_PARTITION = 32


def latest_messages(reader: Reader, about: int = 0) -> list[list[Message]]:
    """A few from each partition or, if that is more, its part of `about` so many."""
    topic = reader.cluster.topics.transactions
    spans = reader.cluster.spans(topic)
    share = about / max(sum(map(len, spans.values())), 1)
    spans = {
        each: span[-max(_MESSAGES_A_PARTITION, round(share * len(span))) :] for each, span in spans.items()
    }
    return [messages for _, messages in reader.read(topic, spans)]


def parse_runs(runs: list[list[Message]], model: Model) -> list[Parsed]:
    return [parse_records(Messages.of(messages), model.layout, model.features) for messages in runs]


def stream_time_ms(reader: Reader, model: Model) -> int:
    """Now, or the time that the input has reached if it is a replay of the past."""
    now_ms = int(time.time() * 1000)
    # Only times are read, since after a promotion the latest records may be of another recipe.
    runs = [peek_times_ms(Messages.of(messages), model.layout) for messages in latest_messages(reader)]
    return min(
        now_ms,
        max((int(np.median(times_ms[times_ms != 0])) for times_ms in runs if times_ms.any()), default=now_ms),
    )
