"""Learn the bins of the history's features, by building the history over the table."""

import hashlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from ccrwatch.ingest import codes
from ccrwatch.ingest.bounds import Range
from ccrwatch.ingest.history import History, Specification, hash_spans
from ccrwatch.ingest.history.inputs import Values
from ccrwatch.ingest.jit import Floats, Ints
from ccrwatch.ingest.recipe.binning import learn_scale
from ccrwatch.ingest.recipe.encoding import NO_LABELS, EncodedTable, Settings
from ccrwatch.ingest.recipe.features import NUMERIC, Scale
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.tables.cells import column_key
from ccrwatch.ingest.tables.columns import spans

MAX_SAMPLE_RECORDS = 50_000

_SALT_ROWS = 200
_CYCLES = {"hour": 24, "weekday": 7}
# By unit. A feature with few values so far, such as cases before any label, also gets bins over this span.
_USUAL_SPANS = {
    "count": (0.01, 100),
    "share": (1e-4, 1),
    "seconds": (10, 1e7),
    "amount": (0.1, 1e6),
    "number": (0.01, 100),
}
_USUAL_VALUES = 60


def salt_of(entities: pl.Series, times_ms: Ints) -> str:
    """A secret that the same table always gives: a digest of its first rows' times and first entity."""
    hashes = hash_spans(*spans(entities.head(_SALT_ROWS)))
    return hashlib.sha256(hashes.tobytes() + times_ms[:_SALT_ROWS].tobytes()).hexdigest()[:32]


def history_scales(
    path: Path, draft: Recipe, specification: Specification, bounds: Range, settings: Settings
) -> tuple[tuple[Scale, ...], list[str]]:
    """The scales, and warnings. `draft` has the features of the table's own columns, and no entity yet."""
    taken = set(map(column_key, [*draft.columns, *specification.entities]))
    names = [_unused(feature.id, taken) for feature in specification.features]
    stand_ins = [_cycle(name, 1) for name in names]
    own = filter(None, [draft.amount_feature])
    bare = replace(draft, features=(*own, *stand_ins), entities=specification.entities, carry=())
    table = EncodedTable(path, bare, settings)
    values = _sample(table, specification, bounds)
    scales = [
        _scale(name, feature.unit, column.astype(np.float64))
        for name, feature, column in zip(names, specification.features, values, strict=True)
    ]
    return tuple(scales), [note for note in table.notes if note == NO_LABELS]


def _unused(name: str, taken: Collection[str]) -> str:
    return _unused(f"derived_{name}", taken) if column_key(name) in taken else name


def _sample(table: EncodedTable, specification: Specification, bounds: Range) -> Values:
    """[feature, record], of records spread evenly over the range. Those before it build history too."""
    first, stop = bounds.positions_among(table.times_ms)
    chosen = np.arange(first, stop, -((first - stop) // MAX_SAMPLE_RECORDS))
    history, parts, start = History(specification), [], 0
    for events, verdicts, before in table.events():
        if start > chosen[-1]:
            break
        values, _ = history.update(events, verdicts, before)
        rows = chosen[slice(*np.searchsorted(chosen, [start, start + len(events)]))] - start
        parts.append(values[rows])
        start += len(events)
    return np.concatenate(parts).T


def _scale(name: str, unit: str, values: Floats) -> Scale:
    if unit in _CYCLES:
        return _cycle(name, _CYCLES[unit])
    if len(np.unique(values[np.isfinite(values) & (values != 0)][: 50 * _USUAL_VALUES])) < _USUAL_VALUES:
        usual = [float(f"{value:.2g}") for value in np.geomspace(*_USUAL_SPANS[unit], _USUAL_VALUES)]
        values = np.append(values, usual)
    return learn_scale(name, NUMERIC, values)


def _cycle(name: str, length: int) -> Scale:
    bins = {codes.FIRST_BIN + value * codes.LAST_BIN // length: float(value) for value in range(length)}
    return Scale(name, NUMERIC, {}, bins, length - 1.0, is_whole=True)
