"""Small records and files for the tests."""

import numpy as np

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.ccr.files import CcrWriter
from ccrwatch.ingest.ccr.layout import Layout

START_MS = 1_735_689_600_000


def make_batch(records=10, slots=4, prefix="tx", step_ms=1000, start_ms=START_MS):
    ids = np.array([f"{prefix}{row}" for row in range(records)], np.bytes_)
    codes = np.random.default_rng(records).integers(0, 256, (records, slots), np.uint8)
    return Batch(ids, start_ms + np.arange(records) * step_ms, codes)


def write_ccr(path, batch, recipe="test"):
    with path.open("wb") as stream:
        CcrWriter(stream, Layout(slots=batch.codes.shape[1], recipe=recipe)).write(batch)
    return path


def write_text(path, text):
    path.write_bytes(text.encode())
    return path


def contents(batches):
    return [
        (record_id.decode(), int(time_ms), codes.tobytes())
        for batch in batches
        for record_id, time_ms, codes in zip(batch.ids, batch.times_ms, batch.codes, strict=True)
    ]
