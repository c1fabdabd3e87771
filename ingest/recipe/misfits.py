"""A tally of a table's cells that did not fit its recipe."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ccrwatch.ingest import codes
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Bytes, Ints, inner_kernel
from ccrwatch.ingest.privacy import quoted
from ccrwatch.ingest.recipe.features import UNSEEN_LEVEL, Levels
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.tables.columns import texts
from ccrwatch.ingest.tables.delimited import PLACE
from ccrwatch.ingest.tables.table import Table

_FEW_CELLS = 10


@dataclass
class _Count:
    example: str
    cells: int = 0


class Misfits:
    def __init__(self, table: Table, recipe: Recipe) -> None:
        self._table, self._features = table, recipe.column_features
        self._columns = [table.require(feature.column) for feature in self._features]
        self._is_levels = np.array([isinstance(feature, Levels) for feature in self._features], np.bool_)
        self._filled_cells = np.zeros(len(self._features), np.int64)
        self._counts: dict[tuple[int, int], _Count] = {}  # by slot and code

    def count(self, frame: pl.DataFrame, row_codes: Bytes) -> None:
        highest = np.zeros(len(self._features), np.uint8)
        _tally(row_codes, self._filled_cells, highest)
        for slot in np.flatnonzero(highest >= codes.TECHNICAL_ERROR).tolist():
            for code in (UNSEEN_LEVEL, codes.TECHNICAL_ERROR)[not self._is_levels[slot] :]:
                if len(rows := np.flatnonzero(row_codes[:, slot] == code)):
                    if (slot, code) not in self._counts:
                        self._counts[slot, code] = _Count(self._example(frame, slot, int(rows[0])))
                    self._counts[slot, code].cells += len(rows)

    def notes(self) -> list[str]:
        """A column that is mostly unreadable is not the recipe's column, and is an error."""
        notes = []
        for (slot, code), count in self._counts.items():
            column, filled = self._columns[slot], self._filled_cells[slot]
            cells = f"{count.cells:,} of {filled:,} cells"
            if code == UNSEEN_LEVEL:
                notes.append(
                    f"{column}: {cells} hold a level that the recipe has not seen, such as {count.example}."
                )
                continue
            cause = (
                f"{column}: {cells} cannot be read as {self._features[slot].kind}, such as {count.example}"
            )
            if count.cells > filled / 2 and (count.cells == filled > 1 or count.cells >= _FEW_CELLS):
                raise InputError(f"{self._table.path}: {cause}")
            notes.append(f"Warning: {cause}. They are coded as technical errors.")
        return notes

    def _example(self, frame: pl.DataFrame, slot: int, row: int) -> str:
        cell = texts(frame[self._columns[slot]].slice(row, 1))[0]
        return f"{quoted(cell)} on {self._table.place(frame[PLACE][row])}"


@inner_kernel
def _tally(row_codes: Bytes, filled: Ints, highest: Bytes) -> None:
    """By slot. numpy is slow along short rows."""
    for row in range(len(row_codes)):
        for slot in range(len(filled)):
            filled[slot] += row_codes[row, slot] != codes.EMPTY
            highest[slot] = max(highest[slot], row_codes[row, slot])
