"""Columns as one JSON object a row, with card numbers by their last four digits."""

from collections.abc import Mapping

import msgspec
import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.jit import Bytes, Flags, Floats, Ints, kernel
from ccrwatch.ingest.privacy import mask_cards
from ccrwatch.ingest.texts import Texts

MAX_CELL_BYTES = 200  # a longer cell is cut

_AS_IS, _CARD, _NUMBER, _UNSURE = range(4)
_SHORTEST_CARD = 12
_SPACE, _QUOTE, _STAR, _COMMA, _DASH, _POINT, _ZERO, _THREE, _NINE, _BACKSLASH, _CLOSE, _LINE = (
    b' "*,-.039\\}\n'
)
_NULL, _ESCAPE, _HEX = (tuple(text) for text in (b"null", b"\\u00", b"0123456789abcdef"))


def context_headers(columns: Mapping[str, Texts | Floats], records: int) -> NDArray[np.object_]:
    """An empty cell is null.

    >>> context_headers({"card": Texts.of(["4111111111111111"]), "amount": np.array([12.0])}, 1)[0]
    b'{"card":"****1111","amount":12}'
    """
    if not columns or not records:
        return np.full(records, b"{}", np.object_)
    keys = Texts.of(
        ("," if place else "{") + msgspec.json.encode(name).decode() + ":"
        for place, name in enumerate(columns)
    )
    cells = [_shown(each) if isinstance(each, Texts) else _numbers(each) for each in columns.values()]
    firsts = np.cumsum([0, *(len(texts.data) for texts, _ in cells[:-1])])[:, None]
    lines = _write(
        *keys,
        np.concatenate([texts.data for texts, _ in cells]),
        np.array([texts.starts for texts, _ in cells]) + firsts,
        np.array([texts.stops for texts, _ in cells]) + firsts,
        np.array([forms for _, forms in cells]),
    )
    return np.fromiter(lines.tobytes().split(b"\n"), np.object_, records)


def _shown(texts: Texts) -> tuple[Texts, Bytes]:
    forms = _forms(*texts)
    rows = np.flatnonzero(forms == _UNSURE)
    return texts.with_cells(rows, [_cut(mask_cards(texts.cell(row))) for row in rows.tolist()]), forms


def _cut(text: str) -> str:
    kept = text.encode()[:MAX_CELL_BYTES].decode(errors="ignore")
    return text if kept == text else f"{kept}…"


def _numbers(values: Floats) -> tuple[Texts, Bytes]:
    data = np.frombuffer(msgspec.json.encode(values.tolist()), np.uint8)
    stops = np.append(np.flatnonzero(data == _COMMA), len(data) - 1)
    starts, forms = np.append(1, stops[:-1] + 1), np.full(len(values), _NUMBER, np.uint8)
    is_whole: Flags = (data[stops - 2] == _POINT) & (data[stops - 1] == _ZERO)
    large = np.flatnonzero(np.abs(values) >= 10.0 ** (_SHORTEST_CARD - 1)).tolist()
    cards = {row: shown for row in large if "*" in (shown := mask_cards(f"{values[row]:.0f}"))}
    rows = np.fromiter(cards, np.int64)
    forms[rows] = _AS_IS
    return Texts(data, starts, stops - 2 * is_whole).with_cells(rows, list(cards.values())), forms


@kernel
def _forms(data: Bytes, starts: Ints, stops: Ints) -> Bytes:
    """A shortcut for `mask_cards`: most cells have too few digits in a row, or are a plain card number."""
    forms = np.full(len(starts), _AS_IS, np.uint8)
    for row in range(len(starts)):
        length, run, longest = stops[row] - starts[row], 0, 0
        if length < _SHORTEST_CARD:
            continue
        for place in range(starts[row], stops[row]):
            if _ZERO <= data[place] <= _NINE:
                run += 1
                longest = max(longest, run)
            elif data[place] != _SPACE and data[place] != _DASH:
                run = 0
        if length == longest == 16 and data[starts[row]] >= _THREE:
            forms[row] = _CARD
        elif longest >= _SHORTEST_CARD or length > MAX_CELL_BYTES:
            forms[row] = _UNSURE
    return forms


@kernel
def _write(
    keys: Bytes, key_starts: Ints, key_stops: Ints, data: Bytes, starts: Ints, stops: Ints, forms: Bytes
) -> Bytes:
    """A line a record. `starts`, `stops` and `forms` are [column, record]."""
    columns, records = starts.shape
    out, end = np.empty(records * (len(keys) + 4 * columns + 2) + 6 * len(data), np.uint8), 0
    for row in range(records):
        for column in range(columns):
            for place in range(key_starts[column], key_stops[column]):
                out[end], end = keys[place], end + 1
            start, stop, form = starts[column, row], stops[column, row], forms[column, row]
            if start == stop:
                for letter in _NULL:
                    out[end], end = letter, end + 1
                continue
            if form != _NUMBER:
                out[end], end = _QUOTE, end + 1
            if form == _CARD:
                start = stop - 4
                for _ in range(4):
                    out[end], end = _STAR, end + 1
            for place in range(start, stop):
                byte = data[place]
                if byte < _SPACE or byte in (_QUOTE, _BACKSLASH):
                    for letter in _ESCAPE:
                        out[end], end = letter, end + 1
                    out[end], out[end + 1], end = _HEX[byte >> 4], _HEX[byte & 15], end + 2
                else:
                    out[end], end = byte, end + 1
            if form != _NUMBER:
                out[end], end = _QUOTE, end + 1
        out[end], out[end + 1], end = _CLOSE, _LINE, end + 2
    return out[: end - 1]
