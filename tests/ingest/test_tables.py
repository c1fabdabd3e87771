import math

import numpy as np
import polars as pl
import pytest

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.tables import delimited
from ccrwatch.ingest.tables.cells import AmbiguousError
from ccrwatch.ingest.tables.columns import ColumnReader, as_typed
from ccrwatch.ingest.tables.delimited import PLACE
from ccrwatch.ingest.tables.moments import parse_moment_ms
from ccrwatch.ingest.tables.numbers import parse_number
from ccrwatch.ingest.tables.table import Table
from ccrwatch.ingest.times import parse_time_ms
from tests.ingest.samples import write_text

NUMBERS = {
    "-1234.5": ["-1,234.5", "−1.234,5", "(1,234.50)", "1 234,5-", "-$1,234.50", "-1.2345E3", "-1'234.5"],
    "1234567": ["1,234,567", "1.234.567", "12,34,567", "１２３４５６７", "+1234567 €"],
    "0.125": ["0,125", ".125", "0.125%"],
}
MOMENTS = [
    *("2025-01-31T14:05:00Z", "2025-01-31 14:05:00", "2025-01-31 15:05:00+01:00", "2025-01-31T14:05:00.000"),
    *(
        "31/01/2025 14:05",
        "1/31/25 2:05 PM",
        "31.01.2025 14:05:00",
        "2025/1/31 14:05",
        "2025-01-31 14:05:00 UTC",
    ),
    *("31 Jan 2025 14:05", "January 31, 2025 14:05", "20250131140500", "1738332300", "1738332300000"),
]


def reader_of(tmp_path, cells):
    pl.DataFrame({"x": cells, "other": 1}).write_csv(tmp_path / "t.csv", separator=";")
    table = Table(tmp_path / "t.csv")
    return table, pl.concat(table.frames())


@pytest.mark.parametrize(("plain", "spellings"), NUMBERS.items())
def test_a_number_is_read_however_it_is_spelled(plain, spellings):
    assert {parse_number(text, None) for text in spellings} == {float(plain)}


def test_two_readings_need_a_decimal_mark_and_words_are_not_numbers():
    assert [parse_number("1,234", mark) for mark in ("point", "comma")] == [1234, 1.234]
    with pytest.raises(AmbiguousError):
        parse_number("1.234", None)
    assert math.isnan(parse_number("N/A", None))
    for text in ("1,2,3", "--1", "1_000", "about 3", "2025-01-31", "(5"):
        with pytest.raises(ValueError, match=r"\w"):
            parse_number(text, None)


@pytest.mark.parametrize("decimal", ["point", "comma"])
def test_a_column_of_numbers_reads_as_its_cells_do(tmp_path, decimal):
    cells = [*(text for texts in NUMBERS.values() for text in texts), "1,234", "1.234", "n/a", " 7 ", "inf"]
    table, frame = reader_of(tmp_path, [*cells, "oops"])
    values, unreadable = ColumnReader(table, decimal).numbers(frame, "x")
    np.testing.assert_array_equal(values[:-1], [parse_number(text, decimal) for text in cells])
    assert unreadable.tolist() == [len(cells)]


@pytest.mark.parametrize("text", MOMENTS)
def test_a_time_is_read_however_it_is_spelled(tmp_path, text):
    table, frame = reader_of(tmp_path, [text, "2025-01-31T14:05Z", "2025-02-30 14:05:00"])
    values, unreadable = ColumnReader(table).moments_ms(frame, "x")
    assert {*values[:2], parse_moment_ms(text)} == {parse_time_ms("2025-01-31T14:05:00Z")}
    assert unreadable.tolist() == [2]


def test_a_date_far_down_the_table_settles_the_order(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 50)
    table, frame = reader_of(tmp_path, ["01/02/2025"] * 20 + ["02/13/2025"])
    assert ColumnReader(table).moments_ms(frame[:1], "x").values[0] == parse_time_ms("2025-01-02")


@pytest.mark.parametrize("block_characters", [7, 40, 1 << 20])
def test_rows_and_their_lines_do_not_depend_on_the_blocks(tmp_path, monkeypatch, block_characters):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block_characters)
    text = 'Title\n\na,b\n1,"x\n\ny"\n,\n2,"p,q"\n\n3,5" pipe\n,z\n4, "r"\n-,-\n5,w'
    table = Table(write_text(tmp_path / "t.csv", text))
    expected = [
        ("1", "x\n\ny", 4),
        ("2", "p,q", 8),
        ("3", '5" pipe', 10),
        ("", "z", 11),
        ("4", "r", 12),
        ("5", "w", 14),
    ]
    assert pl.concat(table.frames()).fill_null("").rows() == expected
    assert [line for frame in table.skim(["a"]) for line in frame[PLACE]] == [row[2] for row in expected]
    for picked in (expected[::2], expected[1::2], expected[4:]):
        assert table.rows_at(np.array([row[2] for row in picked])).fill_null("").rows() == picked


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,b\n1,2\n3,4,5\n6,7\n", "line 3: 3 cells"),
        (b"a,b\n1,2\n3", "line 3: 1 cells"),
        (b"a,a\n1,2\n", "2 columns named 'a'"),
        (b"a,b\n\x81,2\n", "not UTF-8"),
        (b"PK\3\4", "workbook"),
        (b"PAR1 and no more", "damaged Parquet"),
    ],
)
def test_a_broken_table_names_the_cause(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        list(Table(tmp_path / "t.csv").frames())


def test_eighths_are_passed_over_only_where_they_print_as_themselves():
    eighths = np.arange(1, 8 << 18, 2) / 8
    printed = pl.Series(eighths).cast(pl.Float32).cast(pl.String).cast(pl.Float64).to_numpy()
    assert (printed != eighths).any()
    assert np.array_equal(as_typed(eighths), printed)
