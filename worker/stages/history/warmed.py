"""A history that `warm` has built from a table, on its way to the stage."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from typing import NamedTuple

import msgpack

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.history import History, Kind, Specification
from ccrwatch.model.scoring.fitted import refusing_nonsense
from ccrwatch.worker.kafka.instructions import event_source, latest_instruction
from ccrwatch.worker.kafka.messages.chunks import Outgoing, assemble, split
from ccrwatch.worker.kafka.messages.instructions import WARMED_KEY
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.kafka.writer import send, transaction

_PIECES_A_TRANSACTION = 100


class Warmed(NamedTuple):
    name: str
    specification: Specification
    offset: int  # its pieces lie at or after this
    pieces: int  # slices of the history, after one of the verdicts that still wait

    @staticmethod
    def latest(reader: Reader) -> Warmed | None:
        if (message := latest_instruction(reader, WARMED_KEY)) is None:
            return None
        with refusing_nonsense("warmed history"):
            name, specification, offset, pieces = msgpack.unpackb(message.value())
            return Warmed(str(name), Specification.from_dict(specification), int(offset), int(pieces))

    def load(self, reader: Reader, specification: Specification) -> tuple[History, bytes]:
        """Its share of a history of that specification, and its waiting verdicts."""
        topic, history = reader.cluster.topics.warm, History(specification)
        span = reader.cluster.span(topic, 0, undecided=True)
        with closing(reader.messages(topic, 0, range(max(self.offset, span.start), span.stop))) as messages:
            own = (whole.content for whole in assemble(messages) if whole.name.startswith(self.name))
            pieces = islice((each for each in own if each is not None), self.pieces)
            (waiting,), loaded = msgpack.unpackb(next(pieces, b"\x91\xc0")), 1
            for piece in pieces:
                history.load(piece)
                loaded += 1
        if loaded != self.pieces:
            raise InputError("a later `warm` that did not finish has overwritten part of the last one")
        return history, waiting


def send_warmed(reader: Reader, history: History, waiting: bytes) -> None:
    """It counts only once its last message is there, and then replaces any earlier one."""
    settings, topic, source = reader.cluster.settings, reader.cluster.topics.warm, event_source(reader)
    name, offset, slices = uuid.uuid4().hex[:16], reader.cluster.span(topic, 0).stop, history.slices()

    def pieces() -> Iterator[list[Outgoing]]:
        yield split(msgpack.packb([waiting]), "waiting", f"{name}-waiting")
        for number in range(slices):
            yield split(history.take_slice(number, slices), f"slice/{number}", f"{name}-{number}")
        note = msgpack.packb([name, history.specification.to_dict(), offset, 1 + slices])
        yield [Outgoing(WARMED_KEY, note, {}), source.message()]  # the source again, to be found near the end

    unsent = pieces()
    while part := list(islice(unsent, _PIECES_A_TRANSACTION)):
        with transaction(settings, "warm") as producer:
            send(producer, topic, 0, [message for piece in part for message in piece])


def kinds_without_history(wanted: Specification, held: Iterable[Specification]) -> list[Kind]:
    known = {kind for each in held for kind in wanted.kinds_shared_with(each)}
    return [kind for kind in wanted.kinds if kind not in known]


def name_kinds(kinds: list[Kind]) -> str:
    """A new entity's pairs go without saying."""
    entities = [kind[0] for kind in kinds if len(kind) == 1]
    return ", ".join(entities or [" with ".join(kind) for kind in kinds])
