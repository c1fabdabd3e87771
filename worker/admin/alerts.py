"""Alerts and scores, read back for people."""

from __future__ import annotations

import heapq
import time
from collections.abc import Generator, Iterable, Iterator

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.privacy import quoted
from ccrwatch.model.scoring.policy import Policy
from ccrwatch.worker.admin.days import parse_day
from ccrwatch.worker.casebook.book import FOLLOW_EVERY_S, Book
from ccrwatch.worker.casebook.entries import Alert, GivenVerdict, without_bytes
from ccrwatch.worker.kafka.messages.events import Event, unpack_event
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.settings import Settings

COLUMNS: dict[str, type] = {
    "id": str,
    "time": int,
    "score": float,
    "alert": bool,
    "partition": int,
    "offset": int,
    "model": str,
    "reasons": str,
    "repeat": bool,
    "review": str,
    "rule": str,
    "amount": float,
    "context": str,
    "verdict": str,
    "case_type": str,
    "by": str,
    "given_at": int,
    "note": str,
}


def list_alerts(
    settings: Settings, day: str | None = None, top: int | None = None, only_open: bool = False
) -> list[Event]:
    """The alerts in order of time or, with `top`, that many of the highest scores, flagged or not.

    Each has the verdict that stands, if any. `only_open` leaves out those that have one.
    """
    with Book(settings) as book:
        book.catch_up()
        if top is None:
            return _listed(book, book.alerts(), day, only_open)
        with Reader(book.cluster) as reader:
            events = EventLog(reader, Policy(zone=book.zone), day).events()
            wanted = (each for each in events if not (only_open and book.standing(each["id"])))
            highest = heapq.nlargest(top, wanted, key=lambda event: (event["score"], event["id"]))
        alerts = {alert.place: alert for alert in book.alerts()}
        return [
            _described(book, alert)
            if (alert := alerts.get((event["partition"], event["offset"])))
            else event | _verdict_fields(book.standing(event["id"]))
            for event in highest
        ]


def follow_alerts(
    settings: Settings, day: str | None = None, only_open: bool = False
) -> Generator[Event, None, None]:
    """The alerts so far, and then each new one, until it is closed."""
    with Book(settings) as book:
        seen = 0
        while True:
            alerts = book.catch_up().alerts(seen)
            yield from _listed(book, alerts, day, only_open)
            seen += len(alerts)
            time.sleep(FOLLOW_EVERY_S)


def show_record(settings: Settings, record_id: str) -> Event:
    """All that is known of an alert, or of a record that has only a verdict."""
    record_id = record_id.strip()
    with Book(settings) as book:
        review, verdicts = book.catch_up().review(record_id), book.verdicts(record_id)
        alerts = review.alerts if review else ()
        if alert := next((each for each in reversed(alerts) if each.id == record_id), None):
            shown = _described(book, alert) | {"values": book.real_values(alert)}
            others = dict.fromkeys([*alerts, *(each for each, _ in book.timeline(alert.entity))])
            shown["related"] = _listed(book, (each for each in others if each != alert), None, False)
        elif held := [each for each in verdicts if each.has_record]:
            shown = {"id": record_id, "time": held[-1].time_ms, "alert": False, "context": held[-1].context}
            shown |= _verdict_fields(book.standing(record_id))
        else:
            raise InputError(
                f"no alert or verdict has the id {quoted(record_id)}; "
                "`ccrwatch alerts --top N --day DATE` lists scores that raised no alert"
            )
    return shown | {"verdicts": list(map(_verdict_fields, verdicts))}


def _listed(book: Book, alerts: Iterable[Alert], day: str | None, only_open: bool) -> list[Event]:
    policy = Policy(zone=book.zone)
    wanted = parse_day(day, policy) if day else None
    return [
        _described(book, alert)
        for alert in sorted(alerts, key=lambda alert: alert.order)
        if (wanted is None or policy.day(alert.time_ms) == wanted)
        and not (only_open and book.standing(alert.id))
    ]


def _described(book: Book, alert: Alert) -> Event:
    return alert.event | _verdict_fields(book.standing(alert.id))


def _verdict_fields(verdict: GivenVerdict | None) -> Event:
    if verdict is None:
        return {}
    named = {"verdict": verdict.finding.value, "case_type": verdict.case_type, "by": verdict.by}
    return named | {"given_at": verdict.given_ms, "note": verdict.note}


class EventLog:
    """Every scored event, flagged or not, so its cost grows with the traffic."""

    def __init__(self, reader: Reader, policy: Policy, day: str | None = None) -> None:
        self._reader, self._policy, self._day = reader, policy, parse_day(day, policy) if day else None
        self._topic = reader.cluster.topics.alerts
        self._read_to: dict[int, int] = {}
        # An event is published after its record's time, unless that lies in the future.
        if self._day is not None and (self._day + 1) * DAY_MS < time.time() * 1000:
            partitions = reader.cluster.partitions(self._topic)
            self._read_to = reader.cluster.offsets_at(self._topic, partitions, (self._day - 1) * DAY_MS)

    def events(self) -> Iterator[Event]:
        """All that were published since the last call."""
        spans = self._reader.decided_spans(self._topic)
        unread = {
            each: range(max(span.start, self._read_to.get(each, 0)), span.stop)
            for each, span in spans.items()
        }
        self._read_to = {each: span.stop for each, span in spans.items()}
        for _, messages in self._reader.read(self._topic, unread):
            for event in filter(None, (unpack_event(message.value()) for message in messages)):
                if self._day is None or self._policy.day(event["time"]) == self._day:
                    yield without_bytes(event)


def reasons_in_words(event: Event, most: int | None = None) -> str:
    reasons = event.get("reasons", [])[:most]
    return "; ".join(f"{each['feature']} {each['value']} ({each['contribution']:+.1f})" for each in reasons)


def context_in_words(event: Event) -> str:
    return "; ".join(
        f"{name} {value}" for name, value in event.get("context", {}).items() if value is not None
    )


def flat_row(event: Event, most_reasons: int | None = None) -> Event:
    """The event in `COLUMNS`, with None for what it lacks."""
    return {name: None if event.get(name) == "" else event.get(name) for name in COLUMNS} | {
        "repeat": bool(event.get("repeat")),
        "reasons": reasons_in_words(event, most_reasons),
        "context": context_in_words(event) or None,
    }
