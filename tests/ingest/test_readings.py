"""What a recipe makes of columns that are easy to misread."""

from datetime import datetime, time, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.recipe.binning import learn_scale
from ccrwatch.ingest.recipe.choices import Choices
from ccrwatch.ingest.recipe.encoding import EncodedTable, Settings
from ccrwatch.ingest.recipe.learning import learn_recipe
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.tables import delimited
from ccrwatch.ingest.times import parse_time_ms

ROWS = range(120)
TIMES = [datetime(2025, 1, 3, 9, 30) + timedelta(hours=7 * row + row * row % 5) for row in ROWS]
AMOUNTS = [(row * 37 % 120 - 40) * 62.5 for row in ROWS]


class Run:
    """Learns and encodes a table, and checks that each row alone gets the codes that the table got."""

    def __init__(self, path, columns, **choices):
        rows = len(next(iter(columns.values())))
        table = pl.DataFrame({"id": [f"{row:05}" for row in range(rows)], **columns})
        table.write_parquet(path) if path.suffix == ".parquet" else table.write_csv(path)
        self.learned = learn_recipe(path, Choices(id_column="id", **choices))
        self.recipe = Recipe.from_json(self.learned.recipe.to_json())
        self.kinds = dict(zip(self.recipe.feature_names, self.recipe.kinds, strict=True))
        self.encoded = EncodedTable(path, self.recipe, Settings("label_column" in choices))
        (batch,) = self.encoded.batches()
        batch = batch[np.argsort(batch.ids)]
        self.codes, self.times_ms = batch.codes.T.tolist(), batch.times_ms.tolist()
        for row, time_ms, codes in zip(table.iter_rows(named=True), self.times_ms, batch.codes, strict=True):
            assert self.recipe.row_codes(row, time_ms).tolist() == codes.tolist()


@pytest.fixture
def run(tmp_path):
    return lambda columns, name="t.csv", **choices: Run(tmp_path / name, columns, **choices)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("cases", [4, 30, 170])
def test_the_codes_of_either_tail_rank_nearly_as_the_values_do(sign, cases):
    values = np.sort(np.random.default_rng(0).lognormal(4, 1, 50_000))
    scale = learn_scale("amount", "numeric", sign * values)
    codes = sign * np.array([scale.code(value) for value in sign * values])
    assert average_precision_score(np.arange(50_000) >= 50_000 - cases, codes) > (0.95 if cases > 4 else 0.79)


def test_a_few_low_values_are_not_swallowed_by_a_common_neighbour():
    scale = learn_scale("x", "numeric", np.concatenate([[-900.0], np.zeros(400), np.arange(1.0, 9600)]))
    assert scale.code(-900) < scale.code(0) < scale.code(1)


def in_euro(value):
    return f"{value:,.2f} €".translate(str.maketrans(",.", ".,")).replace(",00 ", " ")


@pytest.mark.parametrize(
    "spell",
    [
        in_euro,
        lambda value: f"{abs(value):.2f} {'DR' if value < 0 else 'CR'}",
        lambda value: f"{-value:.2f} DR" if value < 0 else f"{value:.2f}",
        lambda value: f" $({-value:,.2f})" if value < 0 else f" ${value:,.2f} ",
        lambda value: f"CHF {value:,.2f}".replace(",", "'"),
    ],
)
def test_amounts_get_the_plain_numbers_codes_beside_a_column_with_points(run, spell):
    rates = [row / 8 for row in ROWS]
    assert (
        run({"x": list(map(spell, AMOUNTS)), "rate": rates}).codes == run({"x": AMOUNTS, "rate": rates}).codes
    )


def test_the_decimal_mark_may_show_far_down_and_holds_for_a_later_table(run, monkeypatch, tmp_path):
    monkeypatch.setattr(delimited, "_HEAD_CHARACTERS", 100)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 300)
    recipe = run({"x": ["3.000 €"] * 60 + ["12,50 €"] * 40}).recipe
    assert recipe.features[0].top_values == {201: 3000, 202: 12.5}
    (tmp_path / "later.csv").write_text("id,x\na,3.000 €\n")
    assert next(EncodedTable(tmp_path / "later.csv", recipe, Settings()).batches()).codes.tolist() == [[201]]


