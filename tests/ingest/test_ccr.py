import io
import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.ccr import files
from ccrwatch.ingest.ccr.files import CcrFile, CcrWriter
from ccrwatch.ingest.ccr.layout import Layout, read_layout
from ccrwatch.ingest.ccr.proposal import propose_layout
from ccrwatch.ingest.ccr.records import FAULTS, decode, encode
from ccrwatch.ingest.ccr.stamps import FIRST_MS, LAST_MS
from ccrwatch.ingest.ccr.survey import survey
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.partitioner import partitions_of
from ccrwatch.ingest.times import EPOCH, MILLISECOND, format_time, parse_duration_ms, parse_time_ms
from tests.ingest.samples import contents, make_batch, write_ccr, write_text

RECORD = b"DATA-7".ljust(36) + b"20240229235958123DATA" + b"DATA"
BANK = Layout(
    header_bytes=50,
    id_bytes=12,
    time_bytes=19,
    time_format="DD-MM-YYYY hh:mm:ss",
    slots=40,
    terminator="\r\n",
)


def as_rows(*records):
    return np.frombuffer(b"".join(records), np.uint8).reshape(len(records), -1)


def write_bank_file(path, batch, layout):
    rows = (row.tobytes() + layout.terminator.encode() for row in encode(batch, layout))
    path.write_bytes(b"R" * layout.header_bytes + b"".join(rows))
    return path


def slow_decode(record):
    if record[53:57] != b"DATA":
        return "bad_marker"
    parts = re.fullmatch(rb"(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(\d{3})", record[36:53])
    try:
        *fields, milliseconds = map(int, parts.groups())
        time_ms = (datetime(*fields, tzinfo=UTC) - EPOCH) // MILLISECOND + milliseconds
    except (AttributeError, ValueError):
        return "bad_timestamp"
    record_id = record[:36].strip(b" ")
    return (record_id.decode(), time_ms, record[57:]) if re.fullmatch(rb"[ -~]+", record_id) else "bad_id"


def test_decoding_matches_a_slow_reader_on_damaged_records():
    rng = np.random.default_rng(0)
    rows = as_rows(*[RECORD] * 4000).copy()
    for _ in range(2):
        rows[np.arange(len(rows)), rng.integers(rows.shape[1], size=len(rows))] = rng.choice(
            list(b"0123456789 \0\xffD"), len(rows)
        )
    rows[0, :36] = ord(" ")
    batch, faults = decode(rows, Layout(), 4)
    found = [
        FAULTS[fault] if fault else contents([batch[row : row + 1]])[0] for row, fault in enumerate(faults)
    ]
    assert found == [slow_decode(row.tobytes()) for row in rows]
    assert set(faults) == {0, *FAULTS}


@given(st.lists(st.integers(FIRST_MS, LAST_MS), min_size=1))
def test_any_time_is_written_as_datetime_writes_it_and_reads_back(times_ms):
    batch = replace(make_batch(len(times_ms)), times_ms=np.array(times_ms))
    rows = encode(batch, Layout())
    assert [slow_decode(row.tobytes()) for row in rows] == contents([batch])
    assert contents([decode(rows, Layout(), 4)[0]]) == contents([batch])


@pytest.mark.parametrize(
    ("settings", "stamp", "time"),
    [
        (
            {"time_format": "DD/MM/YY hh:mm", "zone": "Europe/Amsterdam"},
            "01/07/25 14:30",
            "2025-07-01T12:30:00Z",
        ),
        ({"time_bytes": 14, "zone": "Europe/Amsterdam"}, "20250101143000", "2025-01-01T13:30:00Z"),
        ({"time_bytes": 20}, "20250101143000123000", "2025-01-01T14:30:00.123Z"),
        ({"time_format": "epoch_s", "time_bytes": 10}, "1735689601", "2025-01-01T00:00:01Z"),
    ],
)
def test_a_layout_sets_the_time_format_and_zone(settings, stamp, time):
    layout = Layout.from_dict({"id_bytes": 1, **settings})
    rows = as_rows(f"a{stamp}DATAx".encode())
    batch, faults = decode(rows, layout, 1)
    assert (format_time(batch.times_ms[0]), faults[0]) == (time, 0)
    assert (encode(batch, layout) == rows).all()


def test_a_file_has_the_stated_header_and_reads_back_in_ranges(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BATCH_BYTES", 200)
    batch = make_batch(20)
    file = CcrFile(write_ccr(tmp_path / "a.ccr", batch))
    assert file.path.read_bytes()[:256] == b"CCR1 id=36 time=17 slots=4 recipe=test".ljust(255) + b"\n"
    assert contents(list(file.batches())) == contents([batch])
    assert contents(file.batches(2, 5, 17)) == contents([replace(batch, codes=batch.codes[:, :2])[5:17]])
    assert (np.concatenate(list(file.raw(1))) == encode(batch, file.layout)[1:]).all()


def test_a_file_written_in_a_banks_layout_needs_no_layout(tmp_path):
    batch, stream = make_batch(slots=40), io.BytesIO()
    CcrWriter(stream, replace(BANK, zone="Asia/Kolkata", recipe="rules 7")).write(batch)
    (tmp_path / "a.ccr").write_bytes(stream.getvalue())
    for layout in (None, BANK):
        file = CcrFile(tmp_path / "a.ccr", layout)
        assert (file.layout.recipe, contents(file.batches())) == ("rules 7", contents([batch]))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[:-1], "record 10 has 60 of its 61 bytes"),
        (lambda data: data[256:], "--layout"),
        (lambda data: data.replace(b"slots=4 ", b"slots=x "), "slots must be a whole number"),
        (lambda data: data.replace(b"slots=4 recipe=test        ", b"slots=999999999 recipe=test"), "65,535"),
        (
            lambda data: data.replace(b"20250101000002", b"20251301000002"),
            r"record 3 \(at byte 378\).*timestamp",
        ),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(tmp_path, damage, message):
    path = write_ccr(tmp_path / "a.ccr", make_batch())
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"a.ccr: .*{message}"):
        list(CcrFile(path).batches())


