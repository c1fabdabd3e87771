"""Keep card numbers and e-mail addresses out of what we write. Importing this does not load polars."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

_GROUPS = "[0-9]{4}[ -](?:[0-9]{4}[ -][0-9]{4}[ -][0-9]{4}(?:[ -][0-9]{3})?|[0-9]{6}[ -][0-9]{4,5})"
_CANDIDATE = f"[0-9]{{12,19}}|{_GROUPS}"
_CARD = re.compile(rf"(?<![0-9])(?<!\b[0-9]\.)(?:{_CANDIDATE})(?![0-9])")
_ISSUER = re.compile("1800|2[1-7]|[3-9]")  # Unix times and YYYYMMDDhhmmss start otherwise
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_PERSONAL = re.compile(r"[^\s@]@[^\s@]+\.\w|[0-9](?:[ .-]?[0-9]){11}")
_SHOWN_CHARACTERS = 60


def mask_cards(text: str) -> str:
    """Show anything that looks like a card number by its last four digits.

    >>> mask_cards("paid with 4111 1111 1111 1111")
    'paid with ****1111'
    """
    return text if _UUID.fullmatch(text) else _CARD.sub(_masked, text)


def _mask_each(texts: list[str]) -> list[str]:
    return list(map(mask_cards, texts))


def mask_cards_in_column(column: pl.Series, mask: Callable[[list[str]], list[str]] = _mask_each) -> pl.Series:
    """`mask_cards` on every cell. A column of any type comes back as text if it holds a card number."""
    if column.dtype.is_nested():
        return column
    typed = column.cast(str)
    suspects = typed.filter(typed.str.contains(_CANDIDATE)).unique().to_list()
    masked = {text: shown for text, shown in zip(suspects, mask(suspects), strict=True) if shown != text}
    return typed.replace(masked) if masked else column


def quoted(cell: str) -> str:
    """A cell for a message. It is masked before it is cut, since part of a card number would not be seen."""
    return repr(mask_cards(cell)[:_SHOWN_CHARACTERS])


def looks_personal(text: str) -> bool:
    """True if it holds an e-mail address, or as many digits in a row as a card or account number has."""
    return bool(_PERSONAL.search(text))


def _masked(found: re.Match[str]) -> str:
    digits = re.sub("[ -]", "", found[0])
    is_usual = len(digits) == 16 or (len(digits) == 15 and digits[:2] in ("34", "37"))
    is_card = digits != found[0] or (_ISSUER.match(digits) and (is_usual or _passes_luhn(digits)))
    return f"****{digits[-4:]}" if is_card else found[0]


def _passes_luhn(digits: str) -> bool:
    plain, doubled = map(int, digits[::-2]), (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (sum(plain) + sum(doubled)) % 10 == 0
