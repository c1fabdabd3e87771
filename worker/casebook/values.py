"""The real values behind an alert's codes."""

import numpy as np

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.privacy import mask_cards
from ccrwatch.model.scoring.reasons import value_in_words
from ccrwatch.worker.casebook.entries import Alert
from ccrwatch.worker.kafka.messages.cases import HeldRecord
from ccrwatch.worker.kafka.recipes import RecordForm


def real_values(alert: Alert, form: RecordForm) -> dict[str, str]:
    """By feature, worded as reasons are. Empty if there is no recipe to name them."""
    if not ((record := alert.record) and form.recipe):
        return {}
    batch, names = as_batch(alert.id, alert.time_ms, record, form), form.recipe.feature_names
    slots = range(batch.codes.shape[1])
    return {names[slot]: mask_cards(value_in_words(batch, slot, form.recipe)) for slot in slots}


def as_batch(record_id: str, time_ms: int, record: HeldRecord, form: RecordForm) -> Batch:
    """With the details that its recipe gives it."""
    features = len(form.recipe.features) if form.recipe else form.features
    codes = np.frombuffer(record.value[form.layout.prefix_bytes :][:features], np.uint8).copy()
    details = form.headers.read([record.context], [record.details]) if form.headers else None
    return Batch(np.array([record_id.encode()]), np.array([time_ms]), codes[None], details)
