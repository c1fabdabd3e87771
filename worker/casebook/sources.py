"""Read alerts and verdicts from their topics, each time from where the last read ended."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress

from confluent_kafka import Message

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.privacy import mask_cards
from ccrwatch.ingest.times import parse_time_ms
from ccrwatch.ingest.verdict import Verdict
from ccrwatch.worker.casebook.entries import Alert, GivenVerdict
from ccrwatch.worker.kafka.messages.cases import is_whole, parse_cases, raw_header, stated_verdict
from ccrwatch.worker.kafka.messages.flagged import COPIED_KEY, Copied
from ccrwatch.worker.kafka.reader import Reader, headers_of, offset_of
from ccrwatch.worker.kafka.recipes import Recipes


class AlertSource:
    """The flagged topic, and those alerts of an earlier release that `init` has not copied to it."""

    def __init__(self, reader: Reader, recipes: Recipes) -> None:
        self.copied: Copied | None = None
        self.first_raised_ms: int | None = None  # when a scorer first wrote to the flagged topic
        self._reader, self._recipes, self._topics = reader, recipes, reader.cluster.topics
        self._read_to = 0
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
            elif self.first_raised_ms is None:
                self.first_raised_ms = raised_ms
            if alert := Alert.of(message.value(), headers.get("recipe", ""), raised_ms):
                yield alert
        self._read_to = span.stop

    def earlier(self) -> Iterator[Alert]:
        """Those between the last copy and the first alert of today's workers. Read `flagged` first."""
        if self.copied is None or self._has_read_earlier:
            return
        topic, spans = self._topics.alerts, self._reader.cluster.spans(self._topics.alerts)
        stops = {each: span.stop for each, span in spans.items()}
        if self.first_raised_ms is not None:
            stops = self._reader.cluster.offsets_at(topic, spans, self.first_raised_ms)
        unread = {
            each: range(max(span.start, self.copied.offsets.get(each, 0)), stops[each])
            for each, span in spans.items()
        }
        by_model = self._recipes.catch_up().by_model if any(unread.values()) else {}
        for _, messages in self._reader.read(topic, unread):
            for message in messages:
                value = message.value() or b""
                if b"reasons" in value and (alert := Alert.of(value, "", message.timestamp()[1])):
                    yield alert._replace(recipe=by_model.get(alert.event.get("model", ""), ""))
        self.copied = Copied({each: max(span.start, span.stop) for each, span in unread.items()})
        self._has_read_earlier = self.first_raised_ms is not None


class VerdictSource:
    def __init__(self, reader: Reader, recipes: Recipes) -> None:
        self._reader, self._recipes, self._topic = reader, recipes, reader.cluster.topics.cases

    def unread(self, offset: int, is_patient: bool) -> range:
        return _unread(self._reader, self._topic, offset, is_patient)

    def read(self, span: range) -> list[GivenVerdict]:
        """In order, without the messages that the learner would skip as bad."""
        given, others = [], []
        for message in self._reader.messages(self._topic, 0, span):
            headers = headers_of(message)
            with suppress(InputError):
                if is_whole(stated := stated_verdict(message, headers)):
                    given.append(_given(message, headers, stated))
                else:
                    others.append(message)
        for form in self._recipes.catch_up().latest_first() if others else []:
            cases = list(zip(others, parse_cases(others, *form), strict=True))
            given += [_given(each, headers_of(each), case.verdict) for each, case in cases if case.verdict]
            others = [each for each, case in cases if not case.verdict]
        return sorted(given)


def given_verdict(
    offset: int, headers: Mapping[str, str], verdict: Verdict, details: bytes | None, published_ms: int = 0
) -> GivenVerdict:
    given_ms = published_ms
    with suppress(InputError, KeyError):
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
        headers.get("context", ""),
        details,
        headers.get("recipe", ""),
    )


def _given(message: Message, headers: dict[str, str], verdict: Verdict) -> GivenVerdict:
    details = raw_header(message, "details") if "details" in headers else None
    return given_verdict(offset_of(message), headers, verdict, details, message.timestamp()[1])


def _unread(reader: Reader, topic: str, offset: int, is_patient: bool) -> range:
    """A patient read waits for open transactions, behind which committed messages may hide."""
    span = reader.cluster.span(topic, 0, undecided=is_patient)
    return range(max(span.start, offset), max(span.stop, offset))
