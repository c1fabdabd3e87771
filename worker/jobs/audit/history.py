"""Repeat the history stage's steps on the raw events, and compare with the records that it published."""

from __future__ import annotations

import hashlib
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from confluent_kafka import Message

from ccrwatch.ingest.batch import HOUR_MS, Batch
from ccrwatch.ingest.context import CONTEXT, DETAILS
from ccrwatch.ingest.history import History
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.instructions import event_source
from ccrwatch.worker.kafka.messages.cases import raw_header
from ccrwatch.worker.kafka.reader import ExpiredError, headers_of, offset_of
from ccrwatch.worker.stages.history.changelog import CYCLE, Entry, Step, parse_entry
from ccrwatch.worker.stages.history.making import RecordMaker, event_recipe, registry_of, specification_of
from ccrwatch.worker.stages.history.stored import Changelog, Loading
from ccrwatch.worker.stages.history.verdicts import PendingVerdicts

_READ_AHEAD = 20_000  # offsets of each raw partition


@dataclass
class HistoryFindings:
    confirmed: int = 0
    unverified: int = 0  # events from before the changelog's oldest whole cycle, or that have expired
    difference: str = ""  # the first


def audit_history(feeds: Feeds) -> HistoryFindings:
    changelog = Changelog(feeds.reader)  # first, so that its events and records are among those read later
    replay = _Replay(feeds)
    try:
        for whole in changelog.wholes():
            if whole.content is not None:
                replay.take(parse_entry(whole))
    except _DifferenceError as difference:
        return HistoryFindings(difference=str(difference))
    unmatched = replay.records.copy()
    for message in feeds.reader.everything(feeds.topics.transactions, replay.since_ms) if unmatched else ():
        headers_of(message)
        digest = _digest(
            message.key(), message.value(), raw_header(message, CONTEXT), raw_header(message, DETAILS)
        )
        if digest in unmatched:
            unmatched[digest] -= 1
    for digest, count in unmatched.items():
        if count:
            what = "was not published, or differs" if count > 0 else "was published more than once"
            return HistoryFindings(difference=f"the record of id {replay.ids[digest].decode()} {what}")
    confirmed = replay.records.total()
    return HistoryFindings(confirmed, max(replay.events - confirmed, 0))


class _DifferenceError(Exception):
    pass


@dataclass
class _Replay:
    """From a mark it loads one whole cycle, and from there on works everything out anew."""

    feeds: Feeds
    records: Counter[bytes] = field(default_factory=Counter)
    ids: dict[bytes, bytes] = field(default_factory=dict)
    since_ms: int | None = None
    events: int = 0
    last: Entry | None = None
    loading: Loading | None = None
    loaded_at: int = 0  # the progress that completes it
    maker: RecordMaker | None = None
    raw: dict[int, tuple[range, list[Message]]] = field(default_factory=dict)  # read ahead, by partition

    def __post_init__(self) -> None:
        self._source = event_source(self.feeds.reader)
        self._registry = registry_of(self.feeds.cluster.settings, self._source)
        self._spans = self.feeds.cluster.spans(self._source.topic)
        self._model_position = -1

    def take(self, entry: Entry) -> None:
        last, position = self.last, entry.position
        self.last, self.events = entry, position.events if position.has_base else self.events
        if last is None or (last.position.epoch, last.position.entries + 1) != (
            position.epoch,
            position.entries,
        ):
            self.loading = self.maker = None
        try:
            for step in entry.steps if self.maker else []:
                self._repeat(step, entry.published_ms)
        except ExpiredError:
            self.maker = None
        else:
            if self.maker:
                return
        if self.loading is None and entry.waiting is not None:
            model = self.feeds.promotion_at(position.model_position).model
            self.loading, self.loaded_at = (
                Loading(specification_of(event_recipe(model))),
                position.marks[-1].progress + CYCLE,
            )
        if self.loading:
            self.loading.take(entry)
            if position.progress >= self.loaded_at:
                self.maker = self._maker_for(
                    position.model_position, self.loading.history, self.loading.pending
                )
                self.loading = None

    def _maker_for(self, model_position: int, history: History, pending: PendingVerdicts) -> RecordMaker:
        self._model_position, model = model_position, self.feeds.promotion_at(model_position).model
        wanted = specification_of(event_recipe(model))
        return RecordMaker(
            model, history.continued_as(wanted)[0], pending.continued_as(wanted.entities), self._registry
        )

    def _repeat(self, step: Step, published_ms: int) -> None:
        assert self.maker
        if step.model_position != self._model_position:
            self.maker = self._maker_for(step.model_position, self.maker.history, self.maker.pending)
        self.maker.pending.add(step.heard)
        partitions = np.frombuffer(step.partitions, "<u2")
        spans = map(range, step.starts, step.stops)
        messages = [
            message for each, span in enumerate(spans) if span for message in self._messages(each, span)
        ]
        read = self.maker.read(messages) if messages else None
        homes = [messages[place].partition() for place in read.places.tolist()] if read else []
        if homes != np.sort(partitions).tolist():
            raise _DifferenceError(
                f"{self._source.topic} holds other events at offsets {step.starts} than were taken"
            )
        if read and homes:
            self._note(read.batch[np.argsort(np.argsort(partitions, kind="stable"))], published_ms)

    def _note(self, events: Batch, published_ms: int) -> None:
        assert self.maker
        keys, values, headers = self.maker.make(events).records
        self.since_ms = published_ms - HOUR_MS if self.since_ms is None else self.since_ms
        digests = map(_digest, keys, values, headers[CONTEXT], headers[DETAILS])
        for record_id, digest in zip(events.ids.tolist(), digests, strict=True):
            self.ids[digest] = record_id
            self.records[digest] += 1

    def _messages(self, partition: int, span: range) -> list[Message]:
        kept, (held, messages) = self._spans.get(partition, range(0)), self.raw.get(partition, (range(0), []))
        if span.start < kept.start or span.stop > kept.stop:
            raise ExpiredError("the raw events are gone")
        if span.start < held.start or span.stop > held.stop:
            held = range(span.start, min(max(span.stop, span.start + _READ_AHEAD), kept.stop))
            self.raw[partition] = held, messages = (
                held,
                list(self.feeds.reader.messages(self._source.topic, partition, held)),
            )
        return messages[
            slice(*(bisect_left(messages, each, key=offset_of) for each in (span.start, span.stop)))
        ]


def _digest(*parts: bytes | str | None) -> bytes:
    return hashlib.blake2b(repr(parts).encode(), digest_size=12).digest()
