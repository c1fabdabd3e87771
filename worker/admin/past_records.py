"""Records from files, for verdicts on what the topics never held or no longer hold."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.batch import Batch, id_keys
from ccrwatch.ingest.ccr.records import encode, with_slots
from ccrwatch.ingest.context import Headers
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.labels import Labels
from ccrwatch.ingest.source import Source
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.admin.finding import Sighting
from ccrwatch.worker.jobs.history import History
from ccrwatch.worker.kafka.messages.cases import HeldRecord


def find_in_history(
    history: History, model: Model, labels: Labels, ids: Collection[str], note: Callable[[str], None]
) -> dict[str, list[Sighting]]:
    """As the model's recipe encodes them. Ids that it lacks are left out."""
    wanted = np.array([each.encode() for each in ids], np.bytes_)
    found: dict[str, dict[bytes, Sighting]] = {}
    if history.is_table:
        batches = [
            batch for path in history.paths for batch in _in_table(path, history, model, labels, wanted, note)
        ]
    else:
        source = Source(history.paths, history.layout)
        if source.layout.recipe != model.layout.recipe:
            raise other_recipe_error(history.paths[0], source.layout.recipe, model)
        batches = _only(source.batches(), wanted)
    for batch in batches:
        for row, (record_id, record) in enumerate(held_records(batch, model)):
            found.setdefault(record_id, {})[record.value] = Sighting(None, batch.times_ms.item(row), record)
    return {record_id: list(seen.values()) for record_id, seen in found.items() if record_id in ids}


def case_file_records(cases: Batch, model: Model) -> dict[str, HeldRecord]:
    return dict(held_records(cases, model))


def held_records(batch: Batch, model: Model) -> Iterator[tuple[str, HeldRecord]]:
    """With their ids: as messages in the model's layout, with the slots that any of them fills."""
    if not len(batch):
        return
    filled = np.flatnonzero(batch.codes.any(axis=0))
    rows = encode(with_slots(batch, max(model.features, *(filled[-1:] + 1).tolist(), 0)), model.layout)
    contexts: Iterable[bytes | None] = [None] * len(batch)
    details = contexts
    if batch.details and model.recipe:
        details = Headers(model.recipe).write(batch.details)
        contexts = contexts if batch.details.contexts is None else batch.details.contexts.tolist()
    for record_id, row, *headers in zip(batch.ids.tolist(), rows, contexts, details, strict=True):
        yield record_id.decode(), HeldRecord(row.tobytes(), model.layout.recipe, *headers)


def _in_table(
    path: Path,
    history: History,
    model: Model,
    labels: Labels,
    ids: NDArray[np.bytes_],
    note: Callable[[str], None],
) -> Iterator[Batch]:
    from ccrwatch.ingest.recipe.encoding import EncodedTable, Settings

    if model.recipe is None:
        raise InputError(f"{path}: the live model has no recipe to encode it by; give .ccr files")
    settings = Settings(
        decimal=history.decimal, date_order=history.date_order, labels=labels, with_details=True
    )
    table = EncodedTable(path, model.recipe, settings)
    for each in table.notes:
        note(each)
    batches = _only(table.batches(), ids)
    contexts = table.contexts(ids) if batches else {}
    for batch in batches:
        own = np.fromiter(map(contexts.get, batch.ids.tolist()), np.object_, len(batch))
        yield replace(batch, details=batch.details and replace(batch.details, contexts=own))


def _only(batches: Iterable[Batch], ids: NDArray[np.bytes_]) -> list[Batch]:
    keys = id_keys(ids)
    return list(filter(len, (batch[np.isin(id_keys(batch.ids), keys)] for batch in batches)))


def other_recipe_error(path: Path, recipe: str | None, model: Model) -> InputError:
    return InputError(f"{path}: binned by recipe {recipe}, but the live model's is {model.layout.recipe}")
