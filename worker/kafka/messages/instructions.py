"""The warm topic: what commands tell the history stage. Compaction keeps the latest under each key."""

from __future__ import annotations

import json
from typing import NamedTuple

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.kafka.messages.chunks import Outgoing

SOURCE_KEY, RECOVER_KEY, WARMED_KEY = b"source", b"recover", b"warmed"


class EventSource(NamedTuple):
    """From `init --events`."""

    topic: str
    start_offsets: list[int]  # by partition; one that is not listed is read from its beginning
    may_start_empty: bool
    schema_registry: str

    def message(self) -> Outgoing:
        return Outgoing(SOURCE_KEY, json.dumps(self._asdict()).encode(), {})

    @staticmethod
    def parse(value: bytes | None) -> EventSource:
        try:
            topic, offsets, may_start_empty, registry = EventSource(**json.loads(value or b""))
            return EventSource(str(topic), list(map(int, offsets)), bool(may_start_empty), str(registry))
        except (ValueError, TypeError, RecursionError):
            raise InputError(
                "the record of the raw topic is damaged: run `ccrwatch init --events TOPIC`"
            ) from None
