"""What the runtime asks of a stage.

A stage is handed out by the partitions of one topic. Whoever owns one restores a task for it,
and commits that task's outbox together with its offset.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from confluent_kafka import Message

from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.messages.chunks import Outgoing
from ccrwatch.worker.kafka.view import View


class Bulk(NamedTuple):
    """Messages that are sent with no Python run for each."""

    keys: list[bytes]
    values: list[bytes]
    headers: dict[str, list[bytes]]  # by name, a value for each message


@dataclass
class Outbox:
    """Kept until a transaction commits it. If one aborts, the next sends the same again."""

    bulk: dict[str, Bulk] = field(default_factory=dict)  # by topic; their keys place them
    messages: dict[tuple[str, int], list[Outgoing]] = field(default_factory=dict)  # by topic and partition
    size_bytes: int = 0  # of `messages`

    def __bool__(self) -> bool:
        return bool(self.bulk or self.messages)

    def add_bulk(
        self,
        topic: str,
        keys: list[bytes],
        values: list[bytes],
        headers: Mapping[str, list[bytes]] | None = None,
    ) -> None:
        """All that go to one topic have the same headers."""
        if values:
            bulk = self.bulk.setdefault(topic, Bulk([], [], {}))
            bulk.keys.extend(keys)
            bulk.values.extend(values)
            for name, column in (headers or {}).items():
                bulk.headers.setdefault(name, []).extend(column)

    def add(self, topic: str, partition: int, messages: list[Outgoing]) -> None:
        if messages:
            self.messages.setdefault((topic, partition), []).extend(messages)
            self.size_bytes += sum(len(message.value or b"") for message in messages)


class Bookmark(NamedTuple):
    """The group's offset for a task's partition, and the note that is stored with it."""

    offset: int
    note: str
    others: tuple[tuple[str, int, int], ...] = ()  # topic, partition and offset of what else it reads


class Task(ABC):
    """The work on one partition. The defaults suit a task that reads its own input."""

    outbox: Outbox
    wants_input = False  # the group's consumer is read while any task does
    is_full = True  # its partition is not fetched
    is_active = False  # it has work in hand, or expects an answer, so the loop must not sleep
    must_restore = False  # once its outbox is committed

    @abstractmethod
    def bookmark(self) -> Bookmark: ...

    @abstractmethod
    def advance(self, view: View) -> None:
        """Once each turn of the loop: a bounded slice of work that needs no new message from the group."""

    def take(self, messages: list[Message], end: int) -> None:
        """Messages of its partition, which reaches up to `end`."""
        raise NotImplementedError

    def reach(self, offset: int) -> None:
        """Nothing but markers lies between the last message and this offset."""
        raise NotImplementedError

    @abstractmethod
    def prepare(self, view: View, is_leaving: bool) -> None:
        """Complete the outbox, since a commit follows. `is_leaving` means that another worker goes on."""

    @abstractmethod
    def committed(self) -> None:
        """Its outbox is in Kafka, and is about to be replaced."""

    @abstractmethod
    def close(self) -> None: ...


class Stage(ABC):
    name: ClassVar[str]
    role: ClassVar[str]  # of the topic that hands it out
    is_single: ClassVar[bool]  # it exists once, on that topic's first partition

    @abstractmethod
    def restore(self, partition: int, feeds: Feeds) -> Task:
        """Runs in the background, and writes nothing. Raises StopError if the partition cannot go on.

        It must ask `Reader.committed` before it reads any end: that waits for the last owner's commit.
        """

    @abstractmethod
    def follow(self, feeds: Feeds, view: View) -> None:
        """Once each turn of the loop, before its tasks advance: read what they share."""

    @abstractmethod
    def close(self) -> None:
        """Forget what was read. It is used again if the worker rejoins, or a topic was made again."""


class Place(NamedTuple):
    stage: Stage
    partition: int

    def __str__(self) -> str:
        return f"the {self.stage.name}" if self.stage.is_single else f"partition {self.partition}"
