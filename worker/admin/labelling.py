"""Verdicts and their records to the cases topic."""

from __future__ import annotations

import getpass
import uuid
from collections.abc import Mapping
from pathlib import Path

from ccrwatch.ingest.labels import Label, write_labels
from ccrwatch.ingest.privacy import mask_cards
from ccrwatch.ingest.verdict import Verdict
from ccrwatch.worker.files import replacing
from ccrwatch.worker.kafka.messages.cases import HeldRecord, case_message
from ccrwatch.worker.kafka.writer import send, transaction
from ccrwatch.worker.settings import Settings

_VERDICTS_A_TRANSACTION = 5_000  # an analyst's decision waits behind one


def publish_verdicts(
    settings: Settings,
    verdicts: list[Verdict],
    records: Mapping[str, HeldRecord],
    by: str = "",
    note: str = "",
) -> None:
    """In order of time, because an id's last verdict is the one that stands."""
    verdicts = sorted(verdicts, key=lambda verdict: verdict.labelled_at_ms)
    for start in range(0, len(verdicts), _VERDICTS_A_TRANSACTION):
        part = verdicts[start : start + _VERDICTS_A_TRANSACTION]
        messages = [case_message(each, records.get(each.id), by, note) for each in part]
        with transaction(settings, f"label-{uuid.uuid4().hex[:12]}") as producer:
            send(producer, settings.topics.cases, 0, messages)


def write_unmatched(path: Path, labels: list[Label]) -> None:
    """As a labels table, to be given again with a history."""
    with replacing(path) as scratch:
        write_labels(scratch, [each._replace(id=mask_cards(each.id)) for each in labels])


def user_name() -> str:
    """Empty for a container's user, who has none."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return ""
