"""What the book holds: alerts, verdicts as they were given, and the reviews that they make."""

from __future__ import annotations

import json
import math
from enum import StrEnum
from typing import Any, NamedTuple

import msgspec

from ccrwatch.ingest.context import shown_context
from ccrwatch.ingest.verdict import Finding
from ccrwatch.worker.kafka.messages.cases import LONG_AGO_MS, HeldRecord
from ccrwatch.worker.kafka.messages.events import Event, unpack_event

NO_VERDICT = -1  # the version of a review that has had none


class State(StrEnum):
    OPEN = "open"
    FRAUD = "fraud"
    GENUINE = "genuine"


class _Heading(msgspec.Struct, gc=False):
    """What the book needs of an event. Passing over the rest saves most of the time of unpacking."""

    id: str
    time: int
    score: float
    alert: bool
    partition: int
    offset: int
    value: float | None = None
    amount: float | None = None
    review: str | None = None
    entity: str | None = None
    rule: str | None = None
    context: dict[str, Any] | None = None


_from_msgpack, _from_json = msgspec.msgpack.Decoder(_Heading).decode, msgspec.json.Decoder(_Heading).decode


class Alert(NamedTuple):
    time_ms: int  # the record's
    id: str
    place: tuple[int, int]  # in the input: partition and offset
    score: float
    value: float  # what it was ranked by
    amount: float | None
    review: str  # the id of the alert that opened its review, which may be its own
    entity: str  # the hash of its first entity, or ""
    rule: str
    raised_ms: int  # by the wall clock
    recipe: str
    words: str  # what a search looks through: its id, entity and context, in lower case
    packed: bytes  # the event, which takes several times the memory once unpacked

    @staticmethod
    def of(packed: bytes | None, recipe: str, raised_ms: int) -> Alert | None:
        """None if it is not a flagged event."""
        try:
            event = (_from_json if packed and packed.startswith(b"{") else _from_msgpack)(packed or b"")
        except (msgspec.DecodeError, ValueError, RecursionError):
            return None
        if not (packed and event.alert):
            return None
        entity, value = event.entity or "", _finite(event.value)
        return Alert(
            event.time,
            event.id,
            (event.partition, event.offset),
            event.score,
            event.score if value is None else value,
            _finite(event.amount),
            event.review or event.id,
            entity,
            event.rule or "",
            raised_ms,
            recipe,
            "\n".join([event.id, entity, *map(str, (event.context or {}).values())]).lower(),
            packed,
        )

    @property
    def order(self) -> tuple[int, str]:
        return self.time_ms, self.id

    @property
    def is_repeat(self) -> bool:
        return self.review != self.id

    @property
    def event(self) -> Event:
        """Unpacked anew on each use, and without its bytes: `reasons`, `baseline`, `model` and the rest."""
        return without_bytes(unpack_event(self.packed) or {})

    @property
    def context(self) -> dict[str, Any]:
        return self.event.get("context") or {}

    @property
    def record(self) -> HeldRecord | None:
        event = unpack_event(self.packed) or {}
        record, details, context = event.get("record"), event.get("details"), event.get("context")
        if not isinstance(record, bytes):
            return None
        header = json.dumps(context, ensure_ascii=False, default=str).encode() if context else None
        return HeldRecord(record, self.recipe, header, details if isinstance(details, bytes) else None)


class GivenVerdict(NamedTuple):
    offset: int  # on the cases topic: of an id's verdicts, the last stands
    id: str
    finding: Finding
    case_type: str
    by: str  # empty if its writer gave no name
    given_ms: int  # by the wall clock
    note: str
    time_ms: int  # the record's, if it has one
    amount: float | None  # of a case, if its record's headers give it
    context_json: str

    @property
    def has_record(self) -> bool:
        return self.time_ms != LONG_AGO_MS

    @property
    def context(self) -> dict[str, Any]:
        return shown_context(self.context_json.encode())


class Review(NamedTuple):
    """An alert with its repeats, as they stood at one moment."""

    id: str
    alerts: tuple[Alert, ...]  # the one that opened it, and then the others in order of time
    verdicts: tuple[GivenVerdict, ...]  # all that its alerts were ever given, in order
    state: State
    verdict: GivenVerdict | None  # the latest of those that give it its state
    time_ms: int
    value: float  # the sum of its alerts', if they are amounts at risk; else the highest
    amount: float | None  # of all its alerts
    rules: tuple[str, ...]
    words: str

    @staticmethod
    def of(review_id: str, alerts: tuple[Alert, ...], verdicts: tuple[GivenVerdict, ...]) -> Review:
        first = alerts[0]
        if len(alerts) == 1:  # most are, and a book opens a hundred thousand
            rules = (first.rule,) if first.rule else ()
            state, verdict = _outcome(alerts, verdicts) if verdicts else (State.OPEN, None)
            return Review(
                review_id,
                alerts,
                verdicts,
                state,
                verdict,
                first.time_ms,
                first.value,
                first.amount,
                rules,
                first.words,
            )
        alerts = tuple(sorted(alerts, key=lambda alert: (alert.id != review_id, alert.order)))
        values = [each.value for each in alerts]
        amounts = [each.amount for each in alerts if each.amount is not None]
        return Review(
            review_id,
            alerts,
            verdicts,
            *_outcome(alerts, verdicts),
            alerts[0].time_ms,
            max(values) if all(each.value == each.score for each in alerts) else sum(values),
            sum(amounts) if amounts else None,
            tuple(dict.fromkeys(each.rule for each in alerts if each.rule)),
            "\n".join(each.words for each in alerts),
        )

    @property
    def version(self) -> int:
        """`decide` takes it, to know which verdicts the analyst has seen."""
        return self.verdicts[-1].offset if self.verdicts else NO_VERDICT

    @property
    def standing(self) -> dict[str, GivenVerdict]:
        return standing(self.verdicts)

    @property
    def entity(self) -> str:
        return self.alerts[0].entity


def _outcome(
    alerts: tuple[Alert, ...], verdicts: tuple[GivenVerdict, ...]
) -> tuple[State, GivenVerdict | None]:
    """Fraud if any alert is. Else genuine if the first is, until a repeat comes that nobody has seen."""
    given = standing(verdicts)
    if cases := [each for each in given.values() if each.finding == Finding.CASE]:
        return State.FRAUD, cases[-1]
    if alerts[0].id in given:
        latest = given[next(reversed(given))]
        if all(each.id in given or each.raised_ms <= latest.given_ms for each in alerts):
            return State.GENUINE, latest
    return State.OPEN, None


def standing(verdicts: tuple[GivenVerdict, ...]) -> dict[str, GivenVerdict]:
    """By id, in the order in which they were given. An id whose verdict was withdrawn has none."""
    latest: dict[str, GivenVerdict] = {}
    for each in verdicts:
        latest.pop(each.id, None)
        if each.finding != Finding.WITHDRAWN:
            latest[each.id] = each
    return latest


def without_bytes(event: Event) -> Event:
    return {name: value for name, value in event.items() if name not in ("record", "details")}


def _finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None