def test_random_damage_raises_nothing_but_input_errors(tmp_path):
    path = write_ccr(tmp_path / "a.ccr", make_batch(5))
    sound, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(400):
        data = bytearray(sound)
        at = int(rng.integers(40 if rng.random() < 0.5 else len(data)))
        data[at : at + rng.integers(3)] = rng.bytes(1)
        path.write_bytes(data)
        with suppress(InputError):
            propose_layout(path)
        try:
            assert sum(map(len, CcrFile(path).batches())) == CcrFile(path).records
        except InputError:
            refused += 1
    assert 0 < refused < 400


@pytest.mark.parametrize(
    "layout",
    [
        BANK,
        Layout(header_bytes=0, slots=40),
        Layout(header_bytes=3000, id_bytes=20, slots=40, terminator="\n"),
    ],
)
def test_a_layout_is_proposed_though_ids_and_slots_spell_the_marker(tmp_path, layout):
    batch = make_batch(30, 40, prefix="DATA")
    batch.codes[::3, 8:12] = list(b"DATA")
    path = write_bank_file(tmp_path / "bank.ccr", batch, layout)
    assert read_layout(write_text(tmp_path / "layout.toml", propose_layout(path).to_toml())) == layout
    assert contents(CcrFile(path, layout).batches()) == contents([batch])


def test_the_last_terminator_may_be_missing_but_no_other(tmp_path):
    path = write_bank_file(tmp_path / "bank.ccr", make_batch(3, 40), BANK)
    path.write_bytes(path.read_bytes()[:-2])
    assert contents(CcrFile(path, BANK).batches()) == contents([make_batch(3, 40)])
    with pytest.raises(InputError, match=r"record 1 .* does not end in"):
        list(CcrFile(path, replace(BANK, terminator="##")).batches())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("slot = 3", "no setting 'slot'"),
        ('zone = "Mars"', "time zone"),
        ("time_format = '%Y'", "pattern"),
        ("=", "TOML"),
    ],
)
def test_a_wrong_layout_file_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_layout(write_text(tmp_path / "layout.toml", text))


def test_an_id_that_is_too_long_is_never_cut():
    with pytest.raises(InputError, match="longer"):
        encode(make_batch(prefix="x" * 36), Layout())


def test_a_survey_counts_each_code_of_each_slot(tmp_path):
    batch = Batch.join([make_batch(50, 37), make_batch(5, 37)])
    found = survey(CcrFile(write_ccr(tmp_path / "a.ccr", batch)))
    assert (found.code_counts == [np.bincount(column, minlength=256) for column in batch.codes.T]).all()
    assert (found.out_of_order, found.span_ms) == (1, (batch.times_ms.min(), batch.times_ms.max()))


def slow_murmur2(key):
    multiplier, mixed = 0x5BD1E995, 0x9747B28C ^ len(key)
    whole = len(key) // 4 * 4
    for word in np.frombuffer(key[:whole], "<u4").tolist():
        word = word * multiplier % 2**32
        mixed = (mixed * multiplier ^ (word ^ word >> 24) * multiplier) % 2**32
    if key[whole:]:
        mixed = (mixed ^ int.from_bytes(key[whole:], "little")) * multiplier % 2**32
    mixed = (mixed ^ mixed >> 13) * multiplier % 2**32
    return mixed ^ mixed >> 15


@given(st.lists(st.from_regex(rb"[!-~]{1,36}", fullmatch=True), min_size=1), st.integers(1, 48))
def test_partitions_are_those_of_kafkas_java_producer(ids, partitions):
    assert [slow_murmur2(key) for key in (b"abc", b"foobar")] == [479470107, 2**32 - 790332482]
    assert partitions_of(np.array(ids), partitions).tolist() == [
        slow_murmur2(key) % 2**31 % partitions for key in ids
    ]


def test_times_and_durations_are_read_as_typed():
    assert {
        parse_time_ms(text) for text in ("1970-01-02", "1970-01-02 05:30+05:30", "1970-01-02t00:00z")
    } == {86_400_000}
    assert [parse_duration_ms(text) for text in ("0", "1h30m", "1.5 Days")] == [0, 5_400_000, 129_600_000]
    for wrong in ("5", "-1d", "5 months", ""):
        with pytest.raises(InputError, match="not a duration"):
            parse_duration_ms(wrong)
