"""Verdicts from the cases topic, as the history takes them."""

from __future__ import annotations

import numpy as np
from confluent_kafka import Message

from ccrwatch.ingest.context import CONTEXT
from ccrwatch.ingest.history import Verdicts
from ccrwatch.ingest.verdict import Finding
from ccrwatch.worker.kafka.messages.cases import parse_cases, raw_header
from ccrwatch.worker.stages.history.making import RecordMaker
from ccrwatch.worker.stages.history.verdicts import pack_verdicts

_EARLIEST_MS = 0  # a withdrawal has no record, and so no time


def packed_verdicts(messages: list[Message], maker: RecordMaker) -> bytes:
    """Those on records of earlier recipes count too. The learner reports the bad ones."""
    cases = parse_cases(messages, maker.model.layout, maker.model.features)
    sound = [
        (case, case.verdict, message) for case, message in zip(cases, messages, strict=True) if case.verdict
    ]
    if not sound or not maker.recipe.entities:
        return b""
    events = maker.headers.events(
        [verdict.id for _, verdict, _ in sound],
        [max(min(verdict.time_ms, verdict.labelled_at_ms), _EARLIEST_MS) for _, verdict, _ in sound],
        [raw_header(message, CONTEXT) for _, _, message in sound],
        [case.details for case, _, _ in sound],
    )
    labelled_at_ms = np.array([max(verdict.labelled_at_ms, _EARLIEST_MS) for _, verdict, _ in sound])
    is_case = np.array([verdict.finding == Finding.CASE for _, verdict, _ in sound])
    offsets = np.array([case.offset for case, _, _ in sound])
    return pack_verdicts(Verdicts(events, labelled_at_ms, is_case), offsets, maker.recipe.entities)
