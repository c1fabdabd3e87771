"""One cell of each column and what it became, so that a wrong guess is seen at once."""

from collections.abc import Iterator
from typing import NamedTuple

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
    for feature in recipe.features:
        yield _reading(recipe, feature, frame[feature.column], times_ms)


def entity_readings(recipe: Recipe, frame: pl.DataFrame) -> Iterator[Reading]:
    for name in recipe.entities:
        cells = texts(levels(frame[name]))
        cells = cells.filter(cells != "")
        cell = cells[0] if len(cells) else ""
        shown = "(not shown)" if "@" in cell else quoted(cell)
        yield Reading(name, "entity", shown, f"one of {cells.n_unique():,} with a history")


def _reading(recipe: Recipe, feature: Feature, column: pl.Series, times_ms: Ints | None) -> Reading:
    rows = column.is_not_null().arg_true().head(_PROBED_ROWS)
    typed = texts(column.gather(rows))
    patterns = _TELLING[-1:] if isinstance(feature, Levels) else _TELLING
    found = (typed.str.contains(pattern).arg_true() for pattern in patterns)
    place = next((places[0] for places in found if len(places)), None)
    cell = "" if place is None else typed[place]
    if isinstance(feature, Levels):
        code = feature.code(cell)
        if code in feature.hashed:
            shown = quoted(cell) if mask_cards(cell) != cell and "@" not in cell else "(not shown)"
            return Reading(feature.column, feature.kind, shown, f"code {code}, stored by hash")
        result = f"code {code}" if feature.kind == NOMINAL else feature.describe(code)
    elif place is None or cell.lower() in MISSING:
        result = "empty"
    else:
        try:
            value = recipe.value(feature, cell, 0 if times_ms is None else int(times_ms[rows[place]]))
            result = feature.show(value) if value == value and mask_cards(cell) == cell else "no value"
        except ValueError:
            result = feature.describe(feature.word_code(cell))
    return Reading(feature.column, feature.kind, quoted(cell), result)
