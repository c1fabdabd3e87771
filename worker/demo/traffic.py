"""The bank's systems: payments go out as JSON events, and chargebacks follow days later."""

from __future__ import annotations

from collections.abc import Iterable

import polars as pl

from ccrwatch.ingest.verdict import Verdict
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.admin.labelling import publish_verdicts
from ccrwatch.worker.admin.publishing import Sender
from ccrwatch.worker.demo.bank import with_text_times
from ccrwatch.worker.kafka.instructions import event_source
from ccrwatch.worker.kafka.messages.cases import HeldRecord, held_record
from ccrwatch.worker.kafka.reader import Reader

CHARGEBACKS = "chargebacks"  # who gives the late labels


class Traffic:
    def __init__(self, reader: Reader, model: Model, rate: float | None = None) -> None:
        self.now_ms = 0  # of the latest payment
        self._reader, self._layout, self._topic = reader, model.layout, reader.cluster.topics.transactions
        self._sender = Sender(reader.cluster.settings, event_source(reader).topic, rate)
        self._labels: dict[str, Verdict] = {}  # still to be sent
        self._records: dict[str, HeldRecord] = {}  # theirs, once the history stage has made them
        self._read_to = {each: span.stop for each, span in reader.cluster.spans(self._topic).items()}

    def expect(self, labels: Iterable[Verdict]) -> None:
        """Before their payments are sent."""
        self._labels |= {each.id: each for each in labels}

    def pay(self, frame: pl.DataFrame) -> None:
        if frame.height:
            events = with_text_times(frame).write_ndjson().encode().splitlines()
            # One key keeps them in one partition, and so in order.
            self._sender.send([b"bank"] * len(events), events)
            self._sender.flush()
            self.now_ms = frame["time"].dt.epoch("ms")[-1]

    def charge_back(self) -> None:
        """Send the labels whose time has come."""
        self._keep_records()
        due = [
            each
            for each in map(self._labels.__getitem__, self._records)
            if each.labelled_at_ms <= self.now_ms
        ]
        publish_verdicts(self._reader.cluster.settings, due, self._records, CHARGEBACKS)
        for each in due:
            del self._labels[each.id], self._records[each.id]

    def _keep_records(self) -> None:
        spans = self._reader.cluster.spans(self._topic)
        unread = {
            each: range(max(span.start, self._read_to[each]), span.stop) for each, span in spans.items()
        }
        for _, messages in self._reader.read(self._topic, unread):
            for message in messages:
                if (
                    record_id := (message.value() or b"")[: self._layout.id_bytes].strip().decode()
                ) in self._labels:
                    self._records[record_id] = held_record(message, self._layout.recipe)
        self._read_to = {each: span.stop for each, span in spans.items()}
