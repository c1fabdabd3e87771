import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.labels import Label, LabelColumns, read_labels, reading, write_labels
from ccrwatch.ingest.verdict import Finding
from tests.ingest.samples import START_MS, make_batch, write_ccr, write_text

CLEAN = "id,case_type,labelled_at,verdict\n007,A1,2025-01-20T10:00:00Z,case\nNA,,,cleared\n"
EXPECTED = {
    "007": [Label("007", Finding.CASE, "A1", 1_737_367_200_000)],
    "NA": [Label("NA", Finding.CLEARED)],
}


def read(tmp_path, text):
    return read_labels([write_text(tmp_path / "labels.csv", text)])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";") + ";;;\n\n",
        CLEAN.replace(",", "\t").replace("\n", "\r"),
        "Confirmed cases\nExported,2025-02-01\n\n" + CLEAN + "Total,,,2\n",
        'Verdict, Labelled At, Case Type, ID,x\nCase, 20/01/2025 10:00,a1, "007", "a,\nb"\n\nCLEARED,,,NA,',
        CLEAN.replace("10:00:00Z", "15:30:00+05:30") + "tx1,O0,,\n",
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_tables_labels(tmp_path, text):
    assert read(tmp_path, text).by_id == EXPECTED


def test_other_columns_of_a_list_of_cases_are_ignored(tmp_path):
    text = "id,is_fraud,fee,country,fraud_type\na,1,0,NO,skimming\nb,1,2.5,SE,phishing\n"
    assert list(read(tmp_path, text).by_id) == ["a", "b"]


def test_ids_that_pandas_wrote_with_a_point_match_records_with_or_without_it(tmp_path):
    batch = make_batch(3)
    batch = Batch(np.array([b"10", b"20.0", b"2"]), batch.times_ms, batch.codes)
    found = read(tmp_path, "id\n10.0\n20.0\n").verdicts(batch, 0)
    assert [(row, verdict.id) for row, verdict in found] == [(0, "10"), (1, "20.0")]


def test_parquet_and_a_header_alone_are_read(tmp_path):
    pl.DataFrame({"id": [12, 13]}).write_parquet(tmp_path / "cases.parquet")
    assert list(read_labels([tmp_path]).by_id) == ["12", "13"]
    assert read(tmp_path, "id,case_type,labelled_at\n").verdicts(make_batch(), 0) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("tx\n1\n", "no column 'id'"),
        ("id,verdict\na,case\n\nb,fraud\n", "line 4: verdict 'fraud'"),
        ("id,case_type\na,A/C\n", "line 2: case_type 'A/C'"),
        ("id,labelled_at\na,01/02/2025\n", "line 2: .* day or the month first"),
        ("id,labelled_at\na,2025-02-30\n", "line 2: labelled_at '2025-02-30'"),
        ("id,verdict\na,case\nb\n", "line 3: 1 cells"),
        ("id,verdict\n,case\n", "line 2: id '' is empty"),
        ('id,verdict\n"a,case\nb,case\n', "quote"),
        ("id,is_fraud\na,1\nb,0\n", "marks some rows as not cases"),
        ("id,fraud_flag\na,1.00\nb,0.00\n", "'fraud_flag' marks some rows"),
        ("id,fraud_flag\na,x\nb,\n", "'fraud_flag' marks some rows"),
        ("id,cb,amount\na,Yes,3\nb,No,4\n", "'cb' marks some rows"),
        ("id,result\na,fraud\nb,legit\n", "'result' marks some rows"),
        ("id,z\na,1\nb,-1\n", "'z' marks some rows"),
        ("id\n1.23457E+15\n", "was rounded"),
    ],
)
def test_a_wrong_table_names_the_place_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"labels.csv: .*{message}"):
        read(tmp_path, text)


