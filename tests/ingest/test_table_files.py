"""Files as people save them, and files that would take all the memory."""

import gzip
import lzma
from datetime import timedelta
from uuid import UUID

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.tables import delimited, opening
from ccrwatch.ingest.tables.columns import ColumnReader, texts
from ccrwatch.ingest.tables.table import Table

ROWS = [(f"t{row}", f"{row}.5", "Bar") for row in range(40)] + [("t40", "3", "Café €")]
CLEAN = "id,amount,shop\n" + "".join(",".join(row) + "\n" for row in ROWS)


def rows_of(tmp_path, data):
    (tmp_path / "t").write_bytes(data)
    return [row[:-1] for frame in Table(tmp_path / "t").frames() for row in frame.rows()]


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lzma.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32"])
def test_text_is_read_in_any_usual_encoding_however_late_it_shows(tmp_path, monkeypatch, pack, encoding):
    monkeypatch.setattr(opening, "_PROBE_BYTES", 128)
    assert rows_of(tmp_path, pack(CLEAN.encode(encoding))) == ROWS


@pytest.mark.parametrize("block_characters", [300, 1 << 20])
@pytest.mark.parametrize(
    "foot",
    [
        "Source: the ledger",
        "=====\nEnd of report",
        "\n(41 rows affected)\n",
        "* amounts in euro,,\n",
        "Total,823,\n\nGenerated on January 3, 2025\nConfidential\n",
        "\nExported,2025-02-01\n",
    ],
)
def test_notes_below_the_rows_are_skipped(tmp_path, monkeypatch, block_characters, foot):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block_characters)
    assert rows_of(tmp_path, (CLEAN + foot).encode()) == ROWS


def test_a_last_row_with_only_an_id_is_a_row_and_numbered_columns_are_a_header(tmp_path):
    assert rows_of(tmp_path, f"{CLEAN}last,,\n".encode())[-1] == ("last", None, None)
    assert rows_of(tmp_path, b"0,1,2\n5,6,7\n") == [("5", "6", "7")]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'id,amount,fee\na,"1,234.50",1\nb,5.25,2\nc,3\n', "line 4: 2 cells"),
        (f"{CLEAN}t41".encode(), "line 43: 1 cells"),
        (CLEAN.partition("\n")[2].encode(), "line 1 holds values, not names"),
        (gzip.compress(CLEAN.encode())[:-20], "damaged compressed file"),
        (gzip.compress(b"a\n" + b"x" * (9 << 20)), "a line is over the limit"),
    ],
    ids=range(5),
)
def test_a_cut_or_headless_file_is_refused(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        rows_of(tmp_path, data)


def test_parquet_zones_uuids_bytes_and_durations_are_read(tmp_path):
    record_id = UUID(int=7)
    columns = {
        "id": pa.array([record_id.bytes], pa.binary(16)),
        "at": pa.array([1_735_896_600_000], pa.timestamp("ms", "+05:30")),
        "shop": ["Café".encode()],
        "since": [timedelta(minutes=1.5)],
    }
    pq.write_table(pa.table(columns), tmp_path / "t")
    table = Table(tmp_path / "t")
    frame = table.head()
    assert [texts(frame[name])[0] for name in ("id", "shop", "since")] == [str(record_id), "Café", "90"]
    assert ColumnReader(table).moments_ms(frame, "at").values.tolist() == [1_735_896_600_000]


@pytest.mark.parametrize(
    ("cell_bytes", "rows", "message"),
    [
        (4_000_000, 5000, "row 1: a cell of x is over the limit of 1 MiB"),
        (500_000, 5000, "unpacks to 2,384 MiB"),
    ],
)
def test_a_small_parquet_file_that_repeats_a_huge_value_is_refused(tmp_path, cell_bytes, rows, message):
    repeated = pa.DictionaryArray.from_arrays([0] * rows, ["x" * cell_bytes])
    pq.write_table(pa.table({"x": repeated}), tmp_path / "t", compression="zstd", store_schema=False)
    with pytest.raises(InputError, match=message):
        Table(tmp_path / "t").head()


def test_parquet_pages_that_unpack_too_far_are_refused_before_they_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr("ccrwatch.ingest.tables.parquet.FREE_BYTES", 1 << 20)
    monkeypatch.delattr(pl, "scan_parquet")
    pq.write_table(pa.table({"x": ["x" * 9_000_000]}), tmp_path / "t", compression="zstd")
    with pytest.raises(InputError, match="unpacks to 8 MiB"):
        Table(tmp_path / "t")
