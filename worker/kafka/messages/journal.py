"""The journal: where, among its input, a scorer took each update."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

import msgpack
from confluent_kafka import Message

from ccrwatch.model.scoring.fitted import check_fields
from ccrwatch.worker.kafka.messages.chunks import Outgoing

REQUEST = -1  # the sequence number of an entry that a person's command wrote


class Kind(StrEnum):
    UPDATE = "update"  # subject: its offset in the updates topic
    STEP = "step"  # subject: the step version from here on
    GAP = "gap"  # subject: the offset that had been reached before the jump to this one
    START = "start"  # a request from `init`
    RECOVER = "recover"  # a request from `recover`; subject as for a gap
    # Written by release 0.1, whose scores are not replayed:
    VERDICT = "verdict"
    BAD_VERDICT = "bad-verdict"
    MODEL = "model"
    PARTITIONS = "partitions"


class Entry(NamedTuple):
    kind: Kind
    offset: int  # it came before the input message with this offset
    subject: int = 0
    sequence: int = REQUEST  # a scorer numbers its entries from 0
    state: int = 0  # in a request from `recover`: a hash of the stop that it was made for

    def message(self) -> Outgoing:
        fields = self._asdict()
        if self.kind != Kind.RECOVER:
            del fields["state"]
        return Outgoing(self.kind.encode(), msgpack.packb(fields), {})


def parse_entries(messages: Iterable[Message]) -> Iterator[Entry]:
    """Leaves out what is not an entry. A lost one shows as a hole in the sequence."""
    for message in messages:
        try:
            fields = {"state": 0, **msgpack.unpackb(message.value())}
            entry = Entry(Kind(fields["kind"]), *(fields[name] for name in Entry._fields[1:]))
            check_fields(entry)
        except (ValueError, TypeError, LookupError):
            continue
        yield entry
