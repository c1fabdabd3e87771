import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from ccrwatch.ingest.batch import DAY_MS, Batch
from ccrwatch.ingest.context import Headers, shown_context
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.events.fields import recipe_fields
from ccrwatch.ingest.events.parser import EventParser
from ccrwatch.ingest.events.writing import event_values
from ccrwatch.ingest.history import History
from ccrwatch.ingest.labels import Label, Labels
from ccrwatch.ingest.privacy import mask_cards
from ccrwatch.ingest.recipe.choices import Choices
from ccrwatch.ingest.recipe.contexts import context_headers
from ccrwatch.ingest.recipe.details import DetailColumns
from ccrwatch.ingest.recipe.encoder import Encoder
from ccrwatch.ingest.recipe.encoding import EncodedTable, Settings
from ccrwatch.ingest.recipe.learning import learn_recipe
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.tables.columns import ColumnReader
from ccrwatch.ingest.tables.table import Table
from ccrwatch.ingest.texts import Texts
from ccrwatch.ingest.verdict import Finding

ROWS, START_MS, STEP_MS = 900, 1_735_689_600_000, 1_800_000
PLAIN = Choices(id_column="id", time_column="time")
ROLES = replace(
    PLAIN, entities=["card", "shop"], amount="amount", carry=["note", "hour", "opened"], ignored=["note"]
)


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    times_ms = START_MS + STEP_MS * np.arange(ROWS)
    return pl.DataFrame(
        {
            "id": [f"tx{row}" for row in range(ROWS)],
            "time": times_ms.astype("M8[ms]"),
            "card": 4_000_000_000_000_000 + random.integers(40, size=ROWS),
            "shop": pl.Series(
                np.where(random.random(ROWS) < 0.2, np.nan, random.integers(30, size=ROWS)), nan_to_null=True
            ),
            "amount": random.lognormal(3, 1, ROWS).round(2).astype(np.float32),
            "hour": random.integers(1, 9, ROWS) / 10,
            "channel": random.choice(["web", "chip", ""], ROWS),
            "opened": (times_ms // DAY_MS - random.integers(900, size=ROWS)).astype("M8[D]"),
            "note": random.choice(['a "b"\n', "ü"], ROWS),
        }
    )


@pytest.fixture(scope="module")
def path(frame, tmp_path_factory):
    path = tmp_path_factory.mktemp("entities") / "events.parquet"
    frame.write_parquet(path)
    return path


@pytest.fixture(scope="module")
def recipe(path):
    return learn_recipe(path, ROLES).recipe


def records(path, recipe, *labels):
    by_id = {}
    for label in labels:
        by_id.setdefault(label.id, []).append(label)
    settings = Settings(labels=Labels(by_id), with_details=True)
    return Batch.join(list(EncodedTable(path, recipe, settings).batches()))


def parsed(path, recipe):
    reader, fields = ColumnReader(Table(path)), recipe_fields(recipe)
    return EventParser(fields, "id", "time").parse(event_values(reader, next(reader.table.frames()), fields))


def live(path, recipe):
    events, encoder, history = parsed(path, recipe), Encoder(recipe), History(recipe.history)
    cuts = [events.frame[start : start + 250] for start in range(0, ROWS, 250)]
    return Batch.join([encoder.encode(cut, history, contexts=True).batch for cut in cuts])


def assert_same_details(ours, theirs):
    for name in ("amounts", "hashes", "values"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))


def test_entities_are_no_features_and_the_recipe_survives_its_file(recipe):
    assert recipe.feature_names[:6] == ["amount", "hour", "channel", "opened", "derived_hour", "weekday"]
    assert Recipe.from_json(recipe.to_json()) == recipe
    assert replace(recipe, zone="Asia/Tokyo").name != recipe.name == replace(recipe, salt="other").name
    with pytest.raises(InputError, match="send raw events"):
        recipe.encode_row({})


def test_an_amount_and_carried_columns_change_no_code(path, frame):
    plain = learn_recipe(path, PLAIN)
    recipe = learn_recipe(path, replace(PLAIN, amount="amount", carry=["card"])).recipe
    assert recipe.name == plain.recipe.name
    assert recipe.history is None
    assert records(path, recipe).details.amounts.tolist() == frame["amount"].cast(str).cast(float).to_list()
    assert "--entity card --entity shop." in plain.notes[0]


def test_json_events_get_the_bits_of_the_tables_rows(path, recipe):
    table, events = records(path, recipe), live(path, recipe)
    assert table.ids.tolist() == events.ids.tolist()
    assert table.times_ms.tolist() == events.times_ms.tolist()
    assert table.codes.tolist() == events.codes.tolist()
    assert_same_details(table.details, events.details)
    alone, within = Encoder(recipe).events(parsed(path, recipe).frame), DetailColumns(recipe).events(table)
    for name in ("ids", "times_ms", "hashes", "amounts"):
        np.testing.assert_array_equal(getattr(alone, name), getattr(within, name))


def test_a_shuffled_csv_file_gives_the_same_records(path, frame, recipe, tmp_path):
    frame.sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "t.csv", null_value="NA")
    case = Label("tx7")
    assert (
        records(tmp_path / "t.csv", recipe, case).codes.tolist() == records(path, recipe, case).codes.tolist()
    )


