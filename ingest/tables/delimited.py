"""Find the table in a CSV file, and read it a block of rows at a time."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import polars as pl

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Ints
from ccrwatch.ingest.tables.cells import PADDING, column_key

PLACE = "\0place"  # a column in every frame: the row's line in a CSV file, or its number in Parquet
BLOCK_CHARACTERS = 4 << 20
MAX_ROW_CHARACTERS = 4 << 20

_SEPARATORS = ",;\t|"
_HEAD_LINES = 60
_HEAD_CHARACTERS = 1 << 18
_BLANK = PADDING + "-"  # a row of nothing but dashes is a ruled line
_TOTAL = re.compile(r'[\s",;|]*(grand total|totals?|sum):?(?:[",;\t|][\d\W]*)?$', re.IGNORECASE)


class _Block(NamedTuple):
    data: bytes
    lines: Ints  # the number of each in the file


class DelimitedFile:
    """Frames name their columns by position, and hold no blank rows."""

    def __init__(self, path: Path, known_columns: Collection[str]) -> None:
        self.path = path
        self.notes: dict[str, None] = {}  # an ordered set: every pass makes the same notes
        with self._open() as stream:
            lines = list(islice(iter(lambda: self._line(stream), ""), _HEAD_LINES))
        if any("\0" in line for line in lines[:1]):
            raise InputError(f"{path}: not a CSV file in UTF-8, nor Parquet")
        known = {column_key(name) for name in known_columns}
        splits = {separator: _split(lines, separator) for separator in _SEPARATORS}
        self.separator = max(splits, key=lambda separator: _fit(splits[separator], known))
        rows = splits[self.separator]
        if not rows:
            raise InputError(f"{path}: the file is empty")
        self._header_lines = _find_header(rows, known)
        self.header = rows[self._header_lines]
        if self._header_lines != min(rows):
            self.notes[f"Took line {self._header_lines} as the header, and skipped what is above it."] = None

    def frames(self, numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        """Every column, as text; or as floats, where a `numeric` one holds nothing but plain numbers."""
        size = BLOCK_CHARACTERS * min(8, 1 + len(self.header) // 200)  # a block costs time for each column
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
            texts = block.data.split(b"\n")
            picked = [texts[line] for line in (wanted - block.lines[0]).tolist()]
            has_open_quote = b'"' in block.data and any(text.count(b'"') % 2 for text in picked)
            if gathered and (
                has_open_quote or sum(len(part.data) for part in gathered) > 4 * BLOCK_CHARACTERS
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
        with self._open() as stream:
            for _ in range(self._header_lines):
                stream.readline()
            first_line = self._header_lines + 1
            while text := stream.read(characters):
                if len(text) < characters:
                    text = self._without_total(text, first_line)
                data = text.encode()
                data += self._rest_of_row(stream, data).encode()
                count = _count(data, "\n") + (not data.endswith(b"\n"))
                yield _Block(data, np.arange(first_line, first_line + count))
                first_line += count

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        try:
            with self.path.open(encoding="utf-8-sig") as stream:
                yield stream
        except UnicodeDecodeError:
            raise InputError(f"{self.path}: not UTF-8 text; save it as CSV UTF-8, or as Parquet") from None

    def _line(self, stream: TextIO) -> str:
        line = stream.readline(MAX_ROW_CHARACTERS)
        if len(line) == MAX_ROW_CHARACTERS:
            raise InputError(f"{self.path}: a line is over the limit of {MAX_ROW_CHARACTERS:,} characters")
        return line

    def _rest_of_row(self, stream: TextIO, data: bytes) -> str:
        """A block ends at a line end outside quotes. A stray quote only makes it longer."""
        lines = [self._line(stream)]
        quotes = lines[0].count('"') + (_count(data, '"') if b'"' in data else 0)
        characters = 0
        while quotes % 2 and lines[-1] and characters < MAX_ROW_CHARACTERS:
            lines.append(self._line(stream))
            quotes += lines[-1].count('"')
            characters += len(lines[-1])
        return "".join(lines)

    def _without_total(self, text: str, first_line: int) -> str:
        above, line_end, last = text.rstrip(_SEPARATORS + " \n").rpartition("\n")
        total = _TOTAL.match(last)
        if not total or not above or total[1] in above:
            return text
        line = first_line + above.count("\n") + 1
        self.notes[f"Skipped the row of totals on line {line:,}."] = None
        return above + line_end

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
        if may_be_short and _count(data, self.separator) != frame.height * (width - 1):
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
            raise InputError(
                f"{self.path}: line {line:,}: a quote is out of place or never closed ({error})"
            ) from None
        frame = pl.DataFrame(rows, schema={str(column): pl.String for column in range(width)}, orient="row")
        return frame.with_columns(pl.Series(PLACE, places, pl.Int64))


def _joined(blocks: list[_Block]) -> _Block:
    return _Block(
        b"\n".join(block.data for block in blocks), np.concatenate([block.lines for block in blocks])
    )


def _count(data: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _blank_rows(frame: pl.DataFrame) -> Ints:
    suspects = np.arange(frame.height)
    for column in map(frame.to_series, range(frame.width - 1)):  # PLACE is the last
        cells = column if len(suspects) == frame.height else column.gather(suspects)
        is_blank = (
            cells.str.strip_chars(_BLANK).fill_null("") == "" if cells.dtype == pl.String else cells.is_null()
        )
        suspects = suspects[is_blank.to_numpy()]
        if not len(suspects):
            break
    return suspects


def _split(lines: list[str], separator: str) -> dict[int, list[str]]:
    """The rows that are not blank, by the line on which each ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = {}
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                rows[reader.line_num] = cells
    except csv.Error:  # a cell too long for this separator to be the right one
        pass
    return rows


def _fit(rows: dict[int, list[str]], known: set[str]) -> tuple[int, int]:
    """How well a separator splits the file: by the known names it reveals, then by the header's width."""
    if not rows:
        return 0, 0
    header = rows[_find_header(rows, known)]
    agreeing = sum(len(row) == len(header) for row in rows.values())
    return _known_names(header, known), (len(header) > 1) * agreeing * _HEAD_LINES + min(
        len(header), _HEAD_LINES
    )


def _known_names(row: list[str], known: set[str]) -> int:
    return len(known.intersection(map(column_key, row))) if known else 0


def _find_header(rows: dict[int, list[str]], known: set[str]) -> int:
    """The first row with a known name; failing that, the first that fills most of the table's width."""
    filled = {line: sum(map(bool, row)) for line, row in rows.items()}
    usual_width = max(Counter(map(len, rows.values())).items(), key=lambda item: item[::-1])[0]
    fullest = max(filled[line] for line, row in rows.items() if len(row) == usual_width)
    wide = [
        line
        for line, row in rows.items()
        if filled[line] + (not row[0]) >= fullest or filled[line] > max(2, fullest / 2)
    ]
    named = (line for line in [wide[0], *rows] if _known_names(rows[line], known))
    return next(named, wide[0])
