"""Look up what commands have told the history stage."""

from __future__ import annotations

from confluent_kafka import Message

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.kafka.messages.instructions import SOURCE_KEY, EventSource
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.kafka.topics import has_history

_FIRST_WINDOW = 8  # offsets


def latest_instruction(reader: Reader, key: bytes, most_offsets: int | None = None) -> Message | None:
    """Reads back from the end, since a warmed history between two of them may be large."""
    topic, length = reader.cluster.topics.warm, _FIRST_WINDOW
    unread = reader.cluster.span(topic, 0, undecided=True)[-most_offsets if most_offsets else 0 :]
    while unread:
        if found := [each for each in reader.messages(topic, 0, unread[-length:]) if each.key() == key]:
            return found[-1]
        unread, length = unread[:-length], length * 2
    return None


def event_source(reader: Reader) -> EventSource:
    if has_history(reader.cluster) and (message := latest_instruction(reader, SOURCE_KEY)):
        return EventSource.parse(message.value())
    flags = reader.cluster.settings.flags
    raise InputError(f"this deployment has no topic of raw events: run `ccrwatch init --events TOPIC{flags}`")
