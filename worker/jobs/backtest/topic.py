"""A topic's partitions as one stream in time order. It only reads: no group, no commit, no write."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np
from confluent_kafka import Message

from ccrwatch.ingest.batch import DAY_MS, Batch
from ccrwatch.ingest.bounds import Range
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.ccr.records import with_slots
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Ints
from ccrwatch.ingest.times import format_time
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.kafka.messages.columns import Messages
from ccrwatch.worker.kafka.messages.records import parse_for, parse_records
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.kafka.time_order import NEVER_MS, PartitionClock
from ccrwatch.worker.replay.stream import Chunk, join_widened

_WINDOW_BYTES, _WINDOW_OFFSETS, _FEWEST_OFFSETS = 32 << 20, 200_000, 256  # held at once, of all partitions
_LOOK_BACK_OFFSETS = 64


@dataclass
class _Partition:
    unread: range
    held: Batch | None = None
    places_ms: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # of the held, in the merge
    clock: PartitionClock = field(default_factory=PartitionClock)
    first_ms: int | None = None

    def hold(self, batch: Batch, times: Range) -> None:
        self.first_ms = int(batch.times_ms[0]) if self.first_ms is None else self.first_ms
        places_ms = self.clock.places_ms(batch.times_ms, is_last=not self.unread)
        if not (is_wanted := times.holds(batch.times_ms)).all():
            batch, places_ms = batch[is_wanted], places_ms[is_wanted]
        self.held = join_widened([self.held, batch]) if self.held else batch
        self.places_ms = np.concatenate([self.places_ms, places_ms])

    def take(self, until_ms: int) -> tuple[Batch, Ints] | None:
        held, places_ms, count = self.held, self.places_ms, self.places_ms.searchsorted(until_ms, "right")
        if not held or not count:
            return None
        self.held, self.places_ms = held[count:], places_ms[count:]
        return held[:count], places_ms[:count]


def _by_partition(
    topic: str, kept: Mapping[int, range], offsets: Mapping[int | None, slice]
) -> dict[int, slice]:
    if absent := offsets.keys() - {None, *kept}:
        raise InputError(f"--offsets: {topic} has no partition {absent.pop()}; it has {len(kept)}")
    return {each: offsets.get(each, offsets.get(None, slice(0, 0 if offsets else None))) for each in kept}


def asked_spans(
    topic: str, kept: Mapping[int, range], offsets: Mapping[int | None, slice]
) -> dict[int, range]:
    """What --offsets leave of each partition."""
    return {
        each: range(
            max(kept[each].start, asked.start),
            kept[each].stop if asked.stop is None else min(kept[each].stop, asked.stop),
        )
        for each, asked in _by_partition(topic, kept, offsets).items()
    }


def holds_raw_events(reader: Reader, topic: str, layout: Layout) -> bool:
    """By its first messages: none is a record, and some start as JSON objects or Avro do."""
    if not reader.cluster.find(topic):
        return False
    spans = {each: span[:_LOOK_BACK_OFFSETS] for each, span in reader.cluster.spans(topic).items()}
    messages = [message for _, some in reader.read(topic, spans) for message in some]
    starts = {(message.value() or b"").lstrip()[:1] for message in messages}
    return bool(starts & {b"{", b"\0"}) and not parse_records(Messages.of(messages), layout, 0).batch


class TopicStream:
    def __init__(
        self,
        reader: Reader,
        topic: str,
        layout: Layout,
        times: Range,
        offsets: Mapping[int | None, slice],
        model: Model | None = None,
    ) -> None:
        """`offsets` are by partition, and those under None hold for every other.

        With a `model`, records have its features, and the details that a worker would read for it.
        """
        if not reader.cluster.find(topic):
            raise InputError(f"topic {topic} does not exist at {reader.cluster.settings.bootstrap}")
        self.name = topic
        self._reader, self._layout, self._times, self._offsets = reader, layout, times, offsets
        self._model = replace(model, layout=layout) if model else None
        self._kept = reader.cluster.spans(topic)
        self.partitions = len(self._kept)
        self._asked = _by_partition(topic, self._kept, offsets)
        self._spans = self._choose_spans()
        self._parts = {partition: _Partition(span) for partition, span in self._spans.items()}
        self.refused: Counter[str] = Counter()

    @property
    def share_read(self) -> float:
        return 1 - sum(len(part.unread) for part in self._parts.values()) / (
            sum(map(len, self._spans.values())) or 1
        )

    def chunks(self, features: int, all_slots: bool = False) -> Iterator[Chunk]:
        """With `all_slots`, a chunk has all the slots that its records fill, and `features` at least."""
        window = min(_WINDOW_BYTES // (self._layout.prefix_bytes + features), _WINDOW_OFFSETS)
        while any(part.unread for part in self._parts.values()):
            self._read(max(window // self.partitions, _FEWEST_OFFSETS), features, all_slots)
            yield from self._merge()

    def earlier(self, features: int, since_ms: int) -> Iterator[Chunk]:
        if before := self._times.before(since_ms):
            stream = TopicStream(self._reader, self.name, self._layout, before, self._offsets, self._model)
            yield from stream.chunks(features)

    def notes(self) -> list[str]:
        notes = []
        if cut := [partition for partition in self._kept if self._is_cut(partition)]:
            firsts_ms = [first_ms for each in cut if (first_ms := self._parts[each].first_ms) is not None]
            whole = f"; it is whole from {format_time(max(firsts_ms))}" if firsts_ms else ""
            notes.append(f"Retention has cut the range in {len(cut)} of {self.partitions} partitions{whole}.")
        if self.refused:
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in sorted(self.refused.items()))
            recipe = f" (the model's recipe is {self._layout.recipe})" * ("wrong_recipe" in self.refused)
            notes.append(f"Left out messages that a worker would refuse as dead letters: {reasons}{recipe}.")
        return notes

    def _choose_spans(self) -> dict[int, range]:
        spans, starts = {}, self._starts_by_time()
        for partition, span in asked_spans(self.name, self._kept, self._offsets).items():
            share = span[slice(*self._times.positions(len(span)))]
            spans[partition] = range(max(share.start, starts.get(partition, 0)), share.stop)
        return spans

    def _starts_by_time(self) -> dict[int, int]:
        """The broker finds offsets by time of publication, which should be later than a record's own."""
        if not isinstance(start_ms := self._times.start, int):
            return {}
        starts = self._reader.cluster.offsets_at(self.name, self._kept, start_ms - DAY_MS)
        before = {
            each: range(kept.start, starts[each])[-_LOOK_BACK_OFFSETS:] for each, kept in self._kept.items()
        }
        for partition, messages in self._reader.read(self.name, before):
            if (parse_records(Messages.of(messages), self._layout, 0).batch.times_ms >= start_ms).any():
                starts[partition] = 0  # these were published ahead of their own time
        return starts

    def _read(self, window: int, features: int, all_slots: bool) -> None:
        """Top up the partitions that hold little, by windows of offsets that no fetch can change."""
        low = {
            each: part for each, part in self._parts.items() if part.unread and len(part.places_ms) < window
        }
        spans = {partition: part.unread[:window] for partition, part in low.items()}
        batches: dict[int, list[Batch]] = {partition: [] for partition in low}
        for partition, messages in self._reader.read(self.name, spans):
            if batch := (self._parse_all_slots if all_slots else self._parse)(messages, features):
                batches[partition].append(batch)
        for partition, part in low.items():
            part.unread = part.unread[window:]
            if batches[partition]:
                part.hold(join_widened(batches.pop(partition)), self._times)
            if (
                isinstance(stop_ms := self._times.stop, int)
                and part.clock.event_time.now_ms >= stop_ms + DAY_MS
            ):
                part.unread = range(0)

    def _parse(self, messages: list[Message], features: int) -> Batch:
        model, run = self._model, Messages.of(messages)
        parsed = parse_for(model, run) if model else parse_records(run, self._layout, features)
        self.refused.update(refused.reason for refused in parsed.refused)
        return parsed.batch

    def _parse_all_slots(self, messages: list[Message], features: int) -> Batch:
        layout, batches = self._layout, []
        for size, alike in groupby(messages, len):
            slots = size - layout.prefix_bytes - len(layout.terminator) * (size == layout.record_bytes)
            batch = self._parse(list(alike), max(slots, features))
            filled = np.flatnonzero(batch.codes.any(axis=0))[-1:] + 1
            batches.append(with_slots(batch, max([features, *filled.tolist()])))
        return join_widened(batches)

    def _merge(self) -> Iterator[Chunk]:
        """All that no unread record can come before."""
        bar_ms = min(
            (part.clock.reached_ms for part in self._parts.values() if part.unread), default=NEVER_MS
        )
        chunks, places_ms = [], []
        for partition, part in self._parts.items():
            if taken := part.take(bar_ms):
                batch, places = taken
                chunks.append(Chunk(batch, np.full(len(batch), partition)))
                places_ms.append(places)
        if chunks:
            yield Chunk.join(chunks).where(np.argsort(np.concatenate(places_ms), kind="stable"))

    def _is_cut(self, partition: int) -> bool:
        kept, first_ms, start = self._kept[partition], self._parts[partition].first_ms, self._times.start
        if self._spans[partition].start > kept.start or self._asked[partition].start >= kept.start:
            return False
        if self._asked[partition].stop == 0:
            return False
        return not isinstance(start, int) or first_ms is None or first_ms > start
