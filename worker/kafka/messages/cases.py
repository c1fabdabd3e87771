"""Verdicts on the cases topic."""

from __future__ import annotations

from typing import NamedTuple

from confluent_kafka import Message

from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.times import format_time, parse_time_ms
from ccrwatch.ingest.verdict import Finding, Verdict
from ccrwatch.worker.kafka.messages.chunks import Outgoing
from ccrwatch.worker.kafka.messages.records import parse_records
from ccrwatch.worker.kafka.reader import headers_of, offset_of

LONG_AGO_MS = -(2**62)


class Case(NamedTuple):
    offset: int
    due_ms: int
    verdict: Verdict | None
    fault: str = ""  # why there is no verdict


def case_message(verdict: Verdict, record: bytes | None, recipe: str) -> Outgoing:
    headers = {
        "verdict": verdict.finding.value,
        "case-type": verdict.case_type,
        "labelled-at": format_time(verdict.labelled_at_ms),
        "recipe": recipe,
    }
    return Outgoing(verdict.id.encode(), record, headers)


def parse_cases(messages: list[Message], layout: Layout, features: int) -> list[Case]:
    """One for each message, in order."""
    parsed = parse_records(messages, layout, features)
    rows = {offset: row for row, offset in enumerate(parsed.offsets.tolist())}
    reasons = {offset_of(each.message): each.reason for each in parsed.refused}
    cases = []
    for message in messages:
        offset, published_ms = offset_of(message), message.timestamp()[1]
        try:
            verdict = _without_record(message)
            if verdict.finding != Finding.WITHDRAWN:
                if offset in reasons:
                    raise InputError(reasons[offset])
                row, batch = rows[offset], parsed.batch
                verdict = verdict._replace(time_ms=int(batch.times_ms[row]), codes=batch.codes[row].copy())
                verdict = verdict._replace(id=verdict.id or batch.ids[row].decode())
                if verdict.id.encode() != batch.ids[row]:
                    raise InputError("key_is_not_the_id")
            elif not verdict.id:
                raise InputError("no_id")
        except InputError as error:
            cases.append(Case(offset, LONG_AGO_MS, None, str(error)))
        else:
            # No label comes before its record, or after it was published.
            due = min(max(verdict.labelled_at_ms, verdict.time_ms + 1), published_ms)
            cases.append(Case(offset, due, verdict._replace(labelled_at_ms=due)))
    return cases


def _without_record(message: Message) -> Verdict:
    headers = {name: value.strip() for name, value in headers_of(message).items()}
    case_type = headers.get("case-type", "").upper()
    try:
        finding = Finding(headers.get("verdict", "").lower() or Finding.CASE)
    except ValueError:
        raise InputError("bad_verdict") from None
    if finding == Finding.CASE and case_type == "O0":
        raise InputError("not_a_case_type")
    try:
        labelled_at_ms = parse_time_ms(headers["labelled-at"]) if headers.get("labelled-at") else LONG_AGO_MS
    except InputError:
        raise InputError("bad_labelled_at") from None
    record_id = (message.key() or b"").decode(errors="replace").strip(" ")
    return Verdict(record_id, finding, case_type[:2], labelled_at_ms, LONG_AGO_MS, None)
