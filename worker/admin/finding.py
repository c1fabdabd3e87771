"""Find records by id, so that a verdict can carry its record."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from confluent_kafka import Message

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.partitioner import partitions_of
from ccrwatch.model.scoring.policy import Policy
from ccrwatch.worker.casebook.entries import Alert
from ccrwatch.worker.casebook.sources import AlertSource
from ccrwatch.worker.kafka.messages.cases import HeldRecord, held_record
from ccrwatch.worker.kafka.messages.columns import Messages
from ccrwatch.worker.kafka.messages.events import unpack_event
from ccrwatch.worker.kafka.messages.records import parse_records
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.kafka.recipes import Recipes

_NEARBY = 20_000  # offsets that take less time to read through than to seek past
_MANY_IDS = 1000  # their records lie all over the input, so their events would save no reading

Place = tuple[int, int]  # a partition of the input, and an offset


class Sighting(NamedTuple):
    place: Place | None  # None for a record that only an earlier verdict or a file holds
    time_ms: int
    record: HeldRecord | None  # None if it was scored with no alert, and is no longer in the input


class Search:
    """Under any recipe that was ever live. It goes on past an id's first record: another may follow."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._cluster, self._topics = reader, reader.cluster, reader.cluster.topics
        self._recipes = Recipes().catch_up(reader)
        self._policy = Policy(zone=self._recipes.zone)
        self._sightings: dict[str, dict[Place | None, Sighting]] = {}
        self._scored_by: dict[Place, str] = {}  # the recipe, where an event tells it

    def at(self, record_id: str, place: Place) -> list[Sighting]:
        """The record at this place, if it has this id. An alert holds its record past the input's expiry."""
        (partition, offset), topic = place, self._topics.transactions
        span = self._cluster.spans(topic).get(partition)
        if span is not None and offset in span:
            self._input({record_id}, {partition: range(offset, offset + 1)})
            return self._distinct(record_id)
        self._events({record_id})
        if sighting := self._sightings.get(record_id, {}).get(place):
            return [sighting]
        held = f"offsets {span.start} to {span.stop - 1}" if span else "nothing"
        why = "there is no such partition" if span is None else f"there it holds {held}"
        raise InputError(f"{topic} has no record at {partition}:{offset}; {why}")

    def find(self, ids: Collection[str], day: int | None, is_file: bool) -> dict[str, list[Sighting]]:
        """Each id's records: none, one, or several if it was reused. Those of `day` are preferred."""
        wanted = set(ids)
        if day is not None:
            self._day(wanted, day)
            wanted -= self._sightings.keys()
        if wanted and is_file and (len(wanted) >= _MANY_IDS or self._has_few_events()):
            self._input(wanted, self._cluster.spans(self._topics.transactions))
            self._flagged(wanted)
        else:
            self._unscored(wanted)  # first, since a worker may score it while we look
            self._events(wanted)
        self._cases({each for each in wanted if not any(seen.record for seen in self._distinct(each))})
        return {each: self._distinct(each, day) for each in ids}

    def in_verdicts(self, ids: Collection[str]) -> dict[str, list[Sighting]]:
        """Only among the records that earlier verdicts hold."""
        self._cases(set(ids))
        return {each: self._distinct(each) for each in ids}

    def _distinct(self, record_id: str, day: int | None = None) -> list[Sighting]:
        """In order of time. A record that was merely sent twice counts once."""
        seen = sorted(self._sightings.get(record_id, {}).values(), key=lambda each: each.time_ms)
        if day is not None:
            seen = [each for each in seen if self._policy.day(each.time_ms) == day] or seen
        held_times = {each.time_ms for each in seen if each.record}
        by_content = {
            (each.time_ms, each.record and self._codes(each.record)): each
            for each in seen
            if each.record or each.time_ms not in held_times
        }
        return list(by_content.values())

    def _has_few_events(self) -> bool:
        """As with `emit = "alerts"`."""
        events, records = (
            sum(map(len, self._cluster.spans(topic).values()))
            for topic in (self._topics.alerts, self._topics.transactions)
        )
        return events < records / 2

    def _day(self, ids: set[str], day: int) -> None:
        """A record is published near its day or, in a replay, at any time; the likely part comes first."""
        topic = self._topics.transactions
        spans = self._cluster.spans(topic)
        starts, stops = (self._cluster.offsets_at(topic, spans, (day + days) * DAY_MS) for days in (-1, 3))
        for part in (
            {each: range(starts[each], stops[each]) for each in spans},
            {each: range(stops[each], span.stop) for each, span in spans.items()},
            {each: range(span.start, starts[each]) for each, span in spans.items()},
        ):
            self._input(ids - self._sightings.keys(), part, day)

    def _unscored(self, ids: set[str]) -> None:
        """Records that wait for a worker have no event yet."""
        if ids:
            spans = self._cluster.spans(self._topics.transactions)
            committed = self._reader.committed(spans)
            starts = {each: max(span.start, committed[each].offset) for each, span in spans.items()}
            self._input(ids, {each: range(starts[each], span.stop) for each, span in spans.items()})

    def _flagged(self, ids: set[str]) -> None:
        source = AlertSource(self._reader, self._recipes)
        for alert in (*source.flagged(), *source.earlier()):
            if alert.id in ids:
                self._sightings.setdefault(alert.id, {})[alert.place] = _sighting_of(alert)

    def _events(self, ids: set[str]) -> None:
        """An alert holds its record, and any other event says where the record is."""
        offsets: dict[int, set[int]] = {}
        for packed in self._events_of(ids):
            if event := unpack_event(packed):
                place = event["partition"], event["offset"]
                self._scored_by[place] = recipe = self._recipes.by_model.get(str(event.get("model")), "")
                alert = Alert.of(packed, recipe, 0)
                sighting = _sighting_of(alert) if alert else Sighting(place, event["time"], None)
                if not self._sightings.setdefault(event["id"], {}).setdefault(place, sighting).record:
                    offsets.setdefault(event["partition"], set()).add(event["offset"])
        spans = self._cluster.spans(self._topics.transactions) if offsets else {}
        for partition, wanted in offsets.items():
            held = np.array(sorted(each for each in wanted if each in spans.get(partition, ())), np.int64)
            for group in np.split(held, np.flatnonzero(np.diff(held) > _NEARBY) + 1) if len(held) else []:
                self._input(ids, {partition: range(group[0], group[-1] + 1)})

    def _cases(self, ids: set[str]) -> None:
        """An earlier verdict holds its record for ever, and the last one settles which record is meant."""
        spans = self._reader.decided_spans(self._topics.cases) if ids else {}
        for record_id, sighting in self._records(self._topics.cases, ids, spans):
            self._sightings[record_id] = {None: sighting._replace(place=None)}

    def _input(self, ids: set[str], spans: dict[int, range], day: int | None = None) -> None:
        for record_id, sighting in self._records(self._topics.transactions, ids, spans):
            if day is None or day == self._policy.day(sighting.time_ms):
                self._sightings.setdefault(record_id, {})[sighting.place] = sighting

    def _events_of(self, ids: set[str]) -> Iterator[bytes | None]:
        if not ids:
            return
        topic, keys = self._topics.alerts, {each.encode() for each in ids}
        spans = self._reader.decided_spans(topic)
        homes = set(partitions_of(np.array(list(keys), np.bytes_), len(spans)).tolist())
        # An id's events are in other partitions only if the topic has gained some.
        for partitions in (homes, spans.keys() - homes):
            for _, messages in self._reader.read(topic, {each: spans[each] for each in partitions}):
                yield from [message.value() for message in messages if message.key() in keys]
            if ids <= self._sightings.keys():
                return

    def _records(self, topic: str, ids: set[str], spans: dict[int, range]) -> Iterator[tuple[str, Sighting]]:
        """Only a message that starts with a wanted id is parsed."""
        keys = {each.encode() for each in ids}
        widths = {form.layout.id_bytes for form in self._recipes.forms.values()}
        for partition, messages in self._reader.read(topic, spans if ids else {}):
            hits = {
                row
                for width in widths
                for row, value in enumerate(map(Message.value, messages))
                if value and value[:width].strip(b" ") in keys
            }
            for message in (messages[row] for row in sorted(hits)):
                place = partition, message.offset() or 0
                scored_by = self._scored_by.get(place) if topic == self._topics.transactions else None
                record = held_record(message, scored_by or self._recipes.live_at(message.timestamp()[1]))
                if form := self._recipes.forms.get(record.recipe):
                    batch = parse_records(Messages.of([message]), form.layout, form.features).batch
                    if len(batch) and batch.ids[0] in keys:
                        yield batch.ids[0].decode(), Sighting(place, batch.times_ms.item(0), record)

    def _codes(self, record: HeldRecord) -> bytes:
        """A message may leave off unused slots and the terminator."""
        layout = (self._recipes.forms.get(record.recipe) or self._recipes.latest_first()[0]).layout
        return record.value[layout.prefix_bytes :].removesuffix(layout.terminator.encode()).rstrip(b"\0")


def _sighting_of(alert: Alert) -> Sighting:
    return Sighting(alert.place, alert.time_ms, alert.record)
