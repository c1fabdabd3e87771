"""Models and snapshots are larger than a broker's message limit, so they travel in chunks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from confluent_kafka import Message

from ccrwatch.model.core.envelope import MAX_BYTES
from ccrwatch.worker.kafka.reader import headers_of, offset_of

CHUNK_BYTES = 900_000


class Outgoing(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: Mapping[str, str | bytes]


class Whole(NamedTuple):
    position: int  # the offset of its first chunk
    headers: dict[str, str]
    published_ms: int
    content: bytes | None  # None if chunks are missing

    @property
    def name(self) -> str:
        return self.headers.get("whole", "")


def split(content: bytes, key: str, name: str, **headers: str) -> list[Outgoing]:
    """Chunks to be written in one transaction. Compaction keeps the last ones written under `key`."""
    starts = range(0, len(content), CHUNK_BYTES)
    return [
        Outgoing(
            f"{key}/{index}".encode(),
            content[start : start + CHUNK_BYTES],
            {"whole": name, "chunk": f"{index}/{len(starts)}", **headers},
        )
        for index, start in enumerate(starts)
    ]


def assemble(messages: Iterable[Message]) -> Iterator[Whole]:
    """Each whole as soon as its last chunk is read, and each run of messages that does not make one."""
    started: Whole | None = None
    parts: list[bytes] | None = None
    for message in messages:
        headers = headers_of(message)
        index, _, count = headers.get("chunk", "").partition("/")
        if started and (index == "0" or headers.get("whole", "") != started.name):
            yield started
            started = None
        if started is None:
            started, parts = Whole(offset_of(message), headers, message.timestamp()[1], None), []
        if parts is None or index != str(len(parts)) or len(parts) * CHUNK_BYTES > MAX_BYTES:
            parts = None
            continue
        parts.append(message.value() or b"")
        if count == str(len(parts)):
            yield started._replace(content=b"".join(parts))
            started = None
    if started:
        yield started
