import json
import math
import random
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from ccrwatch.ingest import codes
from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.events.fields import Number, Text, Time, recipe_fields
from ccrwatch.ingest.events.objects import MAX_DEPTH, MAX_EVENT_BYTES
from ccrwatch.ingest.events.parser import EventParser
from ccrwatch.ingest.events.timestamps import plain_times_ms
from ccrwatch.ingest.events.writing import event_values
from ccrwatch.ingest.recipe.encoder import Encoder
from ccrwatch.ingest.recipe.features import BOOLEAN, NOMINAL, NUMERIC, Levels, Scale
from ccrwatch.ingest.recipe.readers import TableReader
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.tables.columns import ColumnReader
from ccrwatch.ingest.tables.delimited import PLACE
from ccrwatch.ingest.tables.moments import SERIAL_ORIGIN_MS, DateStyle, parse_moment_ms
from ccrwatch.ingest.tables.table import Table

PARSER = EventParser({"amount": Number(), "card.number": Text(), "opened": Time()}, "id", "at")
START = b'{"id": "a", "at": "2025-01-01T00:00:00Z"'
GOOD = START + b', "amount": 1.5}'


def event(**fields):
    return json.dumps({"id": "a", "at": 1735689600} | fields).encode()


def nested(depth):
    return START + b', "x": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


BAD = {
    "empty": None,
    "not JSON": b"hello",
    "truncated": GOOD[:-1],
    "trailing": GOOD + b"\n" + GOOD,
    "not a JSON object": b"[1]",
    "UTF-8": b'{"id": "\xff"}',
    "1 MiB": event(x="x" * MAX_EVENT_BYTES),
    "limit of 200": nested(MAX_DEPTH + 1),
    "nested deeper": b"[" * 500_000,
    "no schema registry": b"\0\0\0\0\1abc",
    "lacks its id": event(id=" "),
    "its id": event(id={"a": 1}),
    "ASCII": event(id="é"),
    "longer than": event(id="x" * 99),
    "lacks its time": event(at=None),
    "its time": event(at="2025-02-30T00:00:00Z"),
    "not one such as": event(at=10**400),
}
AMOUNTS = [1, 2.5, "3.5", " 4 ", "$1,200.50", "n/a", None, math.nan, -math.inf, 10**400, "x", True, [1], {}]


@pytest.mark.parametrize("reason", BAD)
def test_a_bad_message_gets_its_reason_and_spoils_no_neighbour(reason):
    events = PARSER.parse([GOOD, BAD[reason], GOOD])
    assert list(events.reasons) == [1]
    assert reason in events.reasons[1]
    assert events.frame.select(PLACE, "amount").rows() == [(0, 1.5), (2, 1.5)]


def test_line_breaks_a_byte_order_mark_and_nesting_up_to_the_limit_are_read():
    values = [GOOD.replace(b",", b",\r\n"), b"\xef\xbb\xbf" + GOOD, nested(MAX_DEPTH), event(x='"[' * 999)]
    assert PARSER.parse(values).reasons == {}


def test_missing_cells_and_wrong_types_are_told_apart():
    events = PARSER.parse([*(event(amount=each) for each in AMOUNTS), event()])
    expected = [1, 2.5, 3.5, 4, 1200.5, None, None, None, -math.inf, math.inf, *[None] * 5]
    assert events.frame["amount"].to_list() == expected
    assert events.missing["amount"].tolist() == [5, 6, 7, 14]
    assert events.wrong["amount"].tolist() == [10, 11, 12, 13]


def test_a_nested_field_may_be_flat_and_long_integers_keep_their_digits():
    values = [event(card={"number": 10**25 + 1}), event(**{"card.number": "007"}), event(card="NaN")]
    events = PARSER.parse([*values, event(card={"number": [1]}, id=2**64 + 1)])
    assert events.frame["card.number"].to_list() == [str(10**25 + 1), "007", None, None]
    assert events.frame["id"][3] == str(2**64 + 1)
    assert (events.missing["card.number"].tolist(), events.wrong["card.number"].tolist()) == ([2], [3])


