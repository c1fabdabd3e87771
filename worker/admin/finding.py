"""Find records by id, so that a verdict can carry its record."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import closing

import numpy as np
from confluent_kafka import Message

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.partitioner import partitions_of
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.kafka.messages.events import Event, unpack_event
from ccrwatch.worker.kafka.messages.records import parse_records
from ccrwatch.worker.kafka.reader import Reader

_FIRST_WINDOW = 4096  # offsets
_NEARBY = 20_000  # offsets that take less time to read through than to seek past


class RecordFinder:
    """`records` fills up with each id's message value, as places are searched."""

    def __init__(self, reader: Reader, model: Model, ids: Collection[str]) -> None:
        self.records: dict[str, bytes] = {}
        self.missing = set(ids)
        self.expired: set[str] = set()  # scored, with no alert, and no longer in the input
        self._reader, self._model = reader, model
        self._cluster, self._topics = reader.cluster, reader.cluster.topics

    def search_at(self, partition: int, offset: int) -> None:
        topic = self._topics.transactions
        span = self._cluster.spans(topic).get(partition)
        if span is None or offset not in span:
            held = (
                "no such partition"
                if span is None
                else f"offsets {span.start} to {span.stop - 1}"
                if span
                else "nothing"
            )
            raise InputError(f"{topic} has no record at {partition}:{offset}; there it holds {held}")
        self._search_input({partition: range(offset, offset + 1)})

    def search_day(self, day: int) -> None:
        """A record is published on its day or, in a replay, at any time; the likely part comes first."""
        topic = self._topics.transactions
        spans = self._cluster.spans(topic)
        starts = self._cluster.offsets_at(topic, spans, (day - 1) * DAY_MS)
        self._search_input({each: range(starts[each], span.stop) for each, span in spans.items()}, day)
        self._search_input({each: range(span.start, starts[each]) for each, span in spans.items()}, day)

    def search_events(self) -> None:
        """An alert holds its record, and any other event says where the record is."""
        places: dict[int, dict[int, str]] = {}
        for event in self._latest_events():
            if isinstance(event.get("record"), bytes):
                self._found(event["id"], event["record"])
            else:
                places.setdefault(event["partition"], {})[event["offset"]] = event["id"]
        spans = self._cluster.spans(self._topics.transactions) if places else {}
        for partition, ids in places.items():
            held = np.array(sorted(offset for offset in ids if offset in spans.get(partition, ())), np.int64)
            for group in np.split(held, np.flatnonzero(np.diff(held) > _NEARBY) + 1) if len(held) else []:
                self._search_input({partition: range(group[0], group[-1] + 1)})
            self.expired |= self.missing.intersection(ids.values())

    def search_unscored(self) -> None:
        """Records that wait for a worker have no event yet."""
        if self.missing:
            spans = self._cluster.spans(self._topics.transactions)
            committed = self._reader.committed(spans)
            self._search_input(
                {
                    each: range(max(span.start, committed[each].offset), span.stop)
                    for each, span in spans.items()
                }
            )

    def search_cases(self) -> None:
        """An earlier verdict holds the record for ever."""
        if self.missing:
            self._search(self._topics.cases, self._reader.decided_spans(self._topics.cases))

    def _latest_events(self) -> Iterator[Event]:
        """Reads back from the end, and only the partitions that the ids belong to."""
        topic, wanted = self._topics.alerts, {each.encode() for each in self.missing}
        if not wanted:
            return
        spans, length = self._reader.decided_spans(topic), _FIRST_WINDOW
        homes = set(partitions_of(np.array(list(wanted), np.bytes_), len(spans)).tolist())
        # Other partitions come last: an id has moved only if the topic has gained partitions.
        for unread in (
            {each: spans[each] for each in homes},
            {each: spans[each] for each in spans.keys() - homes},
        ):
            while wanted and any(unread.values()):
                window = {each: span[-length:] for each, span in unread.items()}
                values = {
                    key: message.value()
                    for _, messages in self._reader.read(topic, window)
                    for message in messages
                    if (key := message.key()) in wanted
                }
                wanted -= values.keys()
                yield from filter(None, map(unpack_event, values.values()))
                unread, length = {each: span[:-length] for each, span in unread.items()}, length * 2

    def _search_input(self, spans: dict[int, range], day: int | None = None) -> None:
        self._search(self._topics.transactions, spans, day)

    def _search(self, topic: str, spans: dict[int, range], day: int | None = None) -> None:
        wanted = {each.encode() for each in self.missing}
        with closing(self._reader.read(topic, spans if wanted else {})) as runs:
            for _, messages in runs:
                self._take(messages, wanted, day)
                if not self.missing:
                    return

    def _take(self, messages: list[Message], wanted: set[bytes], day: int | None) -> None:
        parsed = parse_records(messages, self._model.layout, self._model.features)
        for row, record_id in enumerate(parsed.batch.ids.tolist()):
            if record_id in wanted and day in (None, self._model.policy.day(int(parsed.batch.times_ms[row]))):
                self._found(record_id.decode(), parsed.messages[row].value() or b"")

    def _found(self, record_id: str, record: bytes) -> None:
        self.records[record_id] = record
        self.missing.discard(record_id)
