"""Read a rules file and the lists that it names."""

import io
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import polars as pl

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.files import read_limited
from ccrwatch.ingest.jit import Keys
from ccrwatch.ingest.tables.columns import texts
from ccrwatch.ingest.tables.table import Table
from ccrwatch.model.rules.compiler import compile_rules
from ccrwatch.model.rules.file import MAX_FILE_BYTES, RuleFile
from ccrwatch.model.rules.rule_set import HashTexts, Kind, RuleSet

MAX_LIST_BYTES = 256 * 2**20
MAX_ENTRIES = 5_000_000  # in all lists together

_BLOCK_ENTRIES = 100_000
_BLOCK_CHARACTERS = 2**21
_CARD = r"^(?:'|=\")?(\d(?:[\s-]?\d){11,18})(?:\.0|\")?$"  # in groups, or as spreadsheets guard it
_ROUNDED = r"^\d[.,]\d+[eE]\+\d\d$"
_ENOUGH_TO_TELL = 8  # sound card numbers all end in 0 once in 10⁸ such lists


def read_rules(path: Path, columns: Mapping[str, Kind], hash_texts: HashTexts) -> RuleSet:
    """The file's rules over these columns; see `compile_rules`. Lists are found from the file's folder."""
    file = RuleFile(_read_text(path, MAX_FILE_BYTES, "a rules file"), str(path))
    lists, room = {}, MAX_ENTRIES
    for name, source in file.lists.items():
        list_path = path.parent / source.file
        try:
            entries = _entries(list_path, source.column, room)
        except InputError as error:
            raise file.error(("lists", name), str(error)) from None
        except OSError as error:
            raise file.error(("lists", name), f"{list_path}: {error.strerror}") from None
        room -= len(entries)
        lists[name] = _hashes(entries, hash_texts)
    return compile_rules(file, columns, lists, hash_texts)


def _read_text(path: Path, most_bytes: int, what: str) -> str:
    try:
        return read_limited(path, most_bytes, what).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def _entries(path: Path, column: str | None, room: int) -> pl.Series:
    entries = pl.Series(dtype=pl.String)
    for block in _lines(path) if column is None else _cells(path, column):
        entries.append(block.filter(block != ""))
        if len(entries) > room:
            raise InputError(f"{path}: the lists are over the limit of {MAX_ENTRIES:,} entries in all")
    long = entries.filter(entries.str.contains(r"^\d{16,19}$"))
    is_rounded = long.str.ends_with("0").all() and long.n_unique() >= _ENOUGH_TO_TELL
    if is_rounded or entries.str.contains(_ROUNDED).any():
        raise InputError(f"{path}: a spreadsheet has rounded its long numbers; export them again as text")
    return entries


def _cells(path: Path, column: str) -> Iterator[pl.Series]:
    table = Table(path, [column])
    name = table.require(column)
    return (texts(frame[name]) for frame in table.frames())


def _lines(path: Path) -> Iterator[pl.Series]:
    """A header, if there is one, is an entry like any other, and matches nothing."""
    advice = f'name the one to use, as in {{ file = "{path.name}", column = "card" }}'
    if path.suffix.lower() == ".parquet":
        raise InputError(f"{path}: a table has columns; {advice}")
    stream = io.StringIO(_read_text(path, MAX_LIST_BYTES, "a list"), newline=None)
    is_first = True
    while block := stream.readlines(_BLOCK_CHARACTERS):
        lines = texts(pl.Series(block)).str.strip_chars_end(",;")
        lines = lines.filter((lines != "") & ~lines.str.starts_with("# "))
        has_columns = lines.str.replace_all('"[^"]*"', "").str.contains("[,;\t|]")
        if is_first and has_columns.sum() > len(lines) / 2:
            raise InputError(f"{path}: its lines have several columns; {advice}")
        is_first = False
        yield texts(lines.str.replace('^"(.*)"$', "$1").str.replace_all('""', '"', literal=True))


def _hashes(entries: pl.Series, hash_texts: HashTexts) -> Keys:
    """A card number matches both as it was saved and as plain digits."""
    plain = entries.str.extract(_CARD).str.replace_all(r"[\s-]", "")
    spellings = pl.concat([entries, plain.filter(plain != entries)])
    starts = range(0, len(spellings), _BLOCK_ENTRIES)
    blocks = [hash_texts(spellings.slice(start, _BLOCK_ENTRIES).to_list()) for start in starts]
    return np.concatenate([np.zeros(0, np.uint64), *blocks])
