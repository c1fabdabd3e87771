"""Find records by id, so that a verdict can carry its record."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.partitioner import partitions_of
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.kafka.messages.events import Event, unpack_event
from ccrwatch.worker.kafka.messages.records import parse_records
from ccrwatch.worker.kafka.reader import Reader

_NEARBY = 20_000  # offsets that take less time to read through than to seek past

Place = tuple[int, int]  # a partition of the input, and an offset


class Sighting(NamedTuple):
    place: Place | None  # None for a record that only an earlier verdict holds
    time_ms: int
    record: bytes | None  # None if it was scored with no alert, and is no longer in the input


def find_at(reader: Reader, model: Model, record_id: str, place: Place) -> list[Sighting]:
    """The record at this place, if it has this id. An alert holds its record after the input has expired."""
    (partition, offset), topic = place, reader.cluster.topics.transactions
    span, search = reader.cluster.spans(topic).get(partition), _Search(reader, model)
    if span is not None and offset in span:
        search.input({record_id}, {partition: range(offset, offset + 1)})
        return search.distinct(record_id)
    search.events({record_id})
    if sighting := search.sightings.get(record_id, {}).get(place):
        return [sighting]
    held = f"offsets {span.start} to {span.stop - 1}" if span else "nothing"
    why = "there is no such partition" if span is None else f"there it holds {held}"
    raise InputError(f"{topic} has no record at {partition}:{offset}; {why}")


def find(reader: Reader, model: Model, ids: Collection[str], day: int | None) -> dict[str, list[Sighting]]:
    """Each id's different records: none, one, or several if it was reused. Those of `day` are preferred."""
    search, wanted = _Search(reader, model), set(ids)
    if day is not None:
        search.day(wanted, day)
        wanted -= search.sightings.keys()
    search.unscored(wanted)  # first, since a worker may score it while we look
    search.events(wanted)
    search.cases({each for each in wanted if not any(seen.record for seen in search.distinct(each))})
    return {each: search.distinct(each, day) for each in ids}


class _Search:
    """No search stops at an id's first record, since another may follow."""

    def __init__(self, reader: Reader, model: Model) -> None:
        self.sightings: dict[str, dict[Place | None, Sighting]] = {}
        self._reader, self._model = reader, model
        self._cluster, self._topics = reader.cluster, reader.cluster.topics

    def distinct(self, record_id: str, day: int | None = None) -> list[Sighting]:
        """In order of time. A record that was merely sent twice counts once."""
        seen = sorted(self.sightings.get(record_id, {}).values(), key=lambda each: each.time_ms)
        seen = [each for each in seen if self._model.policy.day(each.time_ms) == day] or seen
        held_times = {each.time_ms for each in seen if each.record}
        by_content = {
            (each.time_ms, self._codes(each.record or b"")): each
            for each in seen
            if each.record or each.time_ms not in held_times
        }
        return list(by_content.values())

    def day(self, ids: set[str], day: int) -> None:
        """A record is published near its day or, in a replay, at any time; the likely part comes first."""
        topic = self._topics.transactions
        spans = self._cluster.spans(topic)
        starts, stops = (self._cluster.offsets_at(topic, spans, (day + days) * DAY_MS) for days in (-1, 3))
        for part in (
            {each: range(starts[each], stops[each]) for each in spans},
            {each: range(stops[each], span.stop) for each, span in spans.items()},
            {each: range(span.start, starts[each]) for each, span in spans.items()},
        ):
            self.input(ids - self.sightings.keys(), part, day)

    def unscored(self, ids: set[str]) -> None:
        """Records that wait for a worker have no event yet."""
        if ids:
            spans = self._cluster.spans(self._topics.transactions)
            committed = self._reader.committed(spans)
            starts = {each: max(span.start, committed[each].offset) for each, span in spans.items()}
            self.input(ids, {each: range(starts[each], span.stop) for each, span in spans.items()})

    def events(self, ids: set[str]) -> None:
        """An alert holds its record, and any other event says where the record is."""
        offsets: dict[int, set[int]] = {}
        for event in self._events_of(ids):
            place, record = (event["partition"], event["offset"]), event.get("record")
            sighting = Sighting(place, event["time"], record if isinstance(record, bytes) else None)
            if not self.sightings.setdefault(event["id"], {}).setdefault(place, sighting).record:
                offsets.setdefault(event["partition"], set()).add(event["offset"])
        spans = self._cluster.spans(self._topics.transactions) if offsets else {}
        for partition, wanted in offsets.items():
            held = np.array(sorted(each for each in wanted if each in spans.get(partition, ())), np.int64)
            for group in np.split(held, np.flatnonzero(np.diff(held) > _NEARBY) + 1) if len(held) else []:
                self.input(ids, {partition: range(group[0], group[-1] + 1)})

    def cases(self, ids: set[str]) -> None:
        """An earlier verdict holds its record for ever, and the last one settles which record is meant."""
        spans = self._reader.decided_spans(self._topics.cases) if ids else {}
        for record_id, sighting in self._records(self._topics.cases, ids, spans):
            self.sightings[record_id] = {None: sighting._replace(place=None)}

    def input(self, ids: set[str], spans: dict[int, range], day: int | None = None) -> None:
        for record_id, sighting in self._records(self._topics.transactions, ids, spans):
            if day in (None, self._model.policy.day(sighting.time_ms)):
                self.sightings.setdefault(record_id, {})[sighting.place] = sighting

    def _events_of(self, ids: set[str]) -> Iterator[Event]:
        if not ids:
            return
        topic, keys = self._topics.alerts, {each.encode() for each in ids}
        spans = self._reader.decided_spans(topic)
        homes = set(partitions_of(np.array(list(keys), np.bytes_), len(spans)).tolist())
        # An id's events are in other partitions only if the topic has gained some.
        for partitions in (homes, spans.keys() - homes):
            for _, messages in self._reader.read(topic, {each: spans[each] for each in partitions}):
                values = [message.value() for message in messages if message.key() in keys]
                yield from filter(None, map(unpack_event, values))
            if ids <= self.sightings.keys():
                return

    def _records(self, topic: str, ids: set[str], spans: dict[int, range]) -> Iterator[tuple[str, Sighting]]:
        for partition, messages in self._reader.read(topic, spans if ids else {}):
            parsed = parse_records(messages, self._model.layout, self._model.features)
            for row, record_id in enumerate(map(bytes.decode, parsed.batch.ids.tolist())):
                if record_id in ids:
                    place, time_ms = (partition, parsed.offsets.item(row)), parsed.batch.times_ms.item(row)
                    yield record_id, Sighting(place, time_ms, parsed.messages[row].value())

    def _codes(self, record: bytes) -> bytes:
        """A message may leave off unused slots and the terminator."""
        layout = self._model.layout
        return record[layout.prefix_bytes :].removesuffix(layout.terminator.encode()).rstrip(b"\0")
