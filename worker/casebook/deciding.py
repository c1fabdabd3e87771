"""Decide a review, unless a colleague has.

Kafka has no conditional write, but it orders one partition. So the verdicts are written in a
transaction, and everything before them is read, which waits for each earlier transaction to end.
If that holds a colleague's verdict, ours is aborted, and no reader of committed messages sees it.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from threading import Timer
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.labels.labels import parse_confirmed_type
from ccrwatch.ingest.privacy import mask_cards, quoted
from ccrwatch.ingest.times import format_time
from ccrwatch.ingest.verdict import Finding, Verdict
from ccrwatch.worker.casebook.book import Book
from ccrwatch.worker.casebook.entries import NO_VERDICT, Alert, GivenVerdict, Review
from ccrwatch.worker.casebook.sources import VerdictSource, given_verdict
from ccrwatch.worker.kafka.clients import new_producer
from ccrwatch.worker.kafka.messages.cases import case_message
from ccrwatch.worker.kafka.messages.chunks import Outgoing
from ccrwatch.worker.kafka.reader import CancelledError, Reader, offset_of

FINDINGS = {"fraud": Finding.CASE, "genuine": Finding.CLEARED, "undo": Finding.WITHDRAWN}
TIMEOUT_S = 6.0


class AlreadyDecidedError(InputError):
    """Nothing was written. `verdict` is the colleague's."""

    def __init__(self, verdict: GivenVerdict) -> None:
        finding = "fraud" if verdict.finding == Finding.CASE else "genuine"
        when = format_time(verdict.given_ms // 1000 * 1000)
        super().__init__(f"{verdict.by or 'someone'} decided this first: {finding}, at {when}")
        self.verdict = verdict


class NotSavedError(InputError):
    """Kafka did not confirm the verdict. It is safe to try again."""


def decide(
    book: Book,
    review_id: str,
    decision: str,
    *,
    by: str,
    seen: int = NO_VERDICT,
    only: Collection[str] | None = None,
    case_type: str = "",
    note: str = "",
    timeout_s: float = TIMEOUT_S,
) -> Review:
    """Give a review's alerts, or `only` those of these ids, a verdict: fraud, genuine or undo.

    `seen` is the `version` of the review that the analyst looked at. Returns the review once Kafka
    has the verdict. Raises AlreadyDecidedError if one stands that she has not seen, and
    NotSavedError if Kafka has not confirmed within `timeout_s`.
    """
    if decision not in FINDINGS:
        raise InputError(f"{quoted(decision)} is not a decision; there are {', '.join(FINDINGS)}")
    finding, review = FINDINGS[decision], _unchanged(book, review_id, seen)
    case_type = parse_confirmed_type(case_type) if finding == Finding.CASE else ""
    alerts, now_ms = _chosen(review, finding, only), book.stream_time_ms()
    verdicts = [
        Verdict(each.id, finding, case_type, max(now_ms, each.time_ms), each.time_ms, None) for each in alerts
    ]
    messages = [
        case_message(verdict, alert.record, by, note) for verdict, alert in zip(verdicts, alerts, strict=True)
    ]
    with _writing(book, time.monotonic() + timeout_s) as writer:
        offsets = writer.send(messages)
        book.add(verdicts=writer.verdicts_between(book.cases_read_to, offsets[0]))
        _unchanged(book, review_id, seen)
        writer.commit()
        book.add(verdicts=map(_as_read, offsets, messages, verdicts, alerts))
    return book.review(review_id) or review


def _as_read(offset: int, message: Outgoing, verdict: Verdict, alert: Alert) -> GivenVerdict:
    texts = {
        name: value if isinstance(value, str) else value.decode(errors="replace")
        for name, value in message.headers.items()
    }
    return given_verdict(offset, texts, verdict, alert.amount if verdict.finding == Finding.CASE else None)


def _unchanged(book: Book, review_id: str, seen: int) -> Review:
    if (review := book.review(review_id)) is None:
        raise InputError(f"no alert has the id {quoted(review_id)}")
    for verdict in review.standing.values():
        if verdict.offset > seen:
            raise AlreadyDecidedError(verdict)
    return review


def _chosen(review: Review, finding: Finding, only: Collection[str] | None) -> list[Alert]:
    alerts = {alert.id: alert for alert in review.alerts if only is None or alert.id in only}
    for stranger in set(only or ()) - alerts.keys():
        raise InputError(f"{quoted(stranger)} is not an alert of the review {mask_cards(review.id)}")
    if finding == Finding.WITHDRAWN:
        if not (decided := [alerts[each] for each in review.standing if each in alerts]):
            raise InputError("there is no verdict to undo")
        return decided
    if not alerts:
        raise InputError("choose at least one of the review's alerts")
    for alert in alerts.values():
        if alert.record is None:
            raise InputError(f"the alert {mask_cards(alert.id)} holds no record; use `ccrwatch label`")
    return list(alerts.values())


@contextmanager
def _writing(book: Book, deadline: float) -> Iterator[_Writer]:
    """A book's transactions share an id, so that each aborts what a failed one left open."""
    away = f"Kafka at {book.settings.bootstrap} did not answer in time"
    if not book.deciding.acquire(timeout=max(deadline - time.monotonic(), 0)):
        raise NotSavedError(f"the verdict was not saved: {away}; try again")
    writer = None
    try:
        writer = _Writer(book, deadline)
        yield writer
    except (KafkaException, TimeoutError, CancelledError) as error:
        is_late = not isinstance(error, KafkaException) or error.args[0].retriable()
        cause = away if is_late else error.args[0].str()
        outcome = "may not have been" if writer and writer.is_committing else "was not"
        raise NotSavedError(f"the verdict {outcome} saved: {cause}; try again") from error
    finally:
        if writer:
            writer.close()
        book.deciding.release()


class _Writer:
    def __init__(self, book: Book, deadline: float) -> None:
        self.is_committing = False
        self._book, self._deadline = book, deadline
        settings = book.settings
        every_report: dict[str, Any] = {"delivery.report.only.error": False}
        self._producer: Producer = new_producer(
            settings, f"{settings.name}-label-{book.writer_id}", **every_report
        )
        # Unasked, the client takes half a second to look for its coordinator. The first answer may
        # come on the bootstrap connection, which it then drops; the second comes on one that stays.
        with suppress(KafkaException):
            for _ in range(2):
                self._producer.list_topics(settings.topics.cases, timeout=min(self._left_s, 1))
        self._producer.init_transactions(self._left_s)
        self._producer.begin_transaction()

    def send(self, messages: list[Outgoing]) -> list[int]:
        """Their offsets."""
        reports: list[tuple[KafkaError | None, Message]] = []
        for key, value, headers in messages:
            self._producer.produce(
                self._book.settings.topics.cases,
                value,
                key,
                partition=0,
                headers=list(headers.items()),
                on_delivery=lambda error, message: reports.append((error, message)),
            )
        if self._producer.flush(self._left_s):
            raise TimeoutError
        for error in filter(None, (error for error, _ in reports)):
            raise KafkaException(error)
        return sorted(offset_of(message) for _, message in reports)

    def verdicts_between(self, start: int, stop: int) -> list[GivenVerdict]:
        with Reader(self._book.cluster) as reader:
            (timer := Timer(self._left_s, reader.cancelled.set)).start()
            try:
                return VerdictSource(reader, self._book.recipes).read(range(start, stop))
            finally:
                timer.cancel()

    def commit(self) -> None:
        self.is_committing = True
        self._producer.commit_transaction(max(self._left_s, 1))

    def close(self) -> None:
        if not self.is_committing:
            with suppress(KafkaException):  # then the next transaction, or the broker, aborts it
                self._producer.abort_transaction(1)

    @property
    def _left_s(self) -> float:
        return max(self._deadline - time.monotonic(), 0.01)
