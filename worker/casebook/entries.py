"""What the book holds: alerts, verdicts as they were given, and the reviews that they make."""

from __future__ import annotations

import json
import math
from enum import StrEnum
from typing import Any, NamedTuple

from ccrwatch.ingest.context import shown_context
from ccrwatch.ingest.verdict import Finding
from ccrwatch.worker.kafka.messages.cases import LONG_AGO_MS, HeldRecord
from ccrwatch.worker.kafka.messages.events import Event, unpack_event

NO_VERDICT = -1  # the version of a review that has had none


class State(StrEnum):
    OPEN = "open"
    FRAUD = "fraud"
    GENUINE = "genuine"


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
        event = unpack_event(packed)
        if not (packed and event and event["alert"]):
            return None
        record_id, entity, value = event["id"], str(event.get("entity") or ""), _number(event.get("value"))
        return Alert(
            event["time"],
            record_id,
            (event["partition"], event["offset"]),
            event["score"],
            event["score"] if value is None else value,
            _number(event.get("amount")),
            str(event.get("review") or record_id),
            entity,
            str(event.get("rule") or ""),
            raised_ms,
            recipe,
            "\n".join([record_id, entity, *map(str, _map(event.get("context")).values())]).lower(),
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
        return _map(self.event.get("context"))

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
        """It is fraud if any of its alerts is, and else genuine once the first is."""
        if len(alerts) > 1:
            alerts = tuple(sorted(alerts, key=lambda alert: (alert.id != review_id, alert.order)))
        first, state, verdict = alerts[0], State.OPEN, None
        for each in standing(verdicts).values() if verdicts else ():
            if each.finding == Finding.CASE:
                state, verdict = State.FRAUD, each
            elif each.id == first.id and state == State.OPEN:
                state, verdict = State.GENUINE, each
        if len(alerts) == 1:
            summary = first.value, first.amount, (first.rule,) if first.rule else (), first.words
        else:
            values = [each.value for each in alerts]
            amounts = [each.amount for each in alerts if each.amount is not None]
            summary = (
                max(values) if all(each.value == each.score for each in alerts) else sum(values),
                sum(amounts) if amounts else None,
                tuple(dict.fromkeys(each.rule for each in alerts if each.rule)),
                "\n".join(each.words for each in alerts),
            )
        return Review(review_id, alerts, verdicts, state, verdict, first.time_ms, *summary)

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


def _map(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _number(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None
