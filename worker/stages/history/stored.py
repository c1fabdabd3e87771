"""Read the history topic."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.history import History, Specification
from ccrwatch.worker.kafka.messages.chunks import Whole, assemble
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.stages.history.changelog import Entry, HistoryPosition, parse_entry
from ccrwatch.worker.stages.history.verdicts import PendingVerdicts

_FIRST_WINDOW = 4  # offsets


class Changelog:
    def __init__(self, reader: Reader) -> None:
        self._reader, self._topic = reader, reader.cluster.topics.history
        # Up to the undecided end: the last owner's open transaction may yet be committed.
        self.span = reader.cluster.span(self._topic, 0, undecided=True)

    def last_position(self) -> HistoryPosition | None:
        """After the last entry of the last epoch that has its base."""
        length = _FIRST_WINDOW
        while True:
            last = None
            for whole in self.wholes(self.span.stop - length):
                if whole.content is not None and (position := parse_entry(whole).position).has_base:
                    last = position
            if last or length >= len(self.span):
                return last
            length *= 4

    def wholes(self, offset: int = 0) -> Iterator[Whole]:
        span = range(max(offset, self.span.start), self.span.stop)
        with closing(self._reader.messages(self._topic, 0, span)) as messages:
            yield from assemble(messages)

    def load(
        self, position: HistoryPosition, specification: Specification
    ) -> tuple[History, PendingVerdicts]:
        mark = position.marks[0]
        loading, number = Loading(specification), mark.number
        for whole in self.wholes(mark.offset):
            if whole.name == f"{position.epoch}-{number + 1}":
                loading.take(parse_entry(whole))
                number += 1
        if number != position.entries:
            raise InputError(f"entry {number} of {self._topic} is missing")
        return loading.history, loading.pending


class Loading:
    """From a mark on, entry by entry."""

    def __init__(self, specification: Specification) -> None:
        self.history, self.pending = History(specification), PendingVerdicts(specification.entities)

    def take(self, entry: Entry) -> None:
        for piece in entry.pieces:
            self.history.load(piece)
        if entry.waiting is not None:
            self.pending.drop(len(self.pending))
            self.pending.add(entry.waiting)
            return
        for step in entry.steps:
            self.pending.add(step.heard)
            self.pending.drop(step.taken)
