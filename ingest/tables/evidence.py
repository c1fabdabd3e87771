"""What a column's other cells show about those that have two readings."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from ccrwatch.ingest.tables.moments import DAY_AND_MONTH, USUAL_LAST_YEAR, DateOrder
from ccrwatch.ingest.tables.numbers import EITHER_MARK, DecimalMark

_WITH_POINT = r"([0-9]{1,3}(,[0-9]{3})+|[0-9]*)\.[0-9]+|[0-9]{1,3}(,[0-9]{3}){2,}"
_WITH_COMMA = r"([0-9]{1,3}([.\s][0-9]{3})+|[0-9]+),[0-9]+|[0-9]{1,3}(\.[0-9]{3}){2,}"
_MARKS = r"[-+−()'\s\p{Sc}\p{Cf}%]*"
_AROUND = rf"{_MARKS}(\p{{L}}{{2,3}}\.?\s|\p{{Lu}}{{3}}|\p{{Lu}}{{1,2}}\$)?{_MARKS}", r"[^0-9]{0,12}"
_BARE = "[-+]?", ""
_TWO_DIGIT_YEAR = (
    r"^(?:[0-9]{1,2}|[A-Za-z]{3,9})[-/. ]?(?:[0-9]{1,2}|[A-Za-z]{3,9}),?[-/. ]?([0-9]{2})(?:$|[ :T])"
)
_SPARE_YEARS = 10


class Marks(NamedTuple):
    """Cells that show a decimal point, that show a decimal comma, and that could have either."""

    point: int = 0
    comma: int = 0
    either: int = 0

    @property
    def shown(self) -> DecimalMark | None:
        return None if self.point == self.comma else "point" if self.point > self.comma else "comma"

    @staticmethod
    def total(counts: Iterable["Marks"]) -> "Marks":
        return Marks(*map(sum, zip(*counts, strict=True)))


def count_marks(frame: pl.DataFrame, columns: list[str], only_bare: bool) -> dict[str, Marks]:
    """For each of these columns of text. `only_bare` passes over numbers with a currency or a unit."""
    if not columns:
        return {}
    typed = pl.concat([frame[name] for name in columns]).str.strip_chars().fill_null("")
    is_marked = typed.str.contains("[.,]")  # the others show nothing, and are most cells
    owners = np.flatnonzero(is_marked.to_numpy()) // frame.height
    typed = typed.filter(is_marked)
    before, after = _BARE if only_bare or not typed.str.contains("[^-+0-9.,]").any() else _AROUND
    point, comma, either = (
        typed.str.contains(f"^{before}({digits}){after}$").to_numpy()
        for digits in (_WITH_POINT, _WITH_COMMA, EITHER_MARK)
    )
    shown = (point & ~either, comma & ~either, either)
    counts = np.stack([np.bincount(owners[cells], minlength=len(columns)) for cells in shown]).T.tolist()
    return {name: Marks(*count) for name, count in zip(columns, counts, strict=True)}


def shown_date_order(blocks: Iterable[pl.Series]) -> DateOrder | Literal["year or day first"] | None:
    """A table in time order may show its first day over 12 only far down."""
    firsts: set[int] = set()
    lasts: set[int] = set()
    order: DateOrder | None = None
    may_lead_with_year = True
    for typed in blocks:
        parts = typed.str.extract_groups(f"^{DAY_AND_MONTH}").struct.unnest().drop_nulls()
        first, second, last = (parts[:, place].cast(pl.Int32).to_numpy() for place in (0, 2, 3))
        if (first > 31).sum() > len(first) / 20 and last.max() <= 31:
            return "year-first"
        may_lead_with_year &= bool(((second <= 12) & (last >= 1) & (last <= 31)).all())
        days_first, months_first = (first > 12).sum(), (second > 12).sum()
        if order is None and days_first != months_first:
            order = "day-first" if days_first > months_first else "month-first"
        firsts.update(np.unique(first).tolist())
        lasts.update(np.unique(last).tolist())
        if order and (not may_lead_with_year or len(firsts) > 28):
            return order
    # 25/01/03, 25/01/04 and 25/01/05 are more likely three days than one day in each of three years.
    return "year or day first" if may_lead_with_year and len(lasts) > len(firsts) else order


def last_two_digit_year(typed: pl.Series) -> int:
    """Years from 45 to 99 are one run of birth dates, so the century turns in the widest gap."""
    years = np.sort(typed.str.extract(_TWO_DIGIT_YEAR).drop_nulls().cast(pl.Int32).unique().to_numpy())
    if not len(years) or 2000 + years[-1] <= USUAL_LAST_YEAR:
        return USUAL_LAST_YEAR
    gaps = np.diff(years, prepend=years[-1] - 100)
    widest = int(gaps.argmax())
    return min(USUAL_LAST_YEAR, 2000 + int(years[widest] - min(_SPARE_YEARS, (gaps[widest] + 1) // 2)))
