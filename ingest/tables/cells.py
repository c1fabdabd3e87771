"""A cell as text, and when two cells or two names are the same. Importing this does not load polars."""

import math
import re
import unicodedata
from datetime import date, timedelta
from uuid import UUID

import numpy as np

from ccrwatch.ingest.tables.floats import as_written

# These mean "no value" among numbers, flags and dates. In a column of text, NA is Namibia.
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "missing", "-", "?", ".", "\\n"})
FLAGS = dict.fromkeys(("1", "true", "t", "yes", "y"), True) | dict.fromkeys(
    ("0", "false", "f", "no", "n"), False
)
LABEL_NAMES = frozenset({"label", "target", "class", "fraud", "isfraud", "iscase", "fraudulent"})

PADDING = " \t\r\n\0\u00a0\u3000"
CONTROL_CHARACTER = r"[\x00-\x08\x0e-\x1f]"

_PLAIN_PUNCTUATION = str.maketrans("‘’“”–—−", "''\"\"---")
_INVISIBLE = dict.fromkeys(
    map(ord, "\u00ad\u061c\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u2060\ufeff")
)
_KEPT_AS_TEXT = re.compile(r"""="(.*)"|b?'(.*)'|'(.*)""")  # by a spreadsheet, or by scipy's ARFF reader


class AmbiguousError(ValueError):
    """The cell has two readings, and nothing says which is meant."""


def column_key(name: str) -> str:
    """`Case Type`, `case_type` and `caseType` are one column."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_-]", "", folded) or folded


def name_words(name: str) -> list[str]:
    """The words of `paidAt`, `PAID_AT` or `Paid at`, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def as_text(value: object) -> str:
    """A value of any type as a CSV file would hold it."""
    if isinstance(value, str):
        return value.strip(PADDING)
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else repr(as_written(value)).removesuffix(".0")
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return as_text(value.total_seconds())
    if isinstance(value, np.timedelta64):
        return as_text(value / np.timedelta64(1, "s"))
    if isinstance(value, bytes):
        return _bytes_as_text(value)
    text = str(value)
    return "" if value is None or text == "<NA>" else text.strip(PADDING)


def tidied(text: str) -> str:
    """A number or time without its padding, invisible marks, or the quotes that kept it as text."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_INVISIBLE).translate(_PLAIN_PUNCTUATION)
    if kept := _KEPT_AS_TEXT.fullmatch(text):
        text = kept[kept.lastindex or 0]
    return " ".join(text.split())


def level_key(text: str) -> str:
    """Levels match whatever their letter case, Unicode form, dashes or full stop, and 12.0 matches 12."""
    key = unicodedata.normalize("NFKC", text).casefold().translate(_PLAIN_PUNCTUATION)
    if key.endswith(".0") and key[:-2].lstrip("-").isdigit():
        return key[:-2]
    return key.removesuffix(".") if key[-2:-1].isalpha() else key


def _bytes_as_text(data: bytes) -> str:
    text = data.decode(errors="replace")
    if "\ufffd" not in text and not re.search(CONTROL_CHARACTER, text):
        return text.strip(PADDING)
    return str(UUID(bytes=data)) if len(data) == 16 else data.hex()
