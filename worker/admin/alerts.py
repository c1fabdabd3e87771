"""Scored events, read back for people."""

from __future__ import annotations

import heapq
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager

from confluent_kafka import Message

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.model.scoring.policy import Policy
from ccrwatch.worker.admin.days import parse_day
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.messages.events import Event, unpack_event
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.settings import Settings

_FOLLOW_EVERY_S = 0.25


def list_alerts(settings: Settings, day: str | None = None, top: int | None = None) -> list[Event]:
    """The alerts in order of time or, with `top`, that many of the highest scores, flagged or not."""
    with _event_log(settings, day) as log:
        return log.alerts() if top is None else log.highest(top)


def follow_alerts(settings: Settings, day: str | None = None) -> Generator[Event, None, None]:
    """The alerts so far, and then each new one, until it is closed."""
    with _event_log(settings, day) as log:
        yield from log.follow()


@contextmanager
def _event_log(settings: Settings, day: str | None) -> Iterator[EventLog]:
    with Reader(Cluster(settings)) as reader:
        reader.cluster.shape(settings.topics.alerts)
        live = Feeds(reader).latest_promotion() if day else None
        policy = live.model.policy if live else Policy()
        yield EventLog(reader, policy, parse_day(day, policy) if day else None)


class EventLog:
    def __init__(self, reader: Reader, policy: Policy, day: int | None = None) -> None:
        self._reader, self._policy, self._day = reader, policy, day
        self._topic = reader.cluster.topics.alerts
        self._read_to: dict[int, int] = {}
        # An event is published after its record's time, unless that lies in the future.
        if day is not None and (day + 1) * DAY_MS < time.time() * 1000:
            partitions = reader.cluster.partitions(self._topic)
            self._read_to = reader.cluster.offsets_at(self._topic, partitions, (day - 1) * DAY_MS)

    def alerts(self) -> list[Event]:
        """Those published since the last call, in the order of their records' times."""
        flagged = (message for message in self._unread() if b"reasons" in (message.value() or b""))
        events = (event for event in self._events(flagged) if event["alert"])
        return sorted(events, key=lambda event: (event["time"], event["id"]))

    def events(self) -> Iterator[Event]:
        """All that were published since the last call."""
        return self._events(self._unread())

    def follow(self) -> Iterator[Event]:
        while True:
            yield from self.alerts()
            time.sleep(_FOLLOW_EVERY_S)

    def highest(self, count: int) -> list[Event]:
        """The highest scores, whether or not they were alerts."""
        return heapq.nlargest(count, self.events(), key=lambda event: (event["score"], event["id"]))

    def _unread(self) -> Iterator[Message]:
        spans = self._reader.decided_spans(self._topic)
        unread = {
            each: range(max(span.start, self._read_to.get(each, 0)), span.stop)
            for each, span in spans.items()
        }
        self._read_to = {each: span.stop for each, span in spans.items()}
        for _, messages in self._reader.read(self._topic, unread):
            yield from messages

    def _events(self, messages: Iterable[Message]) -> Iterator[Event]:
        for message in messages:
            event = unpack_event(message.value())
            if event and (self._day is None or self._policy.day(event["time"]) == self._day):
                event.pop("record", None)
                yield event


def reasons_in_words(event: Event, most: int | None = None) -> str:
    reasons = event.get("reasons", [])[:most]
    return "; ".join(f"{each['feature']} {each['value']} ({each['contribution']:+.1f})" for each in reasons)