def test_special_words_among_numbers_each_get_a_code(run):
    words = ["NO_HIT", "THIN", "FROZEN", ">850"]
    done = run({"score": [words[row // 5 % 4] if row % 5 == 0 else str(300 + row * 4) for row in ROWS]})
    assert done.kinds == {"score": "numeric"}
    assert [done.recipe.describe(0, code) for code in done.codes[0][:20:5]] == words
    assert done.codes[0][1] < done.codes[0][2] < 201


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_long_integers_stay_apart(run, name):
    assert len(set(run({"x": [-(2**53) - row % 4 for row in ROWS]}, name).codes[0])) == 4


@pytest.mark.parametrize(
    ("cells", "choices", "message"),
    [
        (["$5.00", "€5.00", "$7.00"], {}, "x mixes currencies"),
        (["5.00 CR", "5.00", "7.00"], {}, "x marks only credits"),
        (["5K", "6K", "7K", "5"], {}, "a sign or a multiple"),
        (["2025010309", "2025010410"], {"time_column": "x"}, "a date's digits or Unix time"),
        (["250103093000", "250104093000"], {"time_column": "x"}, "a date's digits or Unix time"),
        (["25/01/03", "25/01/04"], {"time_column": "x"}, "year first or last"),
        (["45660", "45661"], {"time_column": "x"}, "spreadsheet's serial"),
        (["2025-01-03 09:30 IST"], {"time_column": "x"}, "several countries"),
        (["1", "-1"], {"label_column": "x"}, "--positive"),
        (["a", "b"], {"label_column": "x", "positive": ["a", "c"]}, "no row has x = c"),
    ],
)
def test_what_is_ambiguous_is_refused(run, cells, choices, message):
    with pytest.raises(InputError, match=message):
        run({"x": cells, "other": ["a"] * len(cells)}, **choices)


@pytest.mark.parametrize(
    ("spell", "choices"),
    [
        ("{:%Y%m%d%H%M}".format, {}),
        ("{:%m.%d.%Y %H:%M}".format, {}),
        ("{:%d/%m/%y %H:%M}".format, {}),
        ("{:%y-%m-%d %H:%M}".format, {"date_order": "year-first"}),
        (lambda at: f"{(at - datetime(1899, 12, 30)) / timedelta(1):.6f}", {"time_unit_ms": DAY_MS}),
    ],
)
def test_a_time_column_gives_the_right_times(run, spell, choices):
    done = run({"at": list(map(spell, TIMES)), "x": AMOUNTS}, time_column="at", **choices)
    assert done.times_ms == [parse_time_ms(at.isoformat()) for at in TIMES]
    assert b"202501030930" in done.recipe.encode_row({"id": "a", "at": spell(TIMES[0]), "x": 1})


@pytest.mark.parametrize(
    "spell",
    [
        lambda day: int(f"{day:%Y%m%d}"),
        lambda day: (day - datetime(1899, 12, 30)).days,
        lambda day: f"{day:%d%b%Y}".upper(),
        lambda day: f"{day:%m.%d.%y}",
    ],
)
def test_a_date_feature_gets_the_codes_of_the_plain_dates(run, spell):
    days = [datetime(1945, 1, 13) + timedelta(days=row * 37 % 120 * 170) for row in ROWS]
    spelled = run({"at": TIMES, "birth_date": list(map(spell, days))}, time_column="at")
    assert spelled.codes == run({"at": TIMES, "birth_date": days}, time_column="at").codes


def test_versions_that_are_one_number_stay_apart(run):
    assert len(set(run({"app_version": [f"1.{row % 12}" for row in ROWS]}).codes[0])) == 12


def test_codes_are_not_taken_for_dates(run):
    columns = {
        "sort_code": [f"20-11-{40 + row % 9}" for row in ROWS],
        "app": [f"1.{row % 3 + 1}.1{row % 4}" for row in ROWS],
        "product_code": [20250101 + row % 9 for row in ROWS],
    }
    assert list(run({"at": TIMES, **columns}, time_column="at").kinds.values()) == [
        "nominal",
        "nominal",
        "numeric",
    ]


@pytest.mark.parametrize("spell", [lambda clock: clock, "{:%H:%M:%S}".format, "{:%I:%M %p}".format])
def test_a_clock_is_binned_in_order(run, spell):
    done = run({"Time": [spell(time(row // 5, row % 5 * 12)) for row in ROWS]}, "t.parquet")
    assert done.codes[0] == sorted(set(done.codes[0]))
    assert done.recipe.describe(0, done.codes[0][-1]).endswith("–23:48:00")


def test_copies_of_the_label_the_time_and_the_index_are_left_out(run):
    elapsed = [at - TIMES[0] for at in TIMES]
    leaks = {
        "is_ok": ["no" if row % 10 == 0 else "yes" for row in ROWS],
        "loss": [row + 0.5 if row % 10 == 0 else 0.0 for row in ROWS],
        "seconds": [span.total_seconds() for span in elapsed],
        "day": [span.days for span in elapsed],
        "again": TIMES,
        "__index_level_0__": [row % 70 for row in ROWS],
        "Unnamed: 0": [row % 70 for row in ROWS],
    }
    kept = {"amount": AMOUNTS, "digit": [row % 10 for row in ROWS], "hour": [at.hour for at in TIMES]}
    labels = ["1.00" if row % 10 == 0 else "0.00" for row in ROWS]
    done = run({"at": TIMES, "y": labels, **leaks, **kept}, time_column="at", label_column="y")
    assert list(done.kinds) == list(kept)
    assert len(done.encoded.labels()) == 12


def test_every_positive_label_marks_cases(run):
    status = [("Charged Off", "Default", "Paid")[row % 3] for row in ROWS]
    done = run({"x": AMOUNTS, "status": status}, label_column="status", positive=["Charged Off", "default"])
    assert len(done.encoded.labels()) == 80


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_a_recipe_and_its_readings_name_no_person_but_tell_them_apart(run, name):
    people = [row % 300 for row in range(900)]
    done = run(
        {
            "email": [f"person{who % 9}@example.com" for who in people],
            "card": [4_000_000_000_000_000 + who % 9 for who in people],
            "amex": [378_282_246_310_000 + who % 9 for who in people],
            "spaced": [f"4000 0000 0000 000{who % 9}" for who in people],
            "name": [f"Customer {who}" for who in people],
            "amount": [4e15 + 2 if row == 5 else row / 8 for row in range(900)],
        },
        name,
    )
    written = done.recipe.to_json() + str(done.learned.readings) + str(done.learned.notes)
    assert not [part for part in ("@", "4000000000", "4000 0", "3782822", "Customer") if part in written]
    assert [len(set(codes)) for codes in done.codes[:5]] == [9, 9, 9, 9, 200]
    assert done.recipe.features[0].code("PERSON0@example.com") == done.codes[0][0]
    assert done.recipe.features[0].code("other@example.com") == 255


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.lists(st.decimals(-9999, 9999, places=2), min_size=1, max_size=30), st.sampled_from(range(4)))
def test_a_value_gets_one_code_through_every_path(tmp_path_factory, values, learned_from):
    folder = tmp_path_factory.mktemp("paths")
    typed = pl.Series([str(value) for value in [*values, Decimal("9.99")]])
    stored = [typed, *map(typed.cast, (pl.Float32, pl.Float64, pl.Decimal(9, 2)))]
    stored.append(stored[1].cast(pl.Float64))
    done = Run(folder / "t.parquet", {"x": stored[learned_from]})
    for column in stored:
        other = Run(folder / ("o.csv" if column is typed else "o.parquet"), {"x": column})
        assert (other.recipe.name, other.codes) == (done.recipe.name, done.codes)
        for cells in (column.to_list(), column.to_numpy()):
            assert [done.recipe.row_codes({"x": cell}, 0)[0] for cell in cells] == done.codes[0]
