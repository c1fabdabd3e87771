import json
from dataclasses import replace
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.bounds import Range
from ccrwatch.ingest.ccr.records import encode
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.recipe import binning, coding, sampling
from ccrwatch.ingest.recipe.choices import Choices
from ccrwatch.ingest.recipe.encoding import EncodedTable, Settings
from ccrwatch.ingest.recipe.learning import learn_recipe
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.tables import delimited
from tests.ingest.samples import contents, write_text

ROLES = Choices(id_column="id", time_column="time", label_column="fraud", ordinal={"size": ["S", "M", "L"]})


def make_table(rows=600):
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "id": [f"{row:04d}" for row in range(rows)],
            "time": [datetime(2025, 1, 1) + timedelta(hours=row) for row in range(rows)],
            "amount": [
                None if row % 50 == 7 else value
                for row, value in enumerate(rng.lognormal(6, 1, rows).round(2))
            ],
            "country": rng.choice(["NA", "DE", "FR"], rows),
            "branch": rng.choice(["007", "012", "7"], rows),
            "size": rng.choice(["S", "M", "L"], rows),
            "online": rng.random(rows) < 0.3,
            "opened": [date(2020, 1, 1) + timedelta(days=int(day)) for day in rng.integers(900, size=rows)],
            "fraud": (np.arange(rows) % 20 == 0).astype(int),
        }
    )


def save(table, path, **options):
    table.write_csv(path, **options)
    return path


def records(path, recipe):
    return Batch.join(list(EncodedTable(path, recipe, Settings()).batches()))


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    path = save(make_table(), tmp_path_factory.mktemp("tables") / "clean.csv")
    recipe = learn_recipe(path, ROLES).recipe
    return path, recipe, records(path, recipe)


def test_bins_narrow_towards_both_ends_and_common_values_stand_apart():
    values = np.concatenate(
        [np.random.default_rng(0).normal(size=4000), [0.5] * 600, [9] * 300, [np.nan] * 100]
    )
    scale = binning.learn_scale("x", "numeric", values)
    counts = np.bincount([scale.code(value) for value in values], minlength=256)
    assert counts[[0, 201, 202]].tolist() == [100, 600, 300]
    assert counts[1:4].tolist() == counts[200:197:-1].tolist() == [1, 2, 2]
    assert set(counts[60:140]) <= {23, 24, 25}
    assert [scale.code(value) for value in (-50, 8, 50, np.inf, -np.inf)] == [254, 255, 255, 253, 253]


def test_a_reason_shows_the_range_that_holds_the_value():
    values = np.repeat(np.arange(1000.0, 401_000, 1000), 3)
    scale = binning.learn_scale("amount", "numeric", values)
    assert [scale.describe(scale.code(value)) for value in (200_500, 1e9, np.nan)] == [
        "199,000–200,999",
        "above 400,000",
        "empty",
    ]
    assert scale.values()[scale.code(200_500)] == 199_999.5


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_kernel_matches_the_rule_at_every_threshold(dtype):
    values = np.concatenate([np.random.default_rng(0).normal(size=900), np.repeat(np.arange(12) / 4, 200)])
    scale = binning.learn_scale("x", "numeric", values)
    thresholds = np.array(scale.steps[0][2:], dtype)
    beside = [np.nextafter(thresholds, dtype(side)) for side in (-np.inf, np.inf)]
    probes = np.concatenate([values, thresholds, *beside, [np.nan, -np.inf, np.finfo(dtype).min]]).astype(
        dtype
    )
    found = np.empty(len(probes), np.uint8)
    coding.ScaleCoder({0: scale}, dtype).code(probes[:, None], found[:, None])
    assert found.tolist() == [scale.code(value) for value in probes.tolist()]


