"""The rows of a labels table."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from ccrwatch.ingest.ccr.layout import MAX_ID_BYTES
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.labels.labels import CASE_TYPE, NOT_A_CASE, Label
from ccrwatch.ingest.spreadsheet import from_text_cell
from ccrwatch.ingest.tables.cells import FLAGS, LABEL_NAMES, MISSING, column_key, level_key
from ccrwatch.ingest.tables.columns import ColumnReader, record_ids, texts
from ccrwatch.ingest.tables.table import Table
from ccrwatch.ingest.verdict import Finding

_FINDINGS = {"": Finding.CASE} | {finding.value: finding for finding in Finding}


def read_label_table(path: Path) -> Iterator[Label]:
    table = Table(path, known_columns=["id"])
    reader = ColumnReader(table, date_advice="write it as YYYY-MM-DD")
    id_column = table.require("id")
    type_column, verdict_column = table.find("case_type"), table.find("verdict")
    time_column = table.find("labelled_at") or table.find("labeled_at")
    for frame in table.frames():
        if not verdict_column:
            _refuse_non_cases(reader, frame)
        ids = record_ids(reader, frame, id_column, MAX_ID_BYTES + 1)  # with room for an apostrophe
        for record_id, finding, case_type, time_ms in zip(
            ids.to_list(),
            _findings(reader, frame, verdict_column),
            _case_types(reader, frame, type_column),
            _times_ms(reader, frame, time_column),
            strict=True,
        ):
            if case_type != NOT_A_CASE:
                yield Label(from_text_cell(record_id), finding, case_type, time_ms)
            elif finding != Finding.CASE:
                yield Label(from_text_cell(record_id), finding, "", time_ms)


def _keywords(frame: pl.DataFrame, column: str | None) -> list[str]:
    typed = texts(frame[column]).to_list() if column else [""] * frame.height
    keys = {text: level_key(text) for text in set(typed)}
    return [keys[text] for text in typed]


def _findings(reader: ColumnReader, frame: pl.DataFrame, column: str | None) -> list[Finding]:
    words = _keywords(frame, column)
    if column and (wrong := set(words) - set(_FINDINGS)):
        row = next(row for row, word in enumerate(words) if word in wrong)
        raise reader.cell_error(frame, column, row, "is not case, cleared or withdrawn")
    return [_FINDINGS[word] for word in words]


def _case_types(reader: ColumnReader, frame: pl.DataFrame, column: str | None) -> list[str]:
    words = _keywords(frame, column)
    types = {word: "" if word in MISSING else word.upper() for word in dict.fromkeys(words)}
    for word, case_type in types.items():
        if column and case_type and not re.fullmatch(CASE_TYPE, case_type):
            raise reader.cell_error(
                frame, column, words.index(word), "is not a letter and a digit, such as N9"
            )
    return [types[word] for word in words]


def _times_ms(reader: ColumnReader, frame: pl.DataFrame, column: str | None) -> list[int | None]:
    if column is None:
        return [None] * frame.height
    times_ms, unreadable = reader.moments_ms(frame, column)
    if len(unreadable):
        raise reader.cell_error(frame, column, unreadable[0], "is not a time such as 2025-01-31T09:30:00Z")
    return [None if math.isnan(time_ms) else int(time_ms) for time_ms in times_ms.tolist()]


def _refuse_non_cases(reader: ColumnReader, frame: pl.DataFrame) -> None:
    """Every row of a labels table is a case, so a table of all records with a 0/1 column is a mistake."""
    for column in reader.table.columns:
        if column_key(column) in LABEL_NAMES and False in map(FLAGS.get, _keywords(frame, column)):
            raise InputError(
                f"{reader.table.path}: column {column!r} marks some rows as not cases, but every row of a "
                "labels table is a case: remove those rows, or add a verdict column that says cleared"
            )
