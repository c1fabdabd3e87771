"""The history topic: an entry for each transaction, with what changed and a slice of the whole state.

The slices go round the state, so a restore reads only as far back as one whole *cycle* of them. Keys
repeat every few cycles, so compaction keeps the topic bounded. An *epoch* begins with a cycle of
slices alone, when a history starts or gains entities from `warm`.
"""

from __future__ import annotations

import uuid
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import msgpack

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.history import History
from ccrwatch.model.core.envelope import NewerFormatError
from ccrwatch.model.scoring.fitted import refusing_nonsense
from ccrwatch.worker.kafka.messages.chunks import Outgoing, Whole, split

KEPT_CYCLES = 4
CYCLE = 2**16  # progress is counted in these parts of a cycle

_VERSION = 1
_MARKS_A_CYCLE = 8
_LEAST_CYCLE_BYTES = 128 * 2**20  # of changes; an audit reaches back two or three cycles
_LEAST_ENTRY_BYTES = 8192  # what an entry costs a restore, however little it holds
_BASE_BYTES_AN_ENTRY = 16 * 2**20


class Mark(NamedTuple):
    """An entry that a restore may start from, since it holds all the waiting verdicts."""

    progress: int  # of the slices before it
    number: int
    offset: int  # it lies at or after this


@dataclass
class HistoryPosition:
    """How far the stage has come, after an entry."""

    topic_ids: dict[str, str]  # of the raw topic, and by role
    raw_offsets: list[int]
    cases_offset: int
    model_position: int
    events: int = 0  # that have become records
    dead_run: int = 0  # dead letters since the last event; negative once a person has let the run through
    is_paused: bool = False  # by that run
    epoch: str = ""
    entries: int = 0  # in this epoch
    progress: int = 0  # of the slices in this epoch
    slot: int = 0  # of the current cycle's keys
    cycle_start: int = 0  # the number of its first entry
    unpaid_bytes: int = 0  # of changes that no slice has followed yet
    marks: list[Mark] = field(default_factory=list)  # the first is the one to restore from

    @property
    def has_base(self) -> bool:
        """Whether the epoch's first cycle is complete. Until then, a restore passes over the epoch."""
        return self.progress >= CYCLE


class Step(NamedTuple):
    """Events and verdicts in the order that the history took them, so that an audit can repeat it."""

    starts: list[int]  # in the raw topic, by partition
    stops: list[int]
    partitions: bytes  # of each event, as uint16
    model_position: int
    heard: bytes  # verdicts that began to wait before it, packed
    taken: int  # how many fell due in it


class Entry(NamedTuple):
    position: HistoryPosition
    waiting: bytes | None  # all the verdicts that wait after its steps, if it is a mark
    steps: list[Step]
    pieces: list[bytes]  # for `History.load`
    published_ms: int = 0


class ChangelogWriter:
    def __init__(self, position: HistoryPosition) -> None:
        self.position = position

    def begin_epoch(self) -> None:
        position = self.position
        position.epoch, position.slot = uuid.uuid4().hex[:16], (position.slot + 1) % KEPT_CYCLES
        position.entries = position.progress = position.cycle_start = position.unpaid_bytes = 0
        position.marks = []

    @property
    def is_mark_due(self) -> bool:
        marks, progress = self.position.marks, self.position.progress
        if not marks or not self.position.has_base:
            return not marks
        return progress // (CYCLE // _MARKS_A_CYCLE) > marks[-1].progress // (CYCLE // _MARKS_A_CYCLE)

    def entry(self, history: History, waiting: bytes | None, steps: list[Step], end: int) -> list[Outgoing]:
        """`waiting` is needed if `is_mark_due`. The topic reaches at least to `end`."""
        position = self.position
        key = f"{position.slot}/{position.entries - position.cycle_start}"
        if waiting is not None:
            position.marks.append(Mark(position.progress, position.entries, end))
        pieces = [history.take_changes()]
        position.unpaid_bytes += max(len(pieces[0]), _LEAST_ENTRY_BYTES)
        pieces += self._slices(history)
        position.entries += 1
        if position.progress and position.progress % CYCLE == 0 and len(pieces) > 1:
            position.slot, position.cycle_start = (position.slot + 1) % KEPT_CYCLES, position.entries
        while position.marks[1:] and position.marks[1].progress <= position.progress - CYCLE:
            del position.marks[0]
        content = msgpack.packb([_VERSION, asdict(position), waiting, steps, pieces])
        headers = {"epoch": position.epoch, "crc": str(zlib.crc32(content))}
        return split(content, key, f"{position.epoch}-{position.entries}", **headers)

    def _slices(self, history: History) -> Iterator[bytes]:
        """As many bytes as there were of changes, or fewer of a small state; none past a cycle's end."""
        position, state_bytes = self.position, history.slices(2**16) * 2**16
        slices = min(max(1 << (history.slices() - 1).bit_length(), _MARKS_A_CYCLE), CYCLE)
        if not position.has_base:
            position.unpaid_bytes = _BASE_BYTES_AN_ENTRY
        cycle_bytes = max(state_bytes, _LEAST_CYCLE_BYTES * position.has_base)
        while True:
            done = position.progress % CYCLE
            parts = min(CYCLE // slices, done & -done or CYCLE)  # each slice starts where the last one ended
            if position.unpaid_bytes < (price := cycle_bytes * parts // CYCLE):
                return
            position.unpaid_bytes -= price
            position.progress += parts
            yield history.take_slice(done // parts, CYCLE // parts)
            if position.progress % CYCLE == 0:
                position.unpaid_bytes = 0
                return


def parse_entry(whole: Whole) -> Entry:
    if whole.content is None or whole.headers.get("crc") != str(zlib.crc32(whole.content)):
        raise InputError(f"the entry at offset {whole.position} is damaged")
    with refusing_nonsense("history's entry"):
        fields: list[Any] = msgpack.unpackb(whole.content)
        if fields[0] > _VERSION:
            raise NewerFormatError(f"the history has format version {fields[0]}: upgrade ccrwatch")
        _, position, waiting, steps, pieces = fields
        position = HistoryPosition(**position | {"marks": [Mark(*each) for each in position["marks"]]})
        return Entry(position, waiting, [Step(*each) for each in steps], pieces, whole.published_ms)
