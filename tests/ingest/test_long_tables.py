"""A long file's plain columns are read by a kernel, which must give what polars gives a short one."""

import gzip
import itertools

import numpy as np
import polars as pl
import pytest

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.spool import Spool
from ccrwatch.ingest.tables import delimited
from ccrwatch.ingest.tables.columns import ColumnReader, as_typed
from ccrwatch.ingest.tables.plain import PlainColumns
from ccrwatch.ingest.tables.table import Table


def taken(cells):
    """The cells stand in one row, so that each is taken or left by itself."""
    return PlainColumns(";", len(cells), range(len(cells)), ()).split(";".join(cells).encode(), 1).taken


def test_plain_numbers_of_any_length_are_read_to_the_last_bit():
    random, cells = np.random.default_rng(0), ["-0", "-0.0", "5.", "-.5", "007"]
    for digits in random.integers(1, 16, 5000):
        text, point = "".join(map(str, random.integers(10, size=digits))), random.integers(digits + 2)
        cells.append(
            random.choice(["", "-"]) + (f"{text[:point]}.{text[point:]}" if point <= digits else text)
        )
    split = PlainColumns(",", 1, [0], ()).split("\n".join(cells).encode(), len(cells))
    assert split.taken[0].to_numpy().tobytes() == np.array(list(map(float, cells))).tobytes()


def test_a_cell_that_is_no_plain_number_is_left_to_polars():
    odd = [chr(code) for code in range(1, 300) if chr(code) not in '0123456789.-;\n"']
    shapes = ("{}", "1{}", "{}1", "1{}5", "1.5{}", "1234567{}", "123456789{}")
    cells = [shape.format(mark) for shape, mark in itertools.product(shapes, odd)]
    cells += ["-", ".", "-.", "--1", "1-", "1-2", "1.2.3", "1..", "1.2345678.9", "1234567890123456"]
    assert list(taken([*cells, "1", ""])) == [len(cells), len(cells) + 1]


def write_table(path, separator=",", odd_row=None):
    rows = [
        [
            f"é{row}" * (row % 7),
            f"{row / 8 - 9}",
            "" if row % 3 else str(row),
            f"2025-01-31T09:30:{row % 60:02}Z",
        ]
        for row in range(900)
    ]
    if odd_row is not None:
        rows[500] = odd_row
    text = "\n".join(map(separator.join, [["name", "x", "y", "time"], *rows]))
    path.write_bytes(
        gzip.compress(text.replace("é", "e").encode()) if path.suffix == ".gz" else text.encode()
    )
    return path


def read(path):
    reader, parts = ColumnReader(Table(path), "point"), []
    for frame in reader.table.frames(["x", "y"], ["time"]):
        parsed = {name: reader.numbers(frame, name).values for name in "xy"}
        parsed["time"] = reader.moments_ms(frame, "time").values
        parts.append(frame.with_columns(pl.col("name").fill_null(""), **parsed))
    return pl.concat(parts)


@pytest.mark.parametrize(
    "odd_row",
    [
        None,
        [""],
        ["", "", "", ""],
        ["-", "-", "-", "-"],
        ['"a,\nb"', "1", "2", "2025-01-01 00:00:00"],
        ["a", "1e3", " 2", "2025-01-01"],
        ["a", "NA", "word", "2025-01-01T00:00:00.1239+05:30"],
        ["a", "1", "2", "2025-02-30 00:00:00", ""],
    ],
)
@pytest.mark.parametrize(("name", "separator"), [("t.csv", ","), ("t.gz", "\t")])
def test_a_long_file_reads_as_a_short_one(tmp_path, monkeypatch, name, separator, odd_row):
    path = write_table(tmp_path / name, separator, odd_row)
    short = read(path)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 6000)
    monkeypatch.setattr(delimited, "_LONG_FILE_BLOCKS", 0)
    assert next(Table(path).frames(["x"], ["time"]))["time"].dtype == pl.Datetime
    assert read(path).equals(short)


def test_a_short_row_is_not_made_up_for_by_a_long_one(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_LONG_FILE_BLOCKS", 0)
    (tmp_path / "t.csv").write_text("a,b\n1,2\n3\n4,5,6\n7,8\n")
    with pytest.raises(InputError, match="line 3: 1 cells"):
        list(Table(tmp_path / "t.csv").frames(["a", "b"]))


def test_a_spool_keeps_its_ids_when_longer_ones_come():
    spool, batches = Spool(), [[b"a", b"b"], [b"longer"], [b"c"]]
    for ids in batches:
        spool.append(Batch(np.array(ids), np.zeros(len(ids), np.int64), np.zeros((len(ids), 1), np.uint8)))
    assert spool.ids(slice(0, 4)).tolist() == [b"a", b"b", b"longer", b"c"]
    assert spool.ids(np.array([2, 0])).tolist() == [b"longer", b"a"]


def test_eighths_are_passed_over_only_where_they_print_as_themselves():
    eighths = np.arange(1, 8 << 18, 2) / 8
    printed = pl.Series(eighths).cast(pl.Float32).cast(pl.String).cast(pl.Float64).to_numpy()
    assert (printed != eighths).any()
    assert np.array_equal(as_typed(eighths), printed)
