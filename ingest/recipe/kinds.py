"""What a column holds, judged from its cells and its name."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import polars as pl

from ccrwatch.ingest import codes
from ccrwatch.ingest.jit import Floats
from ccrwatch.ingest.privacy import looks_personal, mask_cards, quoted
from ccrwatch.ingest.recipe.features import BOOLEAN, DATE, NOMINAL, NUMERIC, SERIAL, TIME_OF_DAY
from ccrwatch.ingest.tables.cells import FLAGS, MISSING, AmbiguousError, level_key, name_words
from ccrwatch.ingest.tables.columns import texts
from ccrwatch.ingest.tables.moments import DateStyle, parse_clock_s, parse_moment_ms
from ccrwatch.ingest.tables.numbers import CREDIT, DEBIT, parse_amount, parse_number

_PROBED_CELLS = 500
_DIRTY_SHARE = 0.05
_MOST_WORDS = 10
_DIGITS_AS_TEXT = r"^\s*(0[0-9]+|[-+]?[0-9]{16,}(\.0)?)\s*$"  # 007, or more digits than a float tells apart
_LONG_INTEGER, _SHORTEST_CARD = 1e15, 1e11
_WITH_UNIT = re.compile(r".*\d ?([^\W\d]{1,12}|°[CF])")
_NO_UNIT = re.compile(r"[CDSHKMBkm]|bn|mn")  # beside bare numbers, these are signs or multiples
_THREE_NUMBERS = re.compile(r"\d\d?([-. ])\d\d?\1\d\d")  # a date, a version or a sort code
_CODE_WORDS = frozenset(
    {
        "id",
        "code",
        "number",
        "num",
        "no",
        "nr",
        "ref",
        "reference",
        "sku",
        "version",
        "account",
        "phone",
        "zip",
    }
)
_DATE_WORDS = frozenset({"date", "datum", "dt", "dob", "timestamp", "ts", "at", "time", "datetime", "epoch"})
_DATES_MS = -2_208_988_800_000, 4_102_444_800_000  # 1900 to 2100


def plain_numbers(column: pl.Series) -> Floats | None:
    """The values of a column that holds only plain numbers, and so needs no closer look."""
    if column.dtype != pl.String:
        return None
    parsed = column.cast(pl.Float64, strict=False)
    if not parsed.null_count() == column.null_count() < len(column):
        return None
    if _are_codes(column, parsed):
        return None
    values = parsed.to_numpy()
    return (
        values
        if (values > np.floor(values)).any() or not column.str.contains(_DIGITS_AS_TEXT).any()
        else None
    )


def infer_kind(column: pl.Series) -> tuple[str | None, str]:
    """The kind and any unit of the numbers. The kind is None if the type cannot be binned."""
    if column.dtype.is_numeric():
        return _kind_of_numbers(column.name, column.cast(pl.Float64).to_numpy())
    if column.dtype == pl.Boolean:
        return BOOLEAN, ""
    if column.dtype in (pl.Date, pl.Datetime):
        return DATE, ""
    if column.dtype == pl.Time:
        return TIME_OF_DAY, ""
    if column.dtype in (pl.Categorical, pl.Enum, pl.Null):
        return NOMINAL, ""
    if (values := plain_numbers(column)) is not None:
        return _kind_of_numbers(column.name, values)
    return _kind_of_text(column) if column.dtype == pl.String else (None, "")


def without_cards(values: Floats) -> Floats:
    """A bin's edge would spell out a card number that was typed among the amounts."""
    suspects = set(values[values >= _SHORTEST_CARD].tolist())
    cards = [value for value in suspects if value % 1 == 0 and "*" in mask_cards(f"{value:.0f}")]
    return np.where(np.isin(values, cards), np.nan, values) if cards else values


def special_words(unreadable: pl.Series) -> dict[int, str]:
    """Words that recur among numbers, such as NO_HIT, each with a spare code. #REF! is an error instead."""
    counts: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for text, count in sorted(texts(unreadable).alias("word").value_counts().rows()):
        if not text.startswith("#") and len(text) <= 40 and not looks_personal(text):
            counts[spellings.setdefault(level_key(text), text)] += count
    words = [word for word, count in counts.most_common() if count > 1]
    return dict(zip(range(codes.FIRST_SPARE, codes.LAST_SPARE + 1), words, strict=False))


def merged_values(column: pl.Series, unit: str) -> str | None:
    """Why cells that differ would become one number, if they would."""
    typed = texts(column)
    shapes = typed.str.replace_all("[0-9][0-9.,]*", "1")
    currencies: dict[str, str] = {}
    sides: dict[str, str] = {}
    bare = None
    for text in typed.filter(shapes.is_first_distinct()).head(_PROBED_CELLS):
        with suppress(ValueError):
            amount = parse_amount(text.removesuffix(unit), "point")
            if amount.currency:
                currencies.setdefault(amount.currency, text)
            if amount.side or amount.value > 0:
                sides.setdefault(amount.side, text)
            if amount.value > 0 and not text.endswith(unit):
                bare = text
    if len(currencies) > 1:
        return f"mixes currencies, as in {' and '.join(map(quoted, list(currencies.values())[:2]))}"
    if CREDIT in sides and "" in sides and DEBIT not in sides:
        return f"marks only credits, so {quoted(sides[CREDIT])} and {quoted(sides[''])} would have one sign"
    if bare and _NO_UNIT.fullmatch(unit):
        return (
            f"has {unit!r} after some numbers but not after {quoted(bare)}, so it may be a sign or a multiple"
        )
    return None


