"""Blocks of a table's rows as codes, with a tally of the cells that did not fit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl

from ccrwatch.ingest import codes
from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Bytes, Floats, Ints, kernel
from ccrwatch.ingest.privacy import quoted
from ccrwatch.ingest.recipe.features import NUMERIC, RELATIVE_DATE, TIME_OF_DAY, UNSEEN_LEVEL, Scale
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.tables.cells import as_text
from ccrwatch.ingest.tables.columns import ColumnReader, texts
from ccrwatch.ingest.tables.delimited import PLACE

_FEW_CELLS = 10
_REMEMBERED_LEVELS = 1 << 15


@dataclass
class _Misfits:
    example: str
    count: int = 0


class Coder:
    def __init__(self, reader: ColumnReader, recipe: Recipe) -> None:
        self._reader, self._features = reader, recipe.features
        self._columns = [reader.table.require(feature.column) for feature in recipe.features]
        self.numeric_columns = [
            column
            for column, feature in zip(self._columns, recipe.features, strict=True)
            if isinstance(feature, Scale)
            and feature.kind == NUMERIC
            and not feature.unit
            and not feature.words
            and reader.decimal_of(column) == "point"
        ]
        self._steps = {
            slot: _padded_steps(feature)
            for slot, feature in enumerate(recipe.features)
            if isinstance(feature, Scale)
        }
        self._level_codes = {  # the same levels turn up in every block
            slot: lru_cache(_REMEMBERED_LEVELS)(feature.code)
            for slot, feature in enumerate(recipe.features)
            if not isinstance(feature, Scale)
        }
        self._filled_cells = np.zeros(len(recipe.features), np.int64)
        self._misfits: dict[tuple[int, int], _Misfits] = {}  # by slot and code

    def codes(self, frame: pl.DataFrame, times_ms: Ints | None) -> Bytes:
        by_slot = np.empty((len(self._features), frame.height), np.uint8)
        for slot, feature in enumerate(self._features):
            if isinstance(feature, Scale):
                self._code_scale(feature, slot, frame, times_ms, by_slot[slot])
            else:
                by_slot[slot] = _codes_of(self._level_codes[slot], frame[self._columns[slot]])
                for code in (UNSEEN_LEVEL, codes.TECHNICAL_ERROR):
                    self._tally(slot, code, frame, np.flatnonzero(by_slot[slot] == code))
            self._filled_cells[slot] += np.count_nonzero(by_slot[slot])
        return np.ascontiguousarray(by_slot.T)

    def finish(self) -> list[str]:
        """Notes on the misfits. A column that is mostly unreadable is not the recipe's column."""
        notes = []
        for (slot, code), misfits in self._misfits.items():
            column, filled = self._columns[slot], self._filled_cells[slot]
            cells = f"{misfits.count:,} of {filled:,} cells"
            if code == UNSEEN_LEVEL:
                notes.append(
                    f"{column}: {cells} hold a level that the recipe has not seen, such as {misfits.example}."
                )
                continue
            cause = (
                f"{column}: {cells} cannot be read as {self._features[slot].kind}, such as {misfits.example}"
            )
            if misfits.count > filled / 2 and (misfits.count == filled > 1 or misfits.count >= _FEW_CELLS):
                raise InputError(f"{self._reader.table.path}: {cause}")
            notes.append(f"Warning: {cause}. They are coded as technical errors.")
        return notes

    def _code_scale(
        self, feature: Scale, slot: int, frame: pl.DataFrame, times_ms: Ints | None, out: Bytes
    ) -> None:
        if feature.kind == NUMERIC:
            values, unreadable = self._reader.numbers(frame, self._columns[slot], feature.unit)
        elif feature.kind == TIME_OF_DAY:
            values, unreadable = self._reader.clock_s(frame, self._columns[slot])
        else:
            moments_ms, unreadable = self._reader.moments_ms(frame, self._columns[slot], feature.date_style)
            origins_ms = times_ms if feature.kind == RELATIVE_DATE and times_ms is not None else 0
            values = (moments_ms - origins_ms) / DAY_MS
        _look_up(values.copy(), *self._steps[slot], out)
        if len(unreadable):
            out[unreadable] = _codes_of(feature.word_code, frame[self._columns[slot]].gather(unreadable))
            self._tally(
                slot, codes.TECHNICAL_ERROR, frame, unreadable[out[unreadable] == codes.TECHNICAL_ERROR]
            )

    def _tally(self, slot: int, code: int, frame: pl.DataFrame, rows: Ints) -> None:
        if len(rows):
            row = int(rows[0])
            cell = texts(frame[self._columns[slot]].slice(row, 1))[0]
            example = f"{quoted(cell)} on {self._reader.table.place(frame[PLACE][row])}"
            self._misfits.setdefault((slot, code), _Misfits(example)).count += len(rows)


def _codes_of(code: Callable[[str], int], column: pl.Series) -> Bytes:
    if column.dtype in (pl.Categorical, pl.Enum, pl.Null):
        column = column.cast(pl.String)
    distinct = column.unique()
    level_codes = pl.Series([code(as_text(value)) for value in distinct.to_list()], dtype=pl.UInt8)
    return column.replace_strict(distinct, level_codes).to_numpy()


def _padded_steps(feature: Scale) -> tuple[Floats, Bytes]:
    """256 steps. No value reaches a NaN threshold, and NaN itself stays on the first step."""
    thresholds, step_codes = feature.steps
    padded = np.full(codes.CODES, np.nan), np.full(codes.CODES, codes.EMPTY, np.uint8)
    padded[0][1 : 1 + len(thresholds)], padded[1][1 : 1 + len(thresholds)] = thresholds, step_codes
    return padded


@kernel
def _look_up(values: Floats, thresholds: Floats, step_codes: Bytes, out: Bytes) -> None:
    """A binary search, a level at a time for 64 values, so that no load waits for the one before."""
    steps = np.empty(64, np.uint32)
    for start in range(0, len(values), 64):
        some, some_codes = values[start : start + 64], out[start : start + 64]
        for row in range(64):
            steps[row] = 0
        for level in range(8):
            stride = np.uint32(128 >> level)
            for row in range(len(some)):
                steps[row] += stride * np.uint32(some[row] >= thresholds[steps[row] + stride])
        for row in range(len(some)):
            some_codes[row] = step_codes[steps[row]]
