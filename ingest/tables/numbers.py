"""One cell as a number or a flag, as banks and spreadsheets spell them."""

import math
import re
import unicodedata
from typing import Literal, NamedTuple

from ccrwatch.ingest.tables.cells import FLAGS, MISSING, AmbiguousError, level_key, tidied

DecimalMark = Literal["point", "comma"]

EITHER_MARK = r"[1-9][0-9]{0,2}[.,][0-9]{3}"  # 1,234 and 1.234 each have two readings
CREDIT, DEBIT = "cr", "dr"

_LONGEST_NUMBER = 100
_PLAIN = re.compile(r"(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?", re.ASCII)
_GROUPED = re.compile(r"[1-9]\d{0,2}([ ,.'])(?:\d{2,3}\1)*\d{3}(?!\1)([.,]\d*)?")
_PARTS = re.compile(r"(\D*?)((?:(?<![^\W\d])[.,])?\d(?:.*\d)?[.,]?|inf(?:inity)?)(\D*)")
_TOKEN = re.compile(r"[^\W\d]+\$|[^\W\d]+\.?|\S")
_DURATION = re.compile(r"(-?\d+) days?,? \+?(\d\d?):(\d\d):(\d\d(?:\.\d+)?)")  # as pandas writes one
_SIDE_LETTER = re.compile(r"(?<=[.,]\d\d) ?([CD])$")
_SIDES = dict.fromkeys(("cr", "credit"), CREDIT) | dict.fromkeys(("dr", "db", "debit"), DEBIT)
_SYMBOLS = {
    "$": "usd",
    "us$": "usd",
    "€": "eur",
    "£": "gbp",
    "¥": "jpy",
    "円": "jpy",
    "₹": "inr",
    "rs": "inr",
}
_CURRENCY_WORDS = re.compile(
    "aed|ars|aud|bdt|bgn|brl|cad|chf|clp|cny|cop|czk|dkk|egp|eur|gbp|ghs|hkd|huf|idr|ils|inr|isk|jpy|kes|krw"
    "|kwd|kzt|lkr|mad|mxn|myr|ngn|nok|nzd|pen|php|pkr|pln|qar|rmb|ron|rub|sar|sek|sgd|thb|try|twd|uah|usd|vnd"
    r"|zar|euros?|fr|kr|ksh|kč|lei|rm|rp|tl|zł|руб|грн|лв|元|원|[a-z]{1,3}\$|%"
)


class Amount(NamedTuple):
    value: float
    currency: str = ""  # or %
    side: str = ""  # CREDIT or DEBIT, if it is marked as one


def parse_number(text: str, decimal: DecimalMark | None, unit: str = "") -> float:
    """NaN for a missing value. Raises ValueError for anything else that is not a number."""
    return parse_amount(text.removesuffix(unit), decimal).value


def parse_amount(text: str, decimal: DecimalMark | None) -> Amount:
    if len(text) > _LONGEST_NUMBER:
        text = " ".join(text.split())[: _LONGEST_NUMBER + 1]
    typed = _SIDE_LETTER.sub(r" \1R", tidied(text)).lower()
    if typed in MISSING:
        return Amount(math.nan)
    if span := _DURATION.fullmatch(typed):
        return Amount(((int(span[1]) * 24 + int(span[2])) * 60 + int(span[3])) * 60 + float(span[4]))
    parts = _PARTS.fullmatch(typed) if len(typed) <= _LONGEST_NUMBER else None
    if not parts:
        signs, currency, _ = _marks(typed, "")
        if currency and signs == "-":  # the accounting format's zero
            return Amount(0.0, currency)
        raise ValueError(text)
    before, digits, after = parts.groups()
    if digits[-1] in ".," and after.startswith("-"):  # 12,- is a whole amount
        after = after.lstrip("-")
    signs, currency, side = _marks(before, after)
    if signs not in ("", "+", "-", "()") or (side == CREDIT and signs not in ("", "+")):
        raise ValueError(text)
    size = _magnitude(digits, decimal)
    return Amount(-size if signs in ("-", "()") or side == DEBIT else size, currency, side)


def label_key(text: str) -> bool | float | str:
    """What a label says: 1, 1.00, +1, 1e0, yes and TRUE all give True, and 2.0 matches 2."""
    key = level_key(tidied(text))
    if key in FLAGS or key in MISSING:
        return FLAGS.get(key, key)
    try:
        number = float(key.replace(",", "."))
    except ValueError:
        return key
    return bool(number) if number in (0, 1) else number


def _marks(before: str, after: str) -> tuple[str, str, str]:
    """The signs, the currency and the side among what stands around the digits."""
    signs = currency = side = ""
    if before.endswith(tuple(_SIDES)):  # CR1042 is a code
        raise ValueError(before)
    for token in _TOKEN.findall(f"{before} {after}"):
        word = token.rstrip(".") or token
        if word in "+-()":
            signs += word
        elif word in _SIDES and not side:
            side = _SIDES[word]
        elif word in _SYMBOLS or _CURRENCY_WORDS.fullmatch(word) or unicodedata.category(word[0]) == "Sc":
            currency = word if len(word) == 3 and word.isalpha() else currency or _SYMBOLS.get(word, word)
        else:
            raise ValueError(token)
    return signs, currency, side


def _magnitude(digits: str, decimal: DecimalMark | None) -> float:
    grouped = _GROUPED.fullmatch(digits)
    if re.fullmatch(EITHER_MARK, digits):
        if decimal is None:
            raise AmbiguousError(digits)
        if ("," in digits) == (decimal == "comma"):
            grouped = None
    plain = (digits.replace(grouped[1], "") if grouped else digits).replace(",", ".")
    if not _PLAIN.fullmatch(plain):
        raise ValueError(digits)
    return float(plain)
