"""Learn a feature from each column of a sample, or say why the column is left out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Floats
from ccrwatch.ingest.privacy import quoted
from ccrwatch.ingest.recipe import binning, kinds, leaks
from ccrwatch.ingest.recipe.choices import Choices
from ccrwatch.ingest.recipe.features import (
    BOOLEAN,
    DATE,
    NOMINAL,
    NUMERIC,
    RELATIVE_DATE,
    TIME_OF_DAY,
    UNSEEN_LEVEL,
    Feature,
    Scale,
    date_style,
)
from ccrwatch.ingest.recipe.rows import cases_of, times_ms_of
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.recipe.sampling import Sample
from ccrwatch.ingest.tables.cells import LABEL_NAMES, as_text, column_key, level_key
from ccrwatch.ingest.tables.columns import ColumnReader, clock_s, texts
from ccrwatch.ingest.tables.evidence import last_two_digit_year
from ccrwatch.ingest.tables.moments import USUAL_LAST_YEAR


class _LeftOutError(Exception):
    """Why a column is no feature."""


class ColumnLearner:
    def __init__(self, reader: ColumnReader, sample: Sample, choices: Choices, roles: Recipe) -> None:
        self._reader, self._choices = reader, choices
        self._frame, self._table_rows = sample.frame, sample.table_rows
        self._unreadable_in_first_row: list[bool] = []
        self.notes: list[str] = []
        self.times_ms = self.is_case = None
        if choices.time_column:
            self.times_ms = times_ms_of(reader, sample.frame, choices.time_column, roles.time_style)
        if choices.label_column:
            self.is_case = cases_of(reader, sample.frame, choices.label_column, roles.positive)
            self._label_kinds = sample.frame[choices.label_column].n_unique()

    def features(self) -> tuple[Feature, ...]:
        choices, table = self._choices, self._reader.table
        skipped = {
            choices.id_column,
            choices.time_column,
            choices.label_column,
            *choices.ignored,
            *choices.entities,
        }
        features = []
        for name in table.columns:
            try:
                if name not in skipped:
                    features.append(self._feature(name))
            except _LeftOutError as reason:
                if name == choices.amount:
                    raise InputError(f"{table.path}: {name} cannot be the amount: {reason}") from None
                self.notes.append(f"Left out {name}: {reason}.")
        if not features and not choices.entities:
            raise InputError(" ".join([f"{table.path}: no column is left to be a feature.", *self.notes[:3]]))
        if sum(self._unreadable_in_first_row) > len(self._unreadable_in_first_row) / 2 > 0.5:
            raise self._reader.row_error(
                self._frame, 0, "text stands where numbers should; remove a row of units or headings"
            )
        return tuple(features)

    def _feature(self, name: str) -> Feature:
        choices, column = self._choices, self._frame[name].rechunk()
        kind, unit = kinds.infer_kind(column)
        if kind is None:
            raise _LeftOutError(f"its type, {column.dtype}, cannot be binned")
        if name in choices.ordinal:
            return self._ordinal(name, choices.ordinal[name])
        if name in choices.nominal:
            return self._nominal(name)
        if name in choices.numeric:
            return self._numeric(name, unit if kind == NUMERIC else "", is_chosen=True)
        if name == choices.amount:
            if kind == NOMINAL and column.dtype == pl.String and kinds.plain_numbers(column) is None:
                raise _LeftOutError("it does not hold numbers. Read what it can with --numeric")
            return self._numeric(name, unit if kind == NUMERIC else "", is_chosen=False)
        self._refuse_leak(column)
        if kind == NUMERIC:
            return self._numeric(name, unit, is_chosen=False)
        if kind == DATE:
            return self._date(name, unit)
        if kind == TIME_OF_DAY:
            return self._scale(name, TIME_OF_DAY, clock_s(column).values)
        if kind == NOMINAL and leaks.is_id_like(column.cast(pl.String), self._table_rows):
            raise _LeftOutError("it looks like an id. Name it with --id, or keep it with --nominal")
        return binning.boolean(name) if kind == BOOLEAN else self._nominal(name)

    def _refuse_leak(self, column: pl.Series) -> None:
        label = self._choices.label_column
        if leaks.is_saved_index(column):
            raise _LeftOutError("it is a data frame's saved index. Keep it with --numeric")
        if label and self.is_case is not None:
            if leaks.copies_label(column, self._frame[label], self._label_kinds, self.is_case):
                raise _LeftOutError(f"it gives away the label, {label}. Keep it with --nominal or --numeric")
        elif column_key(column.name) in LABEL_NAMES and column.n_unique() <= 3:
            raise _LeftOutError("it looks like the label. Name it with --label, or keep it with --nominal")

    def _numeric(self, name: str, unit: str, is_chosen: bool) -> Feature:
        column = self._frame[name]
        values, unreadable = self._reader.numbers(self._frame, name, unit)
        words = kinds.special_words(column.gather(unreadable)) if len(unreadable) else {}
        if not is_chosen:
            self._check_numbers(column, values, unit)
        scale = self._scale(name, NUMERIC, kinds.without_cards(values), unit)
        self._unreadable_in_first_row.append(0 in unreadable[:1] and as_text(column[0]) not in words.values())
        if words:
            shown = ", ".join(map(quoted, list(words.values())[:5])) + (", …" if len(words) > 5 else "")
            self.notes.append(f"{name} is numeric, with a code for each of the words {shown}.")
        return replace(scale, words=words) if words else scale

    def _check_numbers(self, column: pl.Series, values: Floats, unit: str) -> None:
        name = column.name
        has_marks = column.dtype == pl.String and column.str.contains(r"[^-0-9.,]").any()
        if has_marks and (cause := kinds.merged_values(column, unit)):
            raise InputError(
                f"{self._reader.table.path}: {name} {cause}. Rewrite or --ignore it, "
                "or pass --numeric to read the numbers as they stand"
            )
        if name == self._choices.amount:
            return
        is_id_like = leaks.is_id_like(pl.Series(name, values), self._table_rows)
        if is_id_like and leaks.has_id_name(name):
            raise _LeftOutError("it looks like an id. Name it with --id, or keep it with --numeric")
        if self.times_ms is not None and leaks.copies_time(values, self.times_ms):
            raise _LeftOutError("it is the time again. Keep it with --numeric")
        if is_id_like:
            self.notes.append(
                f"Warning: {name} looks like an id or a row number. If it is, pass --id or --ignore."
            )
        elif leaks.has_id_name(name) and column_key(name).endswith("id"):
            self.notes.append(
                f"Warning: {name} looks like an id but is binned as a number. See --nominal and --ignore."
            )

    def _date(self, name: str, unit: str) -> Feature:
        column = self._frame[name]
        last_year = last_two_digit_year(texts(column)) if column.dtype == pl.String else USUAL_LAST_YEAR
        moments_ms = self._reader.moments_ms(self._frame, name, date_style(unit, last_year)).values
        if self.times_ms is None:
            self.notes.append(f"Warning: {name} holds dates. If it is the time of the record, pass --time.")
            return replace(self._scale(name, DATE, moments_ms / DAY_MS, unit), last_year=last_year)
        days = (
            moments_ms - self.times_ms
        ) / DAY_MS  # a date itself would be past the maximum in live traffic
        if len(days) > 2 and np.ptp(days) == 0 and np.ptp(self.times_ms):
            raise _LeftOutError("it is the time again")
        return replace(self._scale(name, RELATIVE_DATE, days, unit), last_year=last_year)

    def _scale(self, name: str, kind: str, values: Floats, unit: str = "") -> Scale:
        if not np.isfinite(values).any():
            raise _LeftOutError("it has no numbers" if kind == NUMERIC else "it has no dates")
        return binning.learn_scale(name, kind, values, unit)

    def _counted(self, name: str) -> list[tuple[str, int]]:
        return [
            (as_text(value), count) for value, count in self._frame[name].alias("level").value_counts().rows()
        ]

    def _nominal(self, name: str) -> Feature:
        feature = binning.learn_nominal(name, self._counted(name))
        if not feature.levels and not feature.hashed:
            raise _LeftOutError("it is empty")
        return feature

    def _ordinal(self, name: str, order: Sequence[str]) -> Feature:
        if len(set(map(level_key, order))) < len(order) or not all(order):
            raise InputError(f"--ordinal {name}: a level is empty, or is listed twice")
        feature = binning.ordinal(name, order)
        unlisted = sorted(text for text, _ in self._counted(name) if feature.code(text) == UNSEEN_LEVEL)
        if unlisted:
            shown = ", ".join(map(quoted, unlisted[:5]))
            raise InputError(
                f"{self._reader.table.path}: {name} also holds {shown}, which --ordinal does not list"
            )
        return feature