def test_a_messages_result_never_depends_on_its_batch():
    odd = [*AMOUNTS, "01/02/2025", "13/02/2025", "2025-01-01", 1735689600.5, 2**53 + 1, "1e3", ""]
    values = [*BAD.values(), *(event(amount=each, opened=each, card={"number": each}) for each in odd)]

    def results(batch):
        events = PARSER.parse(batch)
        assert events.frame.schema == PARSER.parse([]).frame.schema
        rows = {
            row[-1]: (
                row[:-1],
                [index in each for each in (*events.wrong.values(), *events.missing.values())],
            )
            for index, row in enumerate(events.frame.rows())
        }
        return [(rows | events.reasons)[place] for place in range(len(batch))]

    alone = {value: results([value])[0] for value in values}
    rng = random.Random(0)
    for _ in range(60):
        batch = rng.sample(values, rng.randint(2, 12))
        assert results(batch) == [alone[value] for value in batch]


@pytest.mark.parametrize("unit_ms", [None, 1000])
def test_the_shortcut_for_times_agrees_with_a_tables_cell(unit_ms):
    rng = random.Random(0)
    usual = ["2024-02-29T23:59:59.9999Z", "1969-12-31 10:00:00.5", "2025-10-31T00:30:00-05:30", "1735689600"]
    texts = list(usual)
    for text in usual * 2000:
        place = rng.randrange(len(text))
        texts.append(text[:place] + rng.choice([*"0123456789:-+.TZ é", "", "123"]) + text[place + 1 :])
    times_ms = plain_times_ms(texts, unit_ms or 0)
    assert not np.isnan(times_ms[: len(usual)]).any()
    for row in np.flatnonzero(~np.isnan(times_ms)):
        assert times_ms[row] == parse_moment_ms(texts[row], DateStyle(unit_ms=unit_ms)), texts[row]


RECIPE = Recipe(
    (
        Scale("amount", NUMERIC, {}, {1: 0.0, 2: 1.3, 3: 1000.0}, 5000.0, words={211: "NO_HIT"}),
        Levels("mcc", NOMINAL, {1: ["5411"], 2: ["007"]}),
        Levels("online", BOOLEAN, {1: ["false"], 2: ["true"]}),
    ),
    id_column="id",
    time_column="at",
)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_table_sent_as_events_gets_the_tables_codes(tmp_path, suffix):
    path = tmp_path / f"table.{suffix}"
    if suffix == "csv":
        path.write_text(
            "id;At;amount;mcc;online\n1;13/01/2025 10:00;1.234,50;5411;yes\n2;01/02/2025 10:00;1,25;007;0\n"
            "3;01/02/2025 10:00;oops;7;\n4;01/02/2025 10:00;inf;;maybe\n5;01/02/2025 10:00;;5411;no\n"
            "6;01/02/2025 10:00;no_hit;5411;no\n"
        )
    else:
        columns = {
            "id": [1, 2],
            "at": [1736762400, 1738404000],
            "mcc": [5411.0, None],
            "online": [True, None],
        }
        pl.DataFrame(columns | {"amount": pl.Series([1.3, None], dtype=pl.Float32)}).write_parquet(path)
    reader = ColumnReader(Table(path))
    frame, fields = next(reader.table.frames()), recipe_fields(RECIPE)
    events = EventParser(fields, "id", "at").parse(event_values(reader, frame, fields))
    row_codes = Encoder(RECIPE).read(events.frame, events).codes
    assert row_codes.tolist() == Encoder(RECIPE, TableReader(reader, RECIPE)).read(frame).codes.tolist()
    assert (codes.TECHNICAL_ERROR in row_codes[:, 0]) == (suffix == "csv")
    assert (211 in row_codes[:, 0]) == (suffix == "csv")
    assert events.wrong["amount"].tolist() == ([2] if suffix == "csv" else [])
    assert events.frame["at"].dt.epoch("s").to_list()[:2] == [1736762400, 1738404000]


def test_dates_are_read_as_the_recipes_table_spelled_them():
    def day(value, **spelling):
        parser = EventParser(recipe_fields(replace(RECIPE, **spelling)), "id", "at")
        return str(parser.parse([event(at=value)]).frame["at"][0].date())

    assert day("01/02/2025", date_order="month-first") == "2025-01-02"
    assert day("01.02.2025", date_order="month-first") == "2025-02-01"
    assert day(45658, time_unit_ms=DAY_MS, time_origin_ms=SERIAL_ORIGIN_MS) == "2025-01-01"
    assert PARSER.parse([event(at="01/02/2025"), event(at="13/02/2025")]).frame[PLACE].to_list() == [1]