def _kind_of_numbers(name: str, values: Floats) -> tuple[str, str]:
    """Whole numbers may be card numbers, or dates."""
    values = values[np.isfinite(values) & (values != 0)]
    if not len(values) or np.abs(values).max() < 10_000:
        return NUMERIC, ""
    probed = values[:: len(values) // _PROBED_CELLS + 1]
    words = name_words(name)
    is_named_date = bool(_DATE_WORDS.intersection(words[-1:]) or words[:1] == ["date"])
    if (
        is_named_date
        and {"date", "datum", "dob"} & {*words}
        and 10_000 < values.min() <= values.max() < 73_051
    ):
        return DATE, SERIAL
    if (values != np.floor(values)).any():
        return NUMERIC, ""
    typed = Counter(f"{value:.0f}" for value in probed)
    is_packed = all(len(text) in (8, 12, 14) and text[:2] in ("19", "20", "99") for text in typed)
    is_unix = is_named_date and all(len(text) in (10, 13, 16, 19) and text[0] == "1" for text in typed)
    if (is_packed or is_unix) and _are_dates(name, typed) and (is_named_date or len(typed) > 2):
        return DATE, ""
    are_cards = np.isnan(without_cards(probed)).mean() > 0.5
    return NOMINAL if are_cards or np.abs(values).max() >= _LONG_INTEGER else NUMERIC, ""


def _are_codes(typed: pl.Series, numbers: pl.Series) -> bool:
    """Versions 1.1 and 1.10 are two, and so are the codes 1E2 and 10E1."""
    return bool(_CODE_WORDS.intersection(name_words(typed.name)[-1:])) and (
        typed.str.strip_suffix(".0").n_unique() > numbers.n_unique()
    )


def _filled(column: pl.Series) -> pl.Series:
    typed = texts(column)
    return typed.filter(~typed.str.to_lowercase().is_in(list(MISSING)))


def _probe(column: pl.Series) -> Counter[str]:
    """Cells that hold a value, drawn at random since a fixed step may meet a cycle."""
    random = np.random.default_rng(0)
    if len(column) > 4 * _PROBED_CELLS:
        filled = _filled(column.gather(random.integers(len(column), size=2 * _PROBED_CELLS)))
        if len(filled) >= _PROBED_CELLS:
            return Counter(filled.head(_PROBED_CELLS).to_list())
    filled = _filled(column)
    return Counter(filled.gather(random.permutation(len(filled))[: 2 * _PROBED_CELLS]).to_list())


def _kind_of_text(column: pl.Series) -> tuple[str, str]:
    if not (typed := _probe(column)):
        return NOMINAL, ""
    if sum(count for text, count in typed.items() if "*" in mask_cards(text)) > typed.total() / 2:
        return NOMINAL, ""
    if _mostly(typed, lambda text: parse_number(text, None)):
        filled = _filled(column)
        digits = filled.cast(pl.Float64, strict=False)
        if not digits.has_nulls() and _are_codes(filled, digits):
            return NOMINAL, ""
        kind = _kind_of_numbers(column.name, digits.to_numpy()) if not digits.has_nulls() else (NUMERIC, "")
        return (NOMINAL, "") if kind[0] != DATE and filled.str.contains(_DIGITS_AS_TEXT).any() else kind
    if all(level_key(text) in FLAGS for text in typed):
        words = set(map(level_key, _filled(column.unique()).to_list()))
        flags = {FLAGS.get(word) for word in words}
        if flags == {True, False} or words <= {"true", "false"}:
            return BOOLEAN, ""
    if _are_dates(column.name, typed):
        return DATE, ""
    if _mostly(typed, parse_clock_s):
        return TIME_OF_DAY, ""
    units = Counter(parts[1] for text in typed if (parts := _WITH_UNIT.fullmatch(text)))
    if len(units) == 1:
        (unit,) = units
        if units[unit] > len(typed) / 2 and _mostly(typed, lambda text: parse_number(text, None, unit)):
            return NUMERIC, unit
    return NOMINAL, ""


def _are_dates(name: str, typed: Counter[str]) -> bool:
    """Codes such as 20-11-45 and 1.2.10 parse as dates too, so the name and the years have a say."""
    words = name_words(name)
    is_named_date = bool(_DATE_WORDS.intersection(words))
    if not is_named_date:
        could_be_codes = all(text.isdigit() or _THREE_NUMBERS.fullmatch(text) for text in typed)
        are_versions = any(_THREE_NUMBERS.fullmatch(text) and "." in text and len(text) < 8 for text in typed)
        if could_be_codes and (are_versions or _CODE_WORDS.intersection(words)):
            return False
    return _mostly(typed, _plausible_moment_ms)


def _plausible_moment_ms(text: str) -> float:
    try:
        moment_ms = parse_moment_ms(text)
    except AmbiguousError:
        raise
    except ValueError:
        moment_ms = parse_moment_ms(text, DateStyle("year-first"))
    if not _DATES_MS[0] <= moment_ms <= _DATES_MS[1] and "9999" not in text and "0001" not in text:
        raise ValueError(text)
    return moment_ms


def _mostly(typed: Counter[str], parse: Callable[[str], float]) -> bool:
    """True if the cells that do not parse are few, or are a few words among many values."""
    dirt: Counter[str] = Counter()
    most_dirt = _DIRTY_SHARE * typed.total()
    for text, count in typed.items():
        try:
            parse(text)
        except AmbiguousError:
            pass
        except ValueError:
            dirt[text] = count
            if len(dirt) > max(_MOST_WORDS, most_dirt):
                return False
    clean = len(typed) - len(dirt)
    is_slip = dirt.total() == 1 and clean >= 2
    are_words = len(dirt) <= _MOST_WORDS and clean >= max(6, 2 * len(dirt))
    return is_slip or are_words or dirt.total() <= most_dirt
