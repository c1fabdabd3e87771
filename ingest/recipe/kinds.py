"""What a column holds, judged from its cells, and whether it would leak."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import polars as pl

from ccrwatch.ingest.jit import Floats
from ccrwatch.ingest.recipe.features import BOOLEAN, DATE, NOMINAL, NUMERIC
from ccrwatch.ingest.tables import cells
from ccrwatch.ingest.tables.cells import FLAGS, MISSING, AmbiguousError, level_key
from ccrwatch.ingest.tables.columns import texts

_PROBED_CELLS = 500
_DIRTY_SHARE = 0.05
_ID_LIKE_ROWS = 20  # in fewer, any column may happen to be all different
_ID_LIKE_SHARE = 0.98
_ID_WORDS = frozenset(
    {"id", "uuid", "guid", "key", "number", "num", "no", "nr", "ref", "reference", "index", "row", "unnamed"}
)
_DIGITS_AS_TEXT = r"^\s*(0[0-9]+|[0-9]{16,})\s*$"  # 007, or a card number that no float can hold
_WITH_UNIT = re.compile(r".*\d ?([^\W\d]{1,12}|°[CF])")


def plain_numbers(frame: pl.DataFrame) -> dict[str, Floats]:
    """The text columns that hold only plain numbers. They need no closer look."""
    plain = {}
    for column in (column for column in frame if column.dtype == pl.String):
        parsed = column.cast(pl.Float64, strict=False)
        if parsed.null_count() == column.null_count() < len(column):
            values = parsed.to_numpy()
            if (values > np.floor(values)).any() or not column.str.contains(_DIGITS_AS_TEXT).any():
                plain[column.name] = values
    return plain


def infer_kind(column: pl.Series) -> tuple[str | None, str]:
    """The kind and any unit typed after the numbers. The kind is None if the type cannot be binned."""
    if column.dtype.is_numeric():
        return NUMERIC, ""
    if column.dtype == pl.Boolean:
        return BOOLEAN, ""
    if column.dtype in (pl.Date, pl.Datetime):
        return DATE, ""
    if column.dtype in (pl.Categorical, pl.Enum, pl.Time, pl.Null):
        return NOMINAL, ""
    return _kind_of_text(column) if column.dtype == pl.String else (None, "")


def has_id_name(name: str) -> bool:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return bool(words) and (words[-1].lower() in _ID_WORDS or words[-1].endswith(("ID", "NUMBER", "number")))


def is_id_like(column: pl.Series, table_rows: int) -> bool:
    """Nearly every row has its own value: any text, or whole numbers that are named or packed as ids are."""
    if len(column) < _ID_LIKE_ROWS and cells.column_key(column.name) != "id":
        return False
    if column.dtype.is_float():
        values = column.to_numpy()
        if not (values == np.floor(values)).all():
            return False
        if not has_id_name(column.name) and np.ptp(values) > 1.1 * table_rows:
            return False
    return column.n_unique() >= _ID_LIKE_SHARE * len(column)


def _kind_of_text(column: pl.Series) -> tuple[str, str]:
    filled = texts(column)
    filled = filled.filter(~filled.str.to_lowercase().is_in(list(MISSING)))
    if filled.is_empty():
        return NOMINAL, ""
    typed = Counter(filled.gather_every(len(filled) // _PROBED_CELLS + 1).to_list())
    if _mostly(typed, lambda text: cells.parse_number(text, None)):
        return NOMINAL if filled.str.contains(_DIGITS_AS_TEXT).any() else NUMERIC, ""
    if all(level_key(text) in FLAGS for text in typed):
        words = set(map(level_key, filled.unique().to_list()))
        flags = {FLAGS.get(word) for word in words}
        if flags == {True, False} or words <= {"true", "false"}:
            return BOOLEAN, ""
    if _mostly(typed, lambda text: cells.parse_moment_ms(text, None)):
        return DATE, ""
    units = Counter(parts[1] for text in typed if (parts := _WITH_UNIT.fullmatch(text)))
    if len(units) == 1:
        (unit,) = units
        if units[unit] > len(typed) / 2 and _mostly(typed, lambda text: cells.parse_number(text, None, unit)):
            return NUMERIC, unit
    return NOMINAL, ""


def _mostly(typed: Counter[str], parse: Callable[[str], float]) -> bool:
    """True if the cells that do not parse are dirt: few, or a couple of words among many values."""
    dirt: Counter[str] = Counter()
    for text, count in typed.items():
        try:
            parse(text)
        except AmbiguousError:
            pass
        except ValueError:
            dirt[text] = count
    clean = len(typed) - len(dirt)
    is_slip = dirt.total() == 1 and clean >= 2
    return is_slip or dirt.total() <= _DIRTY_SHARE * typed.total() or (len(dirt) <= 2 and clean >= 10)
