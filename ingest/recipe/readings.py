"""One cell of each column and what it became, so that a wrong guess is seen at once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ccrwatch.ingest.jit import Flags, Ints
from ccrwatch.ingest.privacy import mask_cards, quoted
from ccrwatch.ingest.recipe.features import NOMINAL, Feature, Levels
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.tables.cells import MISSING
from ccrwatch.ingest.tables.columns import levels, texts
from ccrwatch.ingest.tables.numbers import EITHER_MARK
from ccrwatch.ingest.times import format_time

_PROBED_ROWS = 1000
# Cells that could be misread, the likeliest first: 3.000, a negative in words or brackets, any with a digit.
_TELLING = (f"^[^0-9]*{EITHER_MARK}[^0-9]*$", r"(?i)[0-9].*([-)]|d[rb]?)$", "[1-9]", ".")


class Reading(NamedTuple):
    """The cell is quoted, and neither it nor the result shows a card number."""

    column: str
    kind: str
    cell: str
    result: str


def readings(
    recipe: Recipe, frame: pl.DataFrame, times_ms: Ints | None, is_case: Flags | None
) -> Iterator[Reading]:
    if recipe.id_column:
        record_id = texts(frame[recipe.id_column].head(1))[0]
        yield Reading(recipe.id_column, "id", quoted(record_id), mask_cards(record_id))
    if recipe.time_column and times_ms is not None:
        cell = quoted(texts(frame[recipe.time_column].head(1))[0])
        yield Reading(recipe.time_column, "time", cell, format_time(times_ms[0]))
    if recipe.label_column and is_case is not None:
        row = int(is_case.argmax())
        cell = quoted(texts(frame[recipe.label_column].slice(row, 1))[0])
        yield Reading(recipe.label_column, "label", cell, "a case" if is_case[row] else "not a case")
    columns: dict[tuple[pl.DataType, bool], list[pl.Series]] = {}
    for feature in recipe.features:
        column = frame.get_column(feature.column)
        columns.setdefault((column.dtype, isinstance(feature, Levels)), []).append(column)
    telling: dict[str, tuple[int, str]] = {}
    for (_, are_levels), alike in columns.items():
        telling |= _telling_cells(alike, _TELLING[-1:] if are_levels else _TELLING)
    for feature in recipe.features:
        row, cell = telling.get(feature.column, (0, ""))
        yield _reading(recipe, feature, cell, 0 if times_ms is None else int(times_ms[row]))


def entity_readings(recipe: Recipe, frame: pl.DataFrame) -> Iterator[Reading]:
    for name in recipe.entities:
        cells = texts(levels(frame[name]))
        cells = cells.filter(cells != "")
        cell = cells[0] if len(cells) else ""
        shown = "(not shown)" if "@" in cell else quoted(cell)
        yield Reading(name, "entity", shown, f"one of {cells.n_unique():,} with a history")


def _telling_cells(columns: list[pl.Series], patterns: Sequence[str]) -> dict[str, tuple[int, str]]:
    """For each column, the row and the text of its first cell with the earliest pattern that any has.

    The columns have one type, and are searched together, since a call to polars costs more than a column.
    """
    probes, rows = [], []
    for column in columns:
        filled = column.is_not_null().to_numpy() if column.has_nulls() else np.ones(len(column), np.bool_)
        rows.append(np.flatnonzero(filled)[:_PROBED_ROWS].copy())
        probes.append(column.gather(rows[-1]) if column.has_nulls() else column.head(_PROBED_ROWS))
    typed, cell_rows = texts(pl.concat(probes, rechunk=True)), np.concatenate(rows)
    owners = np.repeat(np.arange(len(columns)), list(map(len, rows)))
    found: dict[str, tuple[int, str]] = {}
    for pattern in patterns:
        places = np.flatnonzero(typed.str.contains(pattern).to_numpy())
        matched, firsts = np.unique(owners[places], return_index=True)
        for owner, place in zip(matched.tolist(), places[firsts].tolist(), strict=True):
            found.setdefault(columns[owner].name, (int(cell_rows[place]), typed[place]))
        if len(found) == len(columns):
            break
    return found


def _reading(recipe: Recipe, feature: Feature, cell: str, time_ms: int) -> Reading:
    if isinstance(feature, Levels):
        code = feature.code(cell)
        if code in feature.hashed:
            shown = quoted(cell) if mask_cards(cell) != cell and "@" not in cell else "(not shown)"
            return Reading(feature.column, feature.kind, shown, f"code {code}, stored by hash")
        result = f"code {code}" if feature.kind == NOMINAL else feature.describe(code)
    elif cell.lower() in MISSING:
        result = "empty"
    else:
        try:
            value = recipe.value(feature, cell, time_ms)
            result = feature.show(value) if value == value and mask_cards(cell) == cell else "no value"
        except ValueError:
            result = feature.describe(feature.word_code(cell))
    return Reading(feature.column, feature.kind, quoted(cell), result)
