"""Repeat the history stage's steps on the raw events, and compare with the records that it published."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
from confluent_kafka import Message

from ccrwatch.ingest.batch import HOUR_MS, Batch
from ccrwatch.ingest.context import CONTEXT, DETAILS
from ccrwatch.ingest.history import History
from ccrwatch.ingest.jit import Ints
from ccrwatch.ingest.spool import Lines
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.instructions import event_source
from ccrwatch.worker.kafka.messages.columns import Messages
from ccrwatch.worker.kafka.reader import MESSAGES_A_CALL, ExpiredError, offset_of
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
    except _DifferenceError as error:
        return HistoryFindings(difference=str(error))
    digests = np.concatenate(replay.digests)
    if len(digests) and (difference := _first_unpublished(digests, replay, feeds)):
        return HistoryFindings(difference=difference)
    return HistoryFindings(len(digests), max(replay.events - len(digests), 0))


def _first_unpublished(digests: Ints, replay: _Replay, feeds: Feeds) -> str:
    """Each record must be in the topic as often as the replay made it."""
    wanted, firsts, unmatched = np.unique(digests, return_index=True, return_counts=True)
    published = feeds.reader.everything(feeds.topics.transactions, replay.since_ms)
    while messages := list(islice(published, MESSAGES_A_CALL)):
        header = Messages.of(messages).header
        found = _digests(
            map(Message.key, messages), map(Message.value, messages), header(CONTEXT), header(DETAILS)
        )
        places = wanted.searchsorted(found).clip(max=len(wanted) - 1)
        np.subtract.at(unmatched, places[wanted[places] == found], 1)
    if not len(wrong := np.flatnonzero(unmatched)):
        return ""
    place = wrong[firsts[wrong].argmin()]
    what = "was not published, or differs" if unmatched[place] > 0 else "was published more than once"
    return f"the record of id {replay.ids.take(firsts[[place]])[0].decode()} {what}"


class _DifferenceError(Exception):
    pass


@dataclass
class _Replay:
    """From a mark it loads one whole cycle, and from there on works everything out anew."""

    feeds: Feeds
    digests: list[Ints] = field(default_factory=lambda: [np.zeros(0, np.int64)])  # one for each record
    ids: Lines = field(default_factory=Lines)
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
        self.digests.append(_digests(keys, values, headers[CONTEXT], headers[DETAILS]))
        self.ids.append(events.ids.tolist())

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


def _digests(*columns: Iterable[object]) -> Ints:
    """Python's own keyed hash, since they never leave this process."""
    return np.fromiter(map(hash, zip(*columns, strict=True)), np.int64)
