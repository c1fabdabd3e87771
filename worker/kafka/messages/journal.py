"""The journal: where, among its input, a shard took anything else."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

import msgpack
from confluent_kafka import Message

from worker.kafka.messages.chunks import Outgoing

REQUEST = -1  # the sequence number of an entry that a person's command wrote


class Kind(StrEnum):
    VERDICT = "verdict"  # subject: its offset in the cases topic
    BAD_VERDICT = "bad-verdict"  # the same, for one that was skipped
    MODEL = "model"  # subject: its position in the models topic
    PARTITIONS = "partitions"  # subject: how many the input now has
    STEP = "step"  # subject: the step version from here on
    GAP = "gap"  # subject: the offset that had been reached before the jump to this one
    START = "start"  # a request from `init`
    RECOVER = "recover"  # a request from `recover`; subject as for a gap


class Entry(NamedTuple):
    kind: Kind
    offset: int  # it came before the input message with this offset
    subject: int = 0
    sequence: int = REQUEST  # a shard numbers its entries from 0

    def message(self) -> Outgoing:
        return Outgoing(self.kind.encode(), msgpack.packb(self._asdict()), {})


def parse_entries(messages: Iterable[Message]) -> Iterator[Entry]:
    """Leaves out what is not an entry. A lost one shows as a hole in the sequence."""
    for message in messages:
        try:
            fields = msgpack.unpackb(message.value())
            yield Entry(Kind(fields["kind"]), *(int(fields[name]) for name in Entry._fields[1:]))
        except (ValueError, TypeError, LookupError, OverflowError):
            continue