def test_thousands_of_levels_share_bins_but_never_with_an_unseen_one():
    levels = binning.learn_nominal("shop", [(f"s{rank}", 1 + 3000 // (rank + 1)) for rank in range(5000)])
    found = [levels.code(f"s{rank}") for rank in range(5000)]
    assert set(found) == set(range(1, 202)) | {202}
    assert len(set(found[:150])) == 150
    assert (levels.code("S0"), levels.code("new"), levels.code("")) == (201, 255, 0)


def test_columns_are_handled_as_what_they_are(clean):
    _, recipe, batch = clean
    assert dict(zip(recipe.feature_names, recipe.kinds, strict=True)) == {
        "amount": "numeric",
        "country": "nominal",
        "branch": "nominal",
        "size": "ordinal",
        "online": "boolean",
        "opened": "relative date",
    }
    table = make_table()
    assert batch.ids[7] == b"0007"
    for slot in (1, 2, 3):
        assert [recipe.describe(slot, code) for code in batch.codes[:, slot]] == table[:, slot + 2].to_list()
    assert recipe.values(3)[batch.codes[:, 3]].tolist() == ["SML".index(size) for size in table["size"]]


def test_one_row_is_encoded_as_the_table_is(clean):
    path, recipe, batch = clean
    recipe = Recipe.from_json(recipe.to_json())
    expected = [row.tobytes() for row in encode(batch, recipe.layout)]
    for table in (make_table(), pl.read_csv(path, infer_schema=False)):
        assert [recipe.encode_row(row) for row in table.iter_rows(named=True)] == expected


@pytest.mark.parametrize(
    "write",
    [
        lambda table, path: table.write_parquet(path),
        lambda table, path: table.sort("fraud", "amount").write_csv(path),
        lambda table, path: table.rename(str.upper).write_csv(path, quote_style="always"),
        lambda table, path: table.write_csv(
            path, separator=";", decimal_comma=True, date_format="%d/%m/%Y", datetime_format="%d.%m.%Y %H:%M"
        ),
        lambda table, path: table.with_columns(pl.col("fraud").reverse()).write_csv(path),
    ],
)
def test_format_order_and_labels_change_neither_the_recipe_nor_the_records(
    clean, tmp_path, monkeypatch, write
):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 10_000)
    _, recipe, batch = clean
    write(make_table(), tmp_path / "other")
    assert learn_recipe(tmp_path / "other", ROLES).recipe.name == recipe.name
    assert contents([records(tmp_path / "other", recipe)]) == contents([batch])


@pytest.mark.parametrize("time_column", ["time", None])
def test_a_recipe_to_60_percent_sees_exactly_the_first_60_percent_of_the_records(tmp_path, time_column):
    path = save(make_table().sort("amount"), tmp_path / "t.csv")
    learned = learn_recipe(path, replace(ROLES, time_column=time_column, bounds=Range.of(None, "60%")))
    assert set(learned.sample.frame["id"]) == set(records(path, learned.recipe).ids[:360].astype(str))


def test_a_sample_spans_a_sorted_table(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", 2000)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 10_000)
    path = save(pl.DataFrame({"x": np.arange(20_000) / 7}), tmp_path / "t.csv")
    codes = records(path, learn_recipe(path, Choices()).recipe).codes
    assert (codes <= 100).mean() == pytest.approx(0.5, abs=0.04)


def test_ids_the_label_and_a_second_clock_are_left_out_with_a_note(tmp_path):
    table = make_table().with_columns(unix=pl.col("time").dt.epoch("s"), PolicyNumber=pl.int_range(600))
    learned = learn_recipe(save(table, tmp_path / "t.csv"), Choices(time_column="time"))
    left_out = ["id", "fraud", "unix", "PolicyNumber"]
    assert [note.split(":")[0] for note in learned.notes] == [f"Left out {name}" for name in left_out]
    assert not set(left_out) & set(learned.recipe.feature_names)


def test_two_tables_without_ids_or_times_share_neither(tmp_path):
    table = make_table().select("amount", "country")
    train, test = save(table[:300], tmp_path / "train.csv"), save(table[300:], tmp_path / "test.csv")
    recipe = learn_recipe(train, Choices()).recipe
    first, second = records(train, recipe), records(test, recipe)
    numbers = first.ids.astype(int).tolist()
    assert numbers != sorted(numbers) == list(range(1, 301))
    assert not set(first.ids) & set(second.ids)
    assert first.times_ms.max() < second.times_ms.min()


def test_dirty_cells_get_error_codes_and_a_note_and_a_wrong_column_is_refused(tmp_path):
    recipe = learn_recipe(write_text(tmp_path / "a.csv", "x,c\n1 kg,a\n2 kg,a\n3 kg,b\n"), Choices()).recipe
    assert recipe.describe(0, 201) == "1 kg"
    dirty = EncodedTable(write_text(tmp_path / "b.csv", "x,c\n1 kg,a\n2,z\n#REF!,b\n"), recipe, Settings())
    assert sorted(next(dirty.batches()).codes.tolist()) == [[201, 201], [202, 255], [252, 202]]
    assert any("'#REF!' on line 4" in note for note in dirty.notes)
    with pytest.raises(InputError, match="x: 2 of 2 cells cannot be read"):
        records(write_text(tmp_path / "c.csv", "x,c\na,1\nb,2\n"), recipe)


@pytest.mark.parametrize(
    ("text", "choices", "message"),
    [
        ("id,x\na,1\nb,2\na,3\n", Choices(id_column="id"), "line 4: the id 'a' is also on line 2"),
        ("t,x\n2025-01-01,1\n,2\n", Choices(time_column="t"), "line 3: t '' is not a time"),
        ("t,x\n12,1\n", Choices(time_column="t"), "--time-unit"),
        ("y,x\nbad,1\n", Choices(label_column="y"), "--positive"),
        ("y,x\nbad,1\n", Choices(label_column="y", positive="fraud"), "no row has y = fraud"),
        ("x;z\n1.234;1\n5;2\n", Choices(), "line 2: x '1.234' .* --decimal"),
        ("x,z\nkg,EUR\n1,2\n3,4\n", Choices(), "line 2: .* units"),
        ("x\nS\nXL\n", Choices(ordinal={"x": ["S", "M"]}), "also holds 'XL'"),
        ("amount\n1\n", Choices(ignored=["amuont"]), "did you mean 'amount'"),
        ("x\n", Choices(), "no rows"),
    ],
)
def test_a_table_that_cannot_be_used_names_the_cause(tmp_path, text, choices, message):
    path = write_text(tmp_path / "t.csv", text)
    with pytest.raises(InputError, match=message):
        records(path, learn_recipe(path, choices).recipe)


def test_an_edited_recipe_gets_a_new_name_and_a_broken_one_is_refused(clean):
    recipe = clean[1]
    settings = json.loads(recipe.to_json())
    settings["features"][0]["maximum"] *= 2
    assert Recipe.from_json(json.dumps(settings)).name != recipe.name
    settings["features"][0]["bins"]["2"] = -1
    for text in (json.dumps(settings), "{}", "[" * 100_000, recipe.to_json()[:-9]):
        with pytest.raises(InputError, match="not a recipe"):
            Recipe.from_json(text)


def test_a_column_named_like_a_pattern_is_only_a_column(tmp_path):
    path = write_text(tmp_path / "t.csv", "^a.*$,*\n1.5,x\n2.5,y\n")
    assert sorted(records(path, learn_recipe(path, Choices()).recipe).codes.tolist()) == [
        [201, 201],
        [202, 202],
    ]
