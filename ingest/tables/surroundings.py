"""Find the table in a CSV file: its separator, its header, and the totals and notes below it."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

from ccrwatch.ingest.tables.cells import MISSING, column_key

HEAD_LINES = 60

_SEPARATORS = ",;\t|"
_TOTAL = re.compile(r'[\s",;|]*(grand total|totals?|sum):?(?:[",;\t|][\d\W]*)?$', re.IGNORECASE)
_NOTE = re.compile(r"[*#(©]+ ?\w+ |[^\W\d][\w ]*: |(\S+ ){3}|-+ ?\w|(?i:end of )")
_VALUE = re.compile(r"[-+($€£]*\d[\d.,:/ TZ+-]*\)?")
_RULED = re.compile(r"\s*([`=*_~])\1{2,}\s*|\x1a")
_MOST_FOOT_LINES = 20


class Heading(NamedTuple):
    separator: str
    names: list[str]  # none in an empty file
    line: int = 0  # on which the header ends
    has_title: bool = False
    is_data: bool = False  # the "header" is a row like the others


def find_heading(lines: list[str], known_columns: Collection[str]) -> Heading:
    known = {column_key(name) for name in known_columns}
    splits = {separator: _split(lines, separator) for separator in _SEPARATORS}
    separator = max(splits, key=lambda separator: _fit(splits[separator], known))
    if not (rows := splits[separator]):
        return Heading(separator, [])
    line = _find_header(rows, known)
    below = [row for number, row in rows.items() if number > line]
    is_data = not _known_names(rows[line], known) and _is_data(rows[line], below)
    return Heading(separator, rows[line], line, line != min(rows), is_data)


def foot_lines(lines: list[str], separator: str, width: int) -> int:
    """How many of a file's last lines are totals, notes and blanks."""
    start = max(0, len(lines) - _MOST_FOOT_LINES)
    rows = [next(iter(_split([line], separator).values()), []) for line in lines[start:]]
    top = len(rows)
    for place in range(len(rows) - 1, -1, -1):
        row, line = rows[place], lines[start + place]
        if not row:
            continue
        if _RULED.fullmatch(line):
            top = place
            continue
        above = [each for each in rows[:place] if len(each) == width and (width == 1 or any(each[1:]))]
        total = _TOTAL.match(line)
        if total and above and not any(total[1] in earlier for earlier in lines[: start + place]):
            top = place
            continue
        has_gap = place > 0 and not all(rows[max(0, place - 3) : place])
        if line.count('"') % 2 or not _is_note(row, line, separator, above, has_gap):
            break
        top = place
    return len(rows) - top


def _is_note(row: list[str], line: str, separator: str, above: list[list[str]], has_gap: bool) -> bool:
    """Words where a row should be. A row that was cut short is no note, and stays an error."""
    if not above or not re.search(r"[^\W\d]{2}", row[0]):
        return False
    is_unlike_rows = " " in row[0] and not any(" " in each[0] for each in above[-3:])
    if len(above[0]) == 1:
        return is_unlike_rows and bool(has_gap or _NOTE.match(row[0]))
    is_sentence = not any(row[1:]) or line.count(separator) == line.count(f"{separator} ")
    if is_sentence and len(row) >= len(above[0]) and any(row[1:]):
        return is_unlike_rows and bool(_NOTE.match(row[0]))
    is_set_apart = has_gap and len(row) < len(above[0]) and not any(map(str.isdigit, row[0]))
    return is_set_apart or (is_sentence and (is_unlike_rows or bool(_NOTE.match(row[0]))))


def _is_data(first: list[str], below: list[list[str]]) -> bool:
    """True if every column of numbers or dates has one at its head too, other than 0, 1, 2 or years."""
    heads = []
    for head, *cells in zip(first, *(row for row in below if len(row) == len(first)), strict=True):
        filled = [cell for cell in cells if cell.lower() not in MISSING]
        if head.lower() not in MISSING and filled and all(map(_VALUE.fullmatch, filled)):
            heads.append(head)
    is_count = len(heads) > 1 and all(map(str.isdecimal, heads))
    if is_count and all(int(after) == int(before) + 1 for before, after in pairwise(heads)):
        return False
    return bool(heads) and all(map(_VALUE.fullmatch, heads))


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
    return _known_names(header, known), (len(header) > 1) * agreeing * HEAD_LINES + min(
        len(header), HEAD_LINES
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
