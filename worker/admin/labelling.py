"""Labels and their records to the cases topic."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Mapping

import numpy as np

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.ccr.records import decode, encode, with_slots
from ccrwatch.ingest.labels import Labels
from ccrwatch.ingest.verdict import Verdict
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.kafka.messages.cases import case_message
from ccrwatch.worker.kafka.writer import send, transaction
from ccrwatch.worker.settings import Settings

_VERDICTS_A_TRANSACTION = 20_000


def case_file_records(cases: Batch, model: Model) -> dict[str, bytes]:
    """As messages in the model's layout, with the slots that any of them fills."""
    filled = np.flatnonzero(cases.codes.any(axis=0))
    rows = encode(with_slots(cases, max(model.features, *(filled[-1:] + 1).tolist(), 0)), model.layout)
    return {
        record_id.decode(): row.tobytes() for record_id, row in zip(cases.ids.tolist(), rows, strict=True)
    }


def with_times(
    labels: Labels, records: Mapping[str, bytes], model: Model, label_delay_ms: int
) -> Iterator[Verdict]:
    """A verdict for each label on these records."""
    prefix_bytes = model.layout.prefix_bytes
    prefixes = b"".join(record[:prefix_bytes] for record in records.values())
    batch, _ = decode(np.frombuffer(prefixes, np.uint8).reshape(-1, prefix_bytes), model.layout, features=0)
    return (verdict for _, verdict in labels.verdicts(batch, label_delay_ms))


def publish_verdicts(
    settings: Settings, verdicts: list[Verdict], records: Mapping[str, bytes], recipe: str
) -> None:
    """In order of time, because one that is not yet due holds up all behind it."""
    verdicts = sorted(verdicts, key=lambda verdict: verdict.labelled_at_ms)
    for start in range(0, len(verdicts), _VERDICTS_A_TRANSACTION):
        part = verdicts[start : start + _VERDICTS_A_TRANSACTION]
        with transaction(settings, f"label-{uuid.uuid4().hex[:12]}") as producer:
            send(
                producer,
                settings.topics.cases,
                0,
                (case_message(each, records.get(each.id), recipe) for each in part),
            )
