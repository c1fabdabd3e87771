"""Read alerts and verdicts from their topics, each time from where the last read ended."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

from confluent_kafka import Message

from ccrwatch.ingest.context import CONTEXT, DETAILS
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.privacy import mask_cards
from ccrwatch.ingest.times import parse_time_ms
from ccrwatch.ingest.verdict import Finding, Verdict
from ccrwatch.worker.casebook.entries import Alert, GivenVerdict
from ccrwatch.worker.kafka.messages.cases import is_whole, parse_cases, raw_header, stated_verdict
from ccrwatch.worker.kafka.messages.columns import RECIPE
from ccrwatch.worker.kafka.messages.events import unpack_event
from ccrwatch.worker.kafka.messages.flagged import COPIED_KEY, Copied
from ccrwatch.worker.kafka.reader import Reader, headers_of, offset_of
from ccrwatch.worker.kafka.recipes import Recipes

_OVERLAP_MS = 300_000  # in a rolling upgrade, an old worker may outlive the first alert of a new one
_FIRST_OFFSETS = 8  # enough to pass a few markers
_SIPS = {"max.partition.fetch.bytes": "1000", "queued.min.messages": "1"}  # a batch at a time, not megabytes


class AlertSource:
    """The flagged topic, and those alerts of an earlier release that `init` has not copied to it."""

    def __init__(self, reader: Reader, recipes: Recipes, offset: int = 0) -> None:
        self.copied: Copied | None = None
        self._first_raised_ms: int | None = None  # when a scorer first wrote to the flagged topic
        self._reader, self._recipes, self._topics = reader, recipes, reader.cluster.topics
        self._read_to = offset
        self._has_read_earlier = False

    def flagged(self, is_patient: bool = True) -> Iterator[Alert]:
        span = _unread(self._reader, self._topics.flagged, self._read_to, is_patient)
        for message in self._reader.messages(self._topics.flagged, 0, span):
            if message.key() == COPIED_KEY:
                self.copied = Copied.parse(message.value()) or self.copied
                continue
            headers, raised_ms = headers_of(message), message.timestamp()[1]
            if headers.get("raised-ms", "").isdecimal():
                raised_ms = int(headers["raised-ms"][:18])
            elif self._first_raised_ms is None:
                self._first_raised_ms = raised_ms
            if alert := Alert.of(message.value(), headers.get(RECIPE, ""), raised_ms):
                yield alert
        self._read_to = span.stop

    def earlier(self, is_patient: bool = True) -> Iterator[Alert]:
        """Those between the last copy and the first alert of today's workers. Read `flagged` first."""
        if self.copied is None or self._has_read_earlier:
            return
        topic = self._topics.alerts
        spans = self._reader.decided_spans(topic) if is_patient else self._reader.cluster.spans(topic)
        stops = {each: span.stop for each, span in spans.items()}
        if self._first_raised_ms is not None:
            stops = self._reader.cluster.offsets_at(topic, spans, self._first_raised_ms + _OVERLAP_MS)
        unread = {
            each: range(max(span.start, self.copied.offsets.get(each, 0)), stops[each])
            for each, span in spans.items()
        }
        by_model = self._recipes.by_model
        for _, messages in self._reader.read(topic, unread):
            for message in messages:
                value = message.value() or b""
                if b"reasons" in value and (alert := Alert.of(value, "", message.timestamp()[1])):
                    yield alert._replace(recipe=by_model.get(alert.event.get("model", ""), ""))
        self.copied = Copied({each: max(span.start, span.stop) for each, span in unread.items()})
        self._has_read_earlier = time.time() * 1000 > (self._first_raised_ms or math.inf) + _OVERLAP_MS

    def first_scored_ms(self) -> int | None:
        """The time of the first record whose event is kept, if every alert since then is kept too."""
        cluster, topic = self._reader.cluster, self._topics.alerts
        if cluster.starts(self._topics.flagged, [0])[0]:
            return None
        spans = {each: span[:_FIRST_OFFSETS] for each, span in cluster.spans(topic).items()}
        with Reader(cluster, _SIPS) as reader:
            values = [each.value() for _, messages in reader.read(topic, spans) for each in messages]
        return min((event["time"] for event in map(unpack_event, values) if event), default=None)


class VerdictSource:
    def __init__(self, reader: Reader, recipes: Recipes) -> None:
        self._reader, self._recipes, self._topic = reader, recipes, reader.cluster.topics.cases

    def unread(self, offset: int, is_patient: bool) -> range:
        return _unread(self._reader, self._topic, offset, is_patient)

    def read(self, span: range) -> list[GivenVerdict]:
        """In order, without the messages that the learner would skip as bad."""
        given = []
        for _, messages in self._reader.read(self._topic, {0: span}):
            sound = self._sound(messages)
            amounts = self._amounts([each for each in sound if each[2].finding == Finding.CASE])
            for message, headers, verdict in sound:
                offset, published_ms = offset_of(message), message.timestamp()[1]
                given.append(given_verdict(offset, headers, verdict, amounts.get(offset), published_ms))
        return sorted(given)

    def _sound(self, messages: list[Message]) -> list[tuple[Message, dict[str, str], Verdict]]:
        sound, others = [], []
        for message in messages:
            headers = headers_of(message)
            try:
                stated = stated_verdict(message, headers)
            except InputError:
                continue
            if is_whole(stated):
                sound.append((message, headers, stated))
            else:
                others.append(message)
        for form in self._recipes.latest_first() if others else []:
            cases = list(zip(others, parse_cases(others, form.layout, form.features), strict=True))
            sound += [(each, headers_of(each), case.verdict) for each, case in cases if case.verdict]
            others = [each for each, case in cases if not case.verdict]
        return sound

    def _amounts(self, cases: list[tuple[Message, dict[str, str], Verdict]]) -> dict[int, float]:
        """By offset."""
        by_recipe: dict[str, list[Message]] = {}
        for message, headers, _ in cases:
            if DETAILS in headers or CONTEXT in headers:
                by_recipe.setdefault(headers.get(RECIPE, self._recipes.latest), []).append(message)
        amounts: dict[int, float] = {}
        for name, messages in by_recipe.items():
            if (form := self._recipes.forms.get(name)) and form.headers:
                raw = ([raw_header(each, header) for each in messages] for header in (CONTEXT, DETAILS))
                amounts |= zip(
                    map(offset_of, messages), form.headers.read(*raw).amounts.tolist(), strict=True
                )
        return {offset: amount for offset, amount in amounts.items() if math.isfinite(amount)}


def given_verdict(
    offset: int, headers: Mapping[str, str], verdict: Verdict, amount: float | None, published_ms: int = 0
) -> GivenVerdict:
    given_ms = published_ms
    if "given-at" in headers:
        with suppress(InputError):
            given_ms = parse_time_ms(headers["given-at"])
    return GivenVerdict(
        offset,
        verdict.id,
        verdict.finding,
        verdict.case_type,
        headers.get("by", ""),
        given_ms,
        mask_cards(headers["note"]) if "note" in headers else "",
        verdict.time_ms,
        amount,
        headers.get(CONTEXT, ""),
    )


def _unread(reader: Reader, topic: str, offset: int, is_patient: bool) -> range:
    """A patient read waits for open transactions, behind which committed messages may hide."""
    span = reader.cluster.span(topic, 0, undecided=is_patient)
    return range(max(span.start, offset), max(span.stop, offset))