def test_verdicts_come_in_order_of_arrival_and_never_before_their_record(tmp_path):
    labels = read(
        tmp_path, "id,labelled_at,verdict\ntx3,2025-03-01,withdrawn\ntx3,,\ntx1,2020-01-01,\nother,,\n"
    )
    batch = make_batch()
    found = labels.verdicts(batch, 500)
    assert [(row, verdict.finding, verdict.labelled_at_ms - START_MS) for row, verdict in found] == [
        (1, "case", 1000),
        (3, "case", 3500),
        (3, "withdrawn", 59 * 86_400_000),
    ]
    assert (found[0][1].codes == batch.codes[1]).all()
    assert not np.shares_memory(found[0][1].codes, batch.codes)


def test_a_case_file_gives_the_type_and_a_table_the_time(tmp_path):
    write_ccr(tmp_path / "week1_labelN9.ccr", make_batch(2))
    write_ccr(tmp_path / "week2_labelN9.ccr", make_batch(3))
    write_ccr(tmp_path / "labelO0.ccr", make_batch(9))
    write_text(tmp_path / "truth.csv", "id\ntx8\n")
    write_text(tmp_path / "labels.csv", "id,labelled_at\ntx1,2025-01-01\n")
    labels = read_labels([tmp_path])
    assert labels.by_id == {
        "tx0": [Label("tx0", case_type="N9")],
        "tx1": [Label("tx1", Finding.CASE, "N9", START_MS)],
        "tx2": [Label("tx2", case_type="N9")],
    }
    assert (labels.recipe, labels.case_records.ids.tolist()) == ("test", [b"tx0", b"tx1", b"tx2"])


@given(st.lists(st.from_regex(r"[-=+@'\",;a0]([ -~]{0,8}[!-~])?", fullmatch=True), unique=True))
def test_written_ids_read_back_and_start_no_formula(tmp_path, ids):
    labels = [Label(record_id, Finding.WITHDRAWN, "A1", START_MS + 1) for record_id in ids]
    write_labels(tmp_path / "out.csv", labels)
    assert read_labels([tmp_path / "out.csv"]).by_id == {label.id: [label] for label in labels}
    assert not any(line.lstrip('"')[0] in "=+-@" for line in (tmp_path / "out.csv").read_text().splitlines())


def test_random_damage_raises_nothing_but_input_errors(tmp_path):
    rng, refused = np.random.default_rng(0), 0
    path = tmp_path / "labels.csv"
    for _ in range(300):
        data = bytearray(CLEAN.encode())
        for at in rng.integers(len(data), size=2):
            data[at : at + rng.integers(4)] = [rng.choice(list(b'",;\n\r\0\xff9-/ '))]
        path.write_bytes(data)
        try:
            assert len(read_labels([path]).by_id) <= 4
        except InputError:
            refused += 1
    assert 0 < refused < 300


def test_too_many_labels_or_too_long_a_line_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_LABELS", 1)
    with pytest.raises(InputError, match="limit of 1 labels"):
        read(tmp_path, CLEAN)
    with pytest.raises(InputError, match="a line is over the limit"):
        read(tmp_path, "id\n" + "x" * (5 << 20))


def test_a_chargeback_file_is_read_by_its_own_column_names(tmp_path):
    (path := tmp_path / "chargebacks.csv").write_text(
        "Txn,Raised,Reason Code,3DS\n"
        "007,03/02/2025,13.10,Y\n"
        "b,03/02/2025,4837 - No cardholder authorisation,N\n"
        "c,,Goods not received,N\n"
    )
    with pytest.raises(InputError, match="--date-order"):
        read_labels([path], columns=LabelColumns("txn", "Raised"))
    labels = read_labels([path], columns=LabelColumns("txn", "Raised", date_order="day-first"))
    raised_ms = 1_738_540_800_000  # 3 February
    assert [own[0] for own in labels.by_id.values()] == [
        Label("007", "case", "13.10", raised_ms),
        Label("b", "case", "4837", raised_ms),
        Label("c"),
    ]


def test_a_table_of_all_records_is_refused_whatever_its_id_column_is_called(tmp_path):
    (path := tmp_path / "all.csv").write_text("txn,is_fraud\na,1\nb,0\n")
    with pytest.raises(InputError, match="marks some rows as not cases"):
        read_labels([path], columns=LabelColumns("txn"))
