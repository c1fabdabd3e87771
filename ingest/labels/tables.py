"""The rows of a labels table."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from ccrwatch.ingest.ccr.layout import MAX_ID_BYTES
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.labels.labels import CASE_TYPE_FORM, NOT_A_CASE, Label, LabelColumns, is_case_type
from ccrwatch.ingest.spreadsheet import from_text_cell
from ccrwatch.ingest.tables.cells import LABEL_NAMES, MISSING, column_key, level_key, name_words
from ccrwatch.ingest.tables.columns import ColumnReader, record_ids, texts
from ccrwatch.ingest.tables.numbers import label_key
from ccrwatch.ingest.tables.table import Table
from ccrwatch.ingest.verdict import Finding

_FINDINGS = {"": Finding.CASE} | {finding.value: finding for finding in Finding}
_LABEL_WORDS = LABEL_NAMES | {"chargeback", "outcome", "flag", "bad", "suspicious", "anomaly", "confirmed"}
_NOT_A_CASE_WORDS = re.compile(
    r"legit(imate)?|genuine|good|ok|normal|clean|valid|benign|cleared|negative|false[ _-]?(positive|alarm)"
    r"|(no[nt]?)[ _-]?(a )?(fraud(ulent)?|case)|nein|non|falsch|faux|falso"
)
_REASON_NAMES = ("reason_code", "chargeback_reason_code", "dispute_reason_code", "network_reason_code")
_FEW_VALUES = 6


def read_label_table(path: Path, named: LabelColumns | None = None) -> Iterator[Label]:
    """`named` comes from a command that has options for these columns."""
    advice = "pass --date-order" if named else "write it as YYYY-MM-DD"
    named = named or LabelColumns()
    table = Table(path, known_columns=[named.id or "id"])
    reader = ColumnReader(table, date_order=named.date_order, date_advice=advice)
    id_column, verdict_column = table.require(named.id or "id"), table.find("verdict")
    time_column = _column(table, named.time, "labelled_at", "labeled_at")
    type_column = None if named.case_type else table.find("case_type")
    reason_column = None if type_column else _column(table, named.case_type, *_REASON_NAMES)
    others = [
        name for name in table.columns if name not in (id_column, type_column, reason_column, time_column)
    ]
    seen: dict[str, set[str]] = {} if verdict_column else {name: set() for name in others}
    for frame in table.frames():
        for name, values in seen.items():
            if len(values) <= _FEW_VALUES:
                values.update(texts(frame[name]).unique(maintain_order=True).head(_FEW_VALUES + 1))
        ids = texts(frame[id_column])
        # Another's file may have rows with no usable id, which merely match nothing.
        checked = frame.filter(ids.str.contains(f"^[ -~]{{1,{MAX_ID_BYTES}}}$")) if named.id else frame
        record_ids(reader, checked, id_column, MAX_ID_BYTES + 1)  # with room for an apostrophe
        if ids.str.contains(
            r"^([0-9]+\.0)?$"
        ).all():  # pandas writes whole numbers so once a column had a gap
            ids = ids.str.strip_suffix(".0")
        for record_id, finding, case_type, time_ms in zip(
            ids.to_list(),
            _findings(reader, frame, verdict_column),
            _reason_codes(frame, reason_column) if reason_column else _case_types(reader, frame, type_column),
            _times_ms(reader, frame, time_column),
            strict=True,
        ):
            if case_type != NOT_A_CASE:
                yield Label(from_text_cell(record_id), finding, case_type, time_ms)
            elif finding != Finding.CASE:
                yield Label(from_text_cell(record_id), finding, "", time_ms)
    for name, values in seen.items():
        if _marks_non_cases(name, values, is_alone=len(others) == 1, is_foreign=bool(named.id)):
            raise InputError(
                f"{path}: column {name!r} marks some rows as not cases, but every row of a labels table "
                "is a case: remove those rows, or add a verdict column that says case or cleared"
            )


def _column(table: Table, given: str | None, *usual: str) -> str | None:
    return table.require(given) if given else next(filter(None, map(table.find, usual)), None)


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
        if column and case_type and not is_case_type(case_type):
            raise reader.cell_error(frame, column, words.index(word), f"is not {CASE_TYPE_FORM}")
    return [types[word] for word in words]


def _reason_codes(frame: pl.DataFrame, column: str) -> list[str]:
    """Card schemes put words after the code, as in "10.4 Other Fraud". Words alone give no type."""
    words, codes = _keywords(frame, column), {}
    for word in set(words) - MISSING:
        first, *rest = re.split(r"[\s:(]+", word.upper())
        is_code = is_case_type(first) and (not rest or any(map(str.isdigit, first)))
        codes[word] = first if is_code and first != NOT_A_CASE else ""
    return [codes.get(word, "") for word in words]


def _times_ms(reader: ColumnReader, frame: pl.DataFrame, column: str | None) -> list[int | None]:
    if column is None:
        return [None] * frame.height
    times_ms, unreadable = reader.moments_ms(frame, column)
    if len(unreadable):
        raise reader.cell_error(frame, column, unreadable[0], "is not a time such as 2025-01-31T09:30:00Z")
    return [None if math.isnan(time_ms) else int(time_ms) for time_ms in times_ms.tolist()]


def _marks_non_cases(name: str, values: set[str], is_alone: bool, is_foreign: bool) -> bool:
    """Every row of a labels table is a case, so a table of all records with a flag is a mistake.

    Another's file has flags of its own, such as for 3-D Secure, so there only the name tells.
    """
    keys = set(map(label_key, values))
    filled = {key for key in keys if key not in MISSING}
    has_no = False in keys or any(isinstance(key, str) and _NOT_A_CASE_WORDS.fullmatch(key) for key in keys)
    words = name_words(name)
    if column_key(name) in LABEL_NAMES or (words and words[-1] in _LABEL_WORDS) or words == ["y"]:
        return has_no or (1 < len(keys) <= _FEW_VALUES and not is_foreign)
    if is_foreign:
        return False
    is_flag = filled in ({True, False}, {True, -1}, {False, -1}) or (is_alone and filled == {True} != keys)
    has_only_words = all(isinstance(key, str) for key in filled)
    return is_flag or (has_no and has_only_words and 1 < len(filled) <= _FEW_VALUES)
