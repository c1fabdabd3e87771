"""Read a CSV file a block of rows at a time."""

import csv
import io
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Bytes, Ints
from ccrwatch.ingest.tables.cells import PADDING
from ccrwatch.ingest.tables.opening import TextFile, Utf8
from ccrwatch.ingest.tables.surroundings import HEAD_LINES, find_heading, foot_lines

PLACE = "\0place"  # a column in every frame: the row's line in a CSV file, or its number in Parquet
BLOCK_CHARACTERS = 8 << 20
MAX_ROW_CHARACTERS = 4 << 20

_FOOT_CHARACTERS = 1 << 13
_HEAD_CHARACTERS = 1 << 18
_PIECE_BYTES = 1 << 17
_BLANK = PADDING + "-"  # a row of nothing but dashes is a ruled line


class _Block(NamedTuple):
    data: bytes
    lines: Ints  # the number of each in the file


class DelimitedFile:
    """Frames name their columns by position, and hold no blank rows."""

    def __init__(self, path: Path, known_columns: Collection[str]) -> None:
        self.path = path
        self.notes: dict[str, None] = {}  # an ordered set: every pass makes the same notes
        self._file = TextFile(path)
        with self._file.open() as stream:
            lines = list(islice(iter(lambda: self._line(stream).decode(), ""), HEAD_LINES))
        if any("\0" in line for line in lines[:1]):
            raise InputError(f"{path}: not a CSV file in UTF-8, UTF-16 or Windows-1252, nor Parquet")
        heading = find_heading(lines, known_columns)
        self.separator, self.header, self._header_lines = heading.separator, heading.names, heading.line
        if not self.header:
            raise InputError(f"{path}: the file is empty")
        if heading.is_data:
            raise InputError(f"{path}: line {heading.line} holds values, not names; add a header above it")
        if self._file.encoding == "cp1252":
            self.notes["The file is not UTF-8, and was read as Windows-1252."] = None
        if heading.has_title:
            self.notes[f"Took line {heading.line} as the header, and skipped what is above it."] = None

    def frames(self, numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        """Every column, as text; or as floats, where a `numeric` one holds nothing but plain numbers."""
        size = BLOCK_CHARACTERS * min(4, 1 + len(self.header) // 400)  # a block costs time for each column
        for block in self._blocks(size):
            yield self._parse(block, numeric)

    def head(self) -> Iterator[pl.DataFrame]:
        return map(self._parse, islice(self._blocks(_HEAD_CHARACTERS), 1))

    def skim(self, columns: list[int]) -> Iterator[pl.DataFrame]:
        """At least these columns, in a fraction of the time. Mistakes in the others may go unseen."""
        for block in self._blocks(BLOCK_CHARACTERS):
            frame = self._parse_regular(block, (), columns)
            yield self._parse(block) if frame is None or len(_blank_rows(frame)) else frame

    def rows_on(self, lines: Ints, numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        """The rows that start on these lines, which rise. The others are not parsed."""
        gathered: list[_Block] = []
        for block in self._blocks(BLOCK_CHARACTERS):
            wanted = lines[slice(*np.searchsorted(lines, [block.lines[0], block.lines[-1] + 1]))]
            picked = _lines_at(block.data, wanted - block.lines[0])
            has_open_quote = b'"' in block.data and any(text.count(b'"') % 2 for text in picked)
            if gathered and (
                has_open_quote or sum(len(part.data) for part in gathered) > 2 * BLOCK_CHARACTERS
            ):
                yield self._parse(_joined(gathered), numeric)
                gathered = []
            if has_open_quote:  # a row goes on past its line
                yield self._parse(block).filter(pl.col(PLACE).is_in(wanted.tolist()))
            elif picked:
                gathered.append(_Block(b"\n".join(picked), wanted))
        if gathered:
            yield self._parse(_joined(gathered), numeric)

    def _blocks(self, characters: int) -> Iterator[_Block]:
        with self._file.open() as stream:
            for _ in range(self._header_lines):
                stream.readline()
            first_line = self._header_lines + 1
            foot_characters = min(characters, _FOOT_CHARACTERS)
            ahead = stream.read(foot_characters)
            while ahead:
                parts = [ahead, stream.read(max(characters - len(ahead), 0))]
                quotes = sum(_count(part, '"') for part in parts if b'"' in part)
                data = b"".join([*parts, self._rest_of_row(stream, quotes)])
                ahead = stream.read(foot_characters)
                if len(ahead.decode()) < foot_characters:  # the last block, with all that is below the rows
                    data, ahead = self._without_foot(data + ahead, first_line), b""
                count = _count(data, "\n") + (not data.endswith(b"\n"))
                yield _Block(data, np.arange(first_line, first_line + count))
                first_line += count

    def _line(self, stream: Utf8) -> bytes:
        line = stream.readline(MAX_ROW_CHARACTERS)
        if len(line.decode()) == MAX_ROW_CHARACTERS:
            raise InputError(f"{self.path}: a line is over the limit of {MAX_ROW_CHARACTERS:,} characters")
        return line

    def _rest_of_row(self, stream: Utf8, quotes: int) -> bytes:
        """A block ends at a line end outside quotes. A stray quote only makes it longer."""
        lines = [self._line(stream)]
        quotes += lines[0].count(b'"')
        characters = 0
        while quotes % 2 and lines[-1] and characters < MAX_ROW_CHARACTERS:
            lines.append(self._line(stream))
            quotes += lines[-1].count(b'"')
            characters += len(lines[-1])
        return b"".join(lines)

    def _without_foot(self, data: bytes, first_line: int) -> bytes:
        lines = data.decode().split("\n")
        kept = len(lines) - foot_lines(lines, self.separator, len(self.header))
        if kept == len(lines):
            return data
        self.notes[f"Skipped the totals or notes from line {first_line + kept:,} on."] = None
        return "\n".join([*lines[:kept], ""]).encode()

    def _parse(self, block: _Block, numeric: Collection[int] = ()) -> pl.DataFrame:
        frame = self._parse_regular(block, numeric)
        if frame is None and numeric:
            frame = self._parse_regular(block)
        if frame is None:
            return self._parse_irregular(block)
        blank = _blank_rows(frame)
        return frame[np.delete(np.arange(frame.height), blank)] if len(blank) else frame

    def _parse_regular(
        self, block: _Block, numeric: Collection[int] = (), columns: list[int] | None = None
    ) -> pl.DataFrame | None:
        """None unless each line is one whole row."""
        data, width = block.data, len(self.header)
        if b'"' in data and f'{self.separator} "'.encode() in data:
            return None
        schema = {str(column): pl.Float64 if column in numeric else pl.String for column in range(width)}
        try:
            frame = pl.read_csv(
                data, has_header=False, separator=self.separator, schema=schema, columns=columns
            )
        except pl.exceptions.PolarsError:
            return None
        may_be_short = not columns and frame.to_series(width - 1).has_nulls()  # polars fills up with nulls
        if frame.height != len(block.lines):
            return None
        if may_be_short and _separators(data, self.separator) != frame.height * (width - 1):
            return None
        return frame.hstack([pl.Series(PLACE, block.lines)], in_place=True)

    def _parse_irregular(self, block: _Block) -> pl.DataFrame:
        """Slower, but it knows each row's line: for blank lines, line breaks in cells, and mistakes."""
        width, lines = len(self.header), [*block.lines.tolist(), 0]
        text = io.StringIO(block.data.decode())
        reader = csv.reader(text, delimiter=self.separator, skipinitialspace=True, strict=True)
        rows, places, line = [], [], lines[0]
        needed = max(column for column, name in enumerate(self.header) if name) + 1
        try:
            for row in reader:
                if "".join(row).strip(_BLANK):
                    if len(row) < needed or any(map(str.strip, row[width:])):
                        cause = f"{len(row)} cells, but the header has {width}"
                        raise InputError(f"{self.path}: line {line:,}: {cause}")
                    rows.append((row + [""] * (width - len(row)))[:width])
                    places.append(line)
                line = lines[reader.line_num]
        except csv.Error as error:
            cause = f"a quote is out of place or never closed ({error})"
            if "field limit" in str(error):
                cause = f"a cell is over {csv.field_size_limit():,} characters, or a quote is open"
            raise InputError(f"{self.path}: line {line:,}: {cause}") from None
        frame = pl.DataFrame(rows, schema={str(column): pl.String for column in range(width)}, orient="row")
        return frame.with_columns(pl.Series(PLACE, places, pl.Int64))


def _lines_at(data: bytes, places: Ints) -> list[bytes]:
    ends = np.concatenate(
        [start + np.flatnonzero(piece == ord("\n")) for start, piece in _pieces(data or b" ")]
    )
    starts, stops = np.append(0, ends + 1)[places], np.append(ends, len(data))[places]
    return [data[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]


def _joined(blocks: list[_Block]) -> _Block:
    return _Block(
        b"\n".join(block.data for block in blocks), np.concatenate([block.lines for block in blocks])
    )


def _count(data: bytes, character: str) -> int:
    return sum(int(np.count_nonzero(piece == ord(character))) for _, piece in _pieces(data))


def _pieces(data: bytes) -> Iterator[tuple[int, Bytes]]:
    """With their starts. What is computed from each stays in the cache."""
    characters = np.frombuffer(data, np.uint8)
    return ((start, characters[start : start + _PIECE_BYTES]) for start in range(0, len(data), _PIECE_BYTES))


def _separators(data: bytes, separator: str) -> int:
    """Those outside quotes."""
    if b'"' not in data:
        return _count(data, separator)
    characters = np.frombuffer(data, np.uint8)
    is_quoted = np.logical_xor.accumulate(characters == ord('"'))
    return int(np.count_nonzero((characters == ord(separator)) & ~is_quoted))


def _blank_rows(frame: pl.DataFrame) -> Ints:
    suspects = np.arange(frame.height)
    for column in map(frame.to_series, range(frame.width - 1)):  # PLACE is the last
        if _starts_with_ascii(column):
            return suspects[:0]
        cells = column if len(suspects) == frame.height else column.gather(suspects)
        is_blank = (
            cells.str.strip_chars(_BLANK).fill_null("") == "" if cells.dtype == pl.String else cells.is_null()
        )
        suspects = suspects[is_blank.to_numpy()]
        if not len(suspects):
            break
    return suspects


def _starts_with_ascii(column: pl.Series) -> bool:
    """Whether every cell starts with a letter, a digit or the like. Blank ones sort before or after."""
    if column.dtype != pl.String or column.has_nulls() or not len(column):
        return False
    return str(column.min()) >= "." and str(column.max()) < "\x7f"