def test_a_case_counts_from_its_label_until_it_is_withdrawn(path, frame, recipe):
    case = Label("tx7", labelled_at_ms=START_MS + 300 * STEP_MS)
    withdrawal = Label("tx7", Finding.WITHDRAWN, labelled_at_ms=START_MS + 600 * STEP_MS)
    batch, slot = records(path, recipe, case, withdrawal), recipe.feature_names.index("card_cases_30d")
    expected = [row for row in range(301, 601) if frame["card"][row] == frame["card"][7]]
    assert np.flatnonzero(batch.details.values[:, slot]).tolist() == expected
    assert len(set(batch.codes[expected, slot])) > 1  # though the recipe was learned without labels


def test_rules_see_real_values_and_hashed_text(path, frame, recipe):
    columns, details = DetailColumns(recipe), records(path, recipe).details
    assert [columns.kinds[name] for name in ("card", "note", "channel", "hour", "card_count_1h")] == [
        *["text"] * 3,
        *["number"] * 2,
    ]
    assert columns.numbers(details, ["hour", "score"])["hour"].tolist() == frame["hour"].to_list()
    assert (columns.texts(details)["shop"] == columns.hash_texts(["7"])).sum() == (frame["shop"] == 7).sum()


def test_a_context_shows_the_entities_the_amount_and_carried_columns(path, frame, recipe):
    row = frame.row(0, named=True)
    assert json.loads(live(path, recipe).details.contexts[0]) == {
        "card": f"****{row['card'] % 10_000:04d}",
        "shop": None if row["shop"] is None else f"{row['shop']:.0f}",
        "amount": round(row["amount"], 2),
        "note": row["note"],
        "hour": row["hour"],
        "opened": row["opened"].isoformat(),
    }


def test_no_context_shows_a_card_number():
    cells = [
        "4111111111111111",
        "2221000000000009",
        "by 4111 1111 1111 1111",
        "1735689600000000",
        "\\",
        "x" * 300,
    ]
    numbers = np.array([4111111111111111.0, 1e300, np.inf, np.nan, -0.5, 10.0])
    found = list(map(json.loads, context_headers({'"': Texts.of(cells), "n": numbers}, 6)))
    assert [each['"'] for each in found] == [*map(mask_cards, cells[:-1]), "x" * 200 + "…"]
    assert [each["n"] for each in found] == ["****1111", 1e300, None, None, -0.5, 10]
    assert shown_context(b'{"a": [{"b": "4111111111111111"}], "c": true}') == {
        "a": [{"b": "****1111"}],
        "c": True,
    }


def test_headers_give_the_details_back_whatever_stands_among_them(path, recipe):
    headers, details = Headers(recipe), live(path, recipe).details
    written = headers.write(details)
    assert_same_details(headers.read(details.contexts, written), details)
    own = b'{"Card": 4000000000000007, "amount": "12.50", "shop": {}}'
    mixed = headers.read([None, b"[", own, b"7"], [written[0], b"", b"\1\7junk" * 3, None])
    assert_same_details(mixed[:1], details[:1])
    np.testing.assert_array_equal(mixed.amounts[1:], [np.nan, 12.5, np.nan])
    card = DetailColumns(recipe).hash_texts(["4000000000000007"])[0]
    assert mixed.hashes[1:, :2].tolist() == [[0, 0], [card, 0], [0, 0]]


def test_a_later_recipe_reads_the_entities_that_it_shares_from_earlier_headers(path, recipe):
    later = learn_recipe(path, replace(PLAIN, entities=["channel", "card"], amount="amount")).recipe
    batch = live(path, recipe)
    arguments = (
        batch.ids.astype(str),
        batch.times_ms,
        batch.details.contexts,
        Headers(recipe).write(batch.details),
    )
    assert not Headers(later).events(*arguments).hashes.any()
    later = later.salted_as(recipe)
    events, own = Headers(later).events(*arguments), DetailColumns(later).events(records(path, later))
    assert not events.hashes[0].any()
    assert events.hashes[1].tolist() == own.hashes[1].tolist()
    assert (events.ids.tolist(), events.amounts.tolist()) == (own.ids.tolist(), own.amounts.tolist())


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"time_column": None}, "--entity needs --time"),
        ({"amount": "channel"}, "channel cannot be the amount"),
        ({"amount": "card"}, "two roles"),
        ({"zone": "Mars"}, "not a time zone"),
    ],
)
def test_roles_that_cannot_work_are_refused(path, changes, cause):
    with pytest.raises(InputError, match=cause):
        learn_recipe(path, replace(ROLES, **changes))


def test_a_cards_stand_in_is_the_same_entity_under_any_salt(recipe):
    columns, card = DetailColumns(recipe), "4111111111111111"
    (stand_in,) = columns.without_cards([card])
    assert mask_cards(stand_in) == stand_in
    assert stand_in.startswith("****1111-")
    other = DetailColumns(replace(recipe, salt="other"))
    assert other.hash_column("card", Texts.of([stand_in])).tolist() == columns.hash_texts([card]).tolist()
