"""A shortcut for long CSV files: take the columns of plain numbers and times out of a block.

It gives what polars would, in a fraction of the time. All other cells are left to polars.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ccrwatch.ingest.intrinsics import LINE_BYTES, lowest_bit, matches, unsigned
from ccrwatch.ingest.jit import Bytes, Flags, Floats, Ints, inner_kernel
from ccrwatch.ingest.tables.timestamps import rfc3339_ms

_LINE_END, _MINUS, _POINT, _ZERO = b"\n-.0"
_MOST_DIGITS = 15  # so many are exact in a float, and one division by a power of ten then rounds rightly
_EACH_BYTE = 0x0101010101010101
_LOW_BITS = 15 * _EACH_BYTE
_TILE_ROWS = 128


class Split(NamedTuple):
    taken: dict[int, pl.Series]  # by position
    rest: bytes  # the lines with their other cells, and a separator before each cell


class _Tile(NamedTuple):
    """The rows that are being read, which are few enough to stay in the cache."""

    text: Bytes  # the whole block
    words: Ints  # `_words` of it
    starts: NDArray[np.uint32]  # of the cells, row after row. Each ends one byte before the next starts
    width: int
    scratch: Ints


class _Columns(NamedTuple):
    taken: Ints
    others: Ints
    is_timed: Flags
    is_plain: Flags


class PlainColumns:
    """A column is taken until a block has a cell in it that is not plain."""

    def __init__(self, separator: str, width: int, numeric: Collection[int], timed: Collection[int]) -> None:
        self._separator, self._width = ord(separator), width
        self._is_timed = np.isin(np.arange(width), list(timed))
        self._is_plain = np.isin(np.arange(width), [*numeric, *timed])
        self._text = self._rest = np.empty(0, np.uint8)  # kept for the next block, since fresh memory is slow

    def split(self, data: bytes, lines: int) -> Split | None:
        """Of lines without quotes. None if there is nothing to take, or if a line is not one whole row."""
        is_plain = self._is_plain
        if not is_plain.any() or lines * self._width > len(data) + 1:
            return None
        columns = _Columns(np.flatnonzero(is_plain), np.flatnonzero(~is_plain), self._is_timed, is_plain)
        values, tile = np.empty((len(columns.taken), lines)), self._tile(data, lines)
        size = _split(tile, self._separator, columns, values, _words(self._rest))
        if size < 0:
            return None
        if not is_plain[columns.taken].all():
            return self.split(data, lines)
        taken = {
            column: pl.Series(str(column), found.astype(np.int64)).cast(pl.Datetime("ms"))
            if self._is_timed[column]
            else pl.Series(str(column), found, nan_to_null=bool(np.isnan(found.min())))
            for column, found in zip(columns.taken.tolist(), values, strict=True)
        }
        return Split(taken, self._rest[:size].tobytes())

    def _tile(self, data: bytes, lines: int) -> _Tile:
        size = len(data) + (not data.endswith(b"\n"))
        if len(self._text) < (room := size + lines + LINE_BYTES):  # kernels go a little past the end
            self._text, self._rest = np.empty((2, 2 * room), np.uint8)
        self._text[: len(data)] = np.frombuffer(data, np.uint8)
        self._text[size - 1], self._text[size:room] = _LINE_END, 0
        starts = np.zeros(_TILE_ROWS * self._width + LINE_BYTES, np.uint32)
        scratch = np.empty((2, _TILE_ROWS), np.int64)
        return _Tile(self._text[:size], _words(self._text), starts, self._width, scratch)


def _words(text: Bytes) -> Ints:
    """The eight bytes from each place on, as one number in which the first is the lowest."""
    return np.ndarray(len(text) - 7, np.int64, text.data, strides=(1,))


@inner_kernel
def _split(tile: _Tile, separator: int, columns: _Columns, values: Floats, rest: Ints) -> int:
    """Fill `values[taken, row]` and the words of `rest`. Gives its size, or -1 at a row of another width."""
    size = 0
    for first in range(0, values.shape[1], _TILE_ROWS):
        rows = min(_TILE_ROWS, values.shape[1] - first)
        if not _find_cells(tile, rows, separator):
            return -1
        for place, column in enumerate(columns.taken):
            found = values[place, first : first + rows]
            columns.is_plain[column] &= (
                _read_times(tile, column, found)
                if columns.is_timed[column]
                else _read_numbers(tile, column, found)
            )
        size = _copy(tile, rows, columns.others, separator, rest, size)
        tile.starts[0] = tile.starts[rows * tile.width]
    return size


@inner_kernel
def _find_cells(tile: _Tile, rows: int, separator: int) -> bool:
    first, count = unsigned(tile.starts[0]), 0
    while count < rows * tile.width:
        if first >= len(tile.text):
            return False
        ends = matches(tile.text, first, separator) | matches(tile.text, first, _LINE_END)
        while ends:
            count += 1
            tile.starts[np.uint64(count)] = first + 1 + lowest_bit(ends)
            ends &= ends - np.uint64(1)
        first += LINE_BYTES
    row = 0
    while row < rows and tile.text[_span(tile, row, tile.width - 1)[1]] == _LINE_END:
        row += 1
    return row == rows


@inner_kernel
def _span(tile: _Tile, row: int, column: int) -> tuple[int, int]:
    cell = row * tile.width + column
    return unsigned(tile.starts[np.uint64(cell)]), unsigned(tile.starts[np.uint64(cell + 1)]) - 1


@inner_kernel
def _copy(tile: _Tile, rows: int, columns: Ints, separator: int, words: Ints, size: int) -> int:
    for row in range(rows):
        for column in columns:
            start, stop = _span(tile, row, column)
            words[np.uint64(size)] = separator
            while start < stop:
                words[np.uint64(size + 1)], step = tile.words[np.uint64(start)], min(8, stop - start)
                size, start = size + step, start + step
            size += 1
        words[np.uint64(size)], size = _LINE_END, size + 1
    return size


@inner_kernel
def _read_times(tile: _Tile, column: int, times_ms: Floats) -> bool:
    for row in range(len(times_ms)):
        start, stop = _span(tile, row, column)
        times_ms[row] = rfc3339_ms(tile.text[start:stop])
        if np.isnan(times_ms[row]):
            return False
    return True


@inner_kernel
def _read_numbers(tile: _Tile, column: int, numbers: Floats) -> bool:
    """Whether each cell is a number or empty."""
    misses = _read_short_numbers(tile, column, numbers)
    for row in range(len(numbers) if misses else 0):
        start, stop = _span(tile, row, column)
        if np.isnan(numbers[row]) and start < stop:
            numbers[row] = _number(tile.text[start:stop])
            if np.isnan(numbers[row]):
                return False
    return True


@inner_kernel
def _number(text: Bytes) -> float:
    """Such as -12.5, or else NaN."""
    is_negative = text[0] == _MINUS
    whole, digits, scale, growth = 0, 0, 1, 1
    for at in range(is_negative, len(text)):
        if _ZERO <= text[at] <= _ZERO + 9 and digits < _MOST_DIGITS:
            whole, digits, scale = whole * 10 + text[at] - _ZERO, digits + 1, scale * growth
        elif text[at] == _POINT and growth == 1:
            growth = 10
        else:
            return np.nan
    return whole / scale * (1 - 2 * is_negative) if digits else np.nan


@inner_kernel
def _read_short_numbers(tile: _Tile, column: int, numbers: Floats) -> int:
    """As `_number`, for up to eight characters after the sign. Counts the others, which become NaN.

    The second loop has no branch and no table, so the CPU takes several cells at once.
    """
    words, lengths, misses = tile.scratch[0], tile.scratch[1], 0
    for row in range(len(numbers)):
        start, stop = _span(tile, row, column)
        is_negative = tile.text[np.uint64(start)] == _MINUS
        words[row], lengths[row] = tile.words[np.uint64(start + is_negative)], stop - start - is_negative
        numbers[row] = -1.0 if is_negative else 1.0
    for row in range(len(numbers)):
        length = lengths[row]
        word = (words[row] ^ _ZERO * _EACH_BYTE) << (-8 * length & 63)  # a digit's value in each byte
        point = (word >> 4) & _EACH_BYTE  # 1 in the byte of the decimal point
        word ^= point * (_POINT ^ _ZERO)
        over_nine = (word | ((word & _LOW_BITS) + 6 * _EACH_BYTE)) & ~_LOW_BITS
        is_sound = (
            over_nine | (word & point * 15) | (point & (point - 1))
        ) == 0  # nor a false or second point
        is_number = is_sound & (length > (point != 0)) & (length <= 8)
        units = word & max(point - 1, 0)  # these move up into the point's place
        size = _spelled((word ^ units) | (units << 8)) / max(_spelled(point), np.int32(1))
        numbers[row] *= size if is_number else np.nan
        misses += not is_number
    return misses


@inner_kernel
def _spelled(word: int) -> np.int32:
    """By a digit in each byte. They are joined into pairs, then fours, then all eight."""
    word &= _LOW_BITS
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF
    return np.int32(word * 10_000 + (word >> 32))
