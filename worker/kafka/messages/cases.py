"""Verdicts on the cases topic."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
from confluent_kafka import Message

from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.context import CONTEXT, DETAILS, shown_context
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.labels.labels import MAX_CASE_TYPE_CHARACTERS, NOT_A_CASE
from ccrwatch.ingest.privacy import mask_cards
from ccrwatch.ingest.times import format_time, parse_time_ms
from ccrwatch.ingest.verdict import Finding, Verdict
from ccrwatch.worker.kafka.messages.chunks import Outgoing
from ccrwatch.worker.kafka.messages.columns import RECIPE, Messages
from ccrwatch.worker.kafka.messages.records import parse_records
from ccrwatch.worker.kafka.reader import headers_of, offset_of, raw_headers_of

LONG_AGO_MS = -(2**62)
MAX_NOTE_CHARACTERS = 2000
MAX_NAME_CHARACTERS = 200


class Case(NamedTuple):
    offset: int
    due_ms: int
    verdict: Verdict | None
    fault: str = ""  # why there is no verdict
    details: bytes | None = None  # its record's `details` header
    is_of_other_recipe: bool = False  # the verdict is sound, but has no codes for this model


class HeldRecord(NamedTuple):
    """A record as a verdict carries it."""

    value: bytes
    recipe: str  # empty if it is not known
    context: bytes | None = None
    details: bytes | None = None


def case_message(verdict: Verdict, record: HeldRecord | None, by: str = "", note: str = "") -> Outgoing:
    if len(note) > MAX_NOTE_CHARACTERS:
        raise InputError(f"a note has at most {MAX_NOTE_CHARACTERS:,} characters")
    headers: dict[str, str | bytes | None] = {
        "verdict": verdict.finding.value,
        "case-type": verdict.case_type,
        "labelled-at": format_time(verdict.labelled_at_ms),
        "given-at": format_time(int(time.time() * 1000)),
        "by": mask_cards(by.strip())[:MAX_NAME_CHARACTERS],
        "note": mask_cards(note.strip()),
    }
    if record:
        headers |= {"record-time": format_time(verdict.time_ms), RECIPE: record.recipe}
        headers |= {CONTEXT: _masked(record.context), DETAILS: record.details}
    filled = {name: value for name, value in headers.items() if value}
    return Outgoing(verdict.id.encode(), record.value if record else None, filled)


def held_record(message: Message, recipe: str) -> HeldRecord:
    """Of an input message or a verdict. `recipe` is for one that names none."""
    recipe = headers_of(message).get(RECIPE, recipe)
    return HeldRecord(
        message.value() or b"", recipe, raw_header(message, CONTEXT), raw_header(message, DETAILS)
    )


def parse_cases(messages: list[Message], layout: Layout, features: int) -> list[Case]:
    """One for each message, in order."""
    parsed = parse_records(Messages.of(messages), layout, features)
    rows = {offset: row for row, offset in enumerate(parsed.offsets.tolist())}
    reasons = {offset_of(each.message): each.reason for each in parsed.refused}
    cases = []
    for message in messages:
        offset, published_ms, headers = offset_of(message), message.timestamp()[1], headers_of(message)
        try:
            verdict = stated_verdict(message, headers)
            is_of_other_recipe = reasons.get(offset) == "wrong_recipe" and is_whole(verdict)
            if verdict.finding != Finding.WITHDRAWN and not is_of_other_recipe:
                if offset in reasons:
                    raise InputError(reasons[offset])
                row, batch = rows[offset], parsed.batch
                verdict = verdict._replace(time_ms=int(batch.times_ms[row]), codes=batch.codes[row].copy())
                verdict = verdict._replace(id=verdict.id or batch.ids[row].decode())
                if verdict.id.encode() != batch.ids[row]:
                    raise InputError("key_is_not_the_id")
            elif not verdict.id:
                raise InputError("no_id")
            elif verdict.finding == Finding.WITHDRAWN:  # it waits for no record, however that is dated
                verdict = verdict._replace(time_ms=LONG_AGO_MS)
        except InputError as error:
            cases.append(Case(offset, LONG_AGO_MS, None, str(error)))
        else:
            # No label comes before its record, or after it was published.
            due = min(max(verdict.labelled_at_ms, verdict.time_ms + 1), published_ms)
            is_of_other_recipe &= verdict.finding != Finding.WITHDRAWN
            verdict, details = verdict._replace(labelled_at_ms=due), raw_header(message, DETAILS)
            cases.append(Case(offset, due, verdict, "", details, is_of_other_recipe))
    return cases


def stated_verdict(message: Message, headers: Mapping[str, str]) -> Verdict:
    """What the key and the headers say, without a look at the record."""
    case_type = headers.get("case-type", "").strip().upper()[:MAX_CASE_TYPE_CHARACTERS]
    try:
        finding = Finding(headers.get("verdict", "").strip().lower() or Finding.CASE)
    except ValueError:
        raise InputError("bad_verdict") from None
    if finding == Finding.CASE and case_type == NOT_A_CASE:
        raise InputError("not_a_case_type")
    record_id = (message.key() or b"").decode(errors="replace").strip(" ")
    times_ms = _time_ms(headers, "labelled-at"), _time_ms(headers, "record-time")
    return Verdict(record_id, finding, case_type, *times_ms, None)


def is_whole(stated: Verdict) -> bool:
    """Whether a stated verdict can be understood without its record's layout, as all of ours can."""
    return bool(stated.id) and (stated.finding == Finding.WITHDRAWN or stated.time_ms != LONG_AGO_MS)


def _masked(context: bytes | None) -> bytes | None:
    """A bank's own producer may have left a card number whole."""
    return msgspec.json.encode(shown) if (shown := shown_context(context)) else None


def _time_ms(headers: Mapping[str, str], name: str) -> int:
    try:
        return parse_time_ms(headers[name]) if headers.get(name, "").strip() else LONG_AGO_MS
    except InputError:
        raise InputError(f"bad_{name.replace('-', '_')}") from None


def raw_header(message: Message, name: str) -> bytes | None:
    return raw_headers_of(message).get(name)
