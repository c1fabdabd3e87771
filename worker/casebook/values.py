"""The real values behind an alert's codes."""

import numpy as np

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.privacy import mask_cards
from ccrwatch.model.scoring.reasons import value_in_words
from ccrwatch.worker.casebook.entries import Alert
from ccrwatch.worker.kafka.recipes import RecordForm


def real_values(alert: Alert, form: RecordForm) -> dict[str, str]:
    """By feature, worded as reasons are. Empty if there is no recipe to name them."""
    if not ((record := alert.record) and form.recipe and form.headers):
        return {}
    names = form.recipe.feature_names
    codes = np.frombuffer(record.value[form.layout.prefix_bytes :][: len(names)], np.uint8)
    details = form.headers.read([record.context], [record.details])
    batch = Batch(np.array([alert.id.encode()]), np.array([alert.time_ms]), codes[None], details)
    return {names[slot]: mask_cards(value_in_words(batch, slot, form.recipe)) for slot in range(len(codes))}
