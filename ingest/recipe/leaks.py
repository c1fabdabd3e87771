"""Columns that would teach a model the label, the time or the row's place, none of which holds live."""

import re

import numpy as np
import polars as pl

from ccrwatch.ingest.batch import DAY_MS, HOUR_MS
from ccrwatch.ingest.jit import Flags, Floats, Ints
from ccrwatch.ingest.tables.cells import column_key, name_words

_ID_LIKE_ROWS = 20  # in fewer, any column may happen to be all different
_ID_LIKE_SHARE = 0.98
_ID_WORDS = frozenset(
    {"id", "uuid", "guid", "key", "number", "num", "no", "nr", "ref", "reference", "index", "row", "unnamed"}
)
_SAVED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: \d+(\.\d+)?|level_0|\.\.\.1")
_FEWEST_CASES = 3
_COPY_SLIPS = 0.02  # of the cases
_TIME_UNITS_MS = (1e-6, 1e-3, 1, 1000, 60_000, HOUR_MS, DAY_MS, 7 * DAY_MS)
_PROBED_ROWS = 2000


def has_id_name(name: str) -> bool:
    words = name_words(name)
    return bool(words) and (words[-1] in _ID_WORDS or words[-1].endswith("number") or name.endswith("ID"))


def is_saved_index(column: pl.Series) -> bool:
    """By the name that pandas or R gives it. After frames were joined, its values repeat."""
    if column.name == "index":
        is_whole = column.cast(pl.String).str.contains("^[0-9]+$").all()
        return is_whole and column.n_unique() > max(_ID_LIKE_ROWS, len(column) / 4)
    return bool(_SAVED_INDEX.fullmatch(column.name))


def is_id_like(column: pl.Series, table_rows: int) -> bool:
    """Nearly every row has its own value: any text, or whole numbers that are named or packed as ids are."""
    if len(column) < _ID_LIKE_ROWS and column_key(column.name) != "id":
        return False
    if column.dtype.is_float():
        values = column.to_numpy()
        if not (values == np.floor(values)).all():
            return False
        if not has_id_name(column.name) and np.ptp(values) > 1.1 * table_rows:
            return False
    return column.n_unique() >= _ID_LIKE_SHARE * len(column)


def copies_label(column: pl.Series, labels: pl.Series, kinds: int, is_case: Flags) -> bool:
    """True if just the cases differ from the column's usual value, or it spells the labels another way.

    `kinds` is the number of distinct labels.
    """
    cases = int(is_case.sum())
    if min(cases, len(column) - cases) < _FEWEST_CASES or len(column) < _ID_LIKE_ROWS:
        return False
    slips = int(_COPY_SLIPS * cases)
    ordinary = column.gather(np.flatnonzero(~is_case)[: 25 + slips])
    if ordinary.n_unique() <= 1 + slips:  # most columns need no closer look
        usual = ordinary.head(25).mode().sort().head(1)
        if (column.ne_missing(usual).to_numpy() != is_case).sum() <= slips:
            return True
    if not 2 < kinds <= len(column) / 4 or column.head(_PROBED_ROWS).n_unique() > kinds:
        return False
    return column.n_unique() == kinds == pl.DataFrame({"column": column, "label": labels}).n_unique()


def copies_time(values: Floats, times_ms: Ints) -> bool:
    """True if the values count some unit of time from some start, or rise in step with the time."""
    step = len(values) // _PROBED_ROWS + 1
    is_known = np.isfinite(values[::step])
    values, times_ms = values[::step][is_known], times_ms[::step][is_known]
    if len(values) < 4:
        return False
    elapsed_ms = times_ms - times_ms.min()
    with np.errstate(all="ignore"):
        own, others = values - values.mean(), elapsed_ms - elapsed_ms.mean()
        correlation = own @ others / np.sqrt(own @ own) / np.sqrt(others @ others)
    if not abs(correlation) > 0.9 or len(np.unique(values)) < 4:
        return False
    tick_ms = int(np.gcd.reduce(elapsed_ms))
    rounding_ms = DAY_MS if tick_ms % DAY_MS == 0 else min(tick_ms, 60_000)  # of the time column itself
    for unit_ms in _TIME_UNITS_MS:
        drift_ms = np.ptp(np.sign(correlation) * values * unit_ms - elapsed_ms)
        if drift_ms <= min(max(unit_ms, rounding_ms), elapsed_ms.max() / 3):
            return True
    # Evenly spaced rows make any steady rise look like a clock, so there it must be as large as Unix time.
    gaps_ms = np.diff(np.unique(times_ms))
    return bool(abs(correlation) > 0.9999 and (values.min() > 1e8 or gaps_ms.min() < gaps_ms.max()))
