"""Raw payments through the commands and the Python interface."""

import json
import re
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import ccrwatch as package
from tests.commands import ccrwatch

ROWS, HOUR_S = 4000, 3600
ROLES = "--id id --time time --amount amount --entity card --entity terminal"


def run(line, **options):
    return ccrwatch(*line.split(), **options)


def scores(path="scores.csv"):
    return pl.read_csv(path)


@pytest.fixture(scope="module")
def raw():
    """Fraud is told only by history: a terminal that turned bad, or far more than the card's usual."""
    rng = np.random.default_rng(0)
    cards, terminals = rng.integers(40, size=ROWS), rng.integers(60, size=ROWS)
    is_large = rng.random(ROWS) < 0.02
    is_bad = np.abs(np.arange(ROWS) - rng.integers(-2 * ROWS, 3 * ROWS, 60)[terminals]) < 600
    columns = {
        "id": [f"tx{row}" for row in range(ROWS)],
        "time": pl.from_epoch(pl.Series(1_735_689_600 + HOUR_S // 2 * np.arange(ROWS))),
        "card": 4_000_000_000_000_000 + cards,
        "terminal": terminals,
        "amount": (rng.lognormal(3, 2, 40)[cards] * rng.uniform(0.8, 1.2, ROWS) * (1 + 8 * is_large)).round(
            2
        ),
        "fraud": is_large | is_bad,
    }
    return pl.DataFrame(columns)


@pytest.fixture(scope="module")
def labels(raw):
    return raw.filter("fraud").select("id", labelled_at=pl.col("time") + pl.duration(days=1))


@pytest.fixture(scope="module")
def files(raw, labels, tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("history")):
        raw.drop("fraud").write_csv("raw.csv")
        labels.write_csv("labels.csv")
        run(f"recipe raw.csv {ROLES} --labels labels.csv --to 60% -o recipe.json")
        run("fit raw.csv --recipe recipe.json --labels labels.csv --to 60% --alerts-per-day 5 -o model")
        run("backtest raw.csv --model model --labels labels.csv --scores scores.csv --json results.json")
        run("backtest raw.csv --model model --labels labels.csv --scores frozen.csv --frozen")
    return folder


def test_history_finds_fraud_that_no_column_shows_and_says_why():
    (model,) = json.loads(Path("results.json").read_text())["models"]
    assert model["if_frozen"]["auc"]["value"] > 0.8
    reasons = package.load("model").explain("raw.csv", "labels.csv")["value"]
    assert reasons.str.contains(r"^amount [\d,.]+, [\d.]+ times this card's usual$").any()
    assert reasons.str.contains(r"confirmed cases? .*this terminal").any()


def test_try_gives_what_the_three_commands_give():
    result = run(f"try raw.csv {ROLES} --labels labels.csv --alerts-per-day 5 --scores tried.csv -o tried")
    assert Path("tried").read_bytes() == Path("model").read_bytes()
    assert scores("tried.csv").equals(scores())
    assert re.search(r"fitted on .*\n.*2,400.*records +1,600 from.*\nAP ", result.stdout, re.DOTALL)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (ROLES, "name the cases"),
        ("--labels labels.csv", "needs --id"),
        (f"{ROLES} --labels labels.csv --to 100%", "no row is left"),
    ],
)
def test_try_says_what_it_lacks(options, cause):
    assert cause in run(f"try raw.csv {options}", fails=True).stderr


def test_no_score_depends_on_a_later_row_or_label(raw, labels):
    until = raw["time"][3300]
    known = labels.filter(pl.col("labelled_at") < until)
    blind = package.backtest(raw.drop("fraud").head(3300), "model", known).scores
    assert blind["score"].to_list() == scores()["score"].head(900).to_list()


def test_rows_before_the_range_still_build_history():
    run("backtest raw.csv --model model --labels labels.csv --scores late.csv --frozen --from 90%")
    assert scores("late.csv")["score"].to_list() == scores("frozen.csv")["score"].tail(400).to_list()


def test_encoded_records_score_as_the_table_does():
    run("encode raw.csv --recipe recipe.json --labels labels.csv -o raw.ccr")
    run("backtest raw.ccr --model model --labels labels.csv --scores encoded.csv --frozen")
    assert scores("encoded.csv")["score"].to_list() == scores("frozen.csv")["score"].to_list()
    assert "knows of no confirmed case" in run("encode raw.csv --recipe recipe.json -o bare.ccr").stderr


def test_a_frame_in_any_order_scores_as_a_frozen_backtest(raw, labels):
    order, model = np.random.default_rng(0).permutation(ROWS), package.load("model")
    found = model.score(raw[order], labels)[np.argsort(order)]
    np.testing.assert_allclose(found[2400:], scores("frozen.csv")["score"], rtol=1e-12)
    with pytest.warns(match="knows of no confirmed case"):
        assert (model.score(raw.drop("id")) != found).any()
    assert model.score(raw.head(0)).shape == (0,)


def test_a_label_column_counts_after_the_label_delay(raw, labels):
    raw.write_parquet("labelled.parquet")
    run(f"try labelled.parquet {ROLES} --label fraud --label-delay 1d --scores own.csv -o own")
    run("backtest raw.csv --model own --labels labels.csv --frozen --scores dated.csv")
    run("backtest labelled.parquet --model own --label-delay 1d --frozen --scores own.csv")
    assert scores("own.csv").equals(scores("dated.csv"))
    model = package.load("own")
    assert model.score(raw, label_delay="1d").tolist() == model.score(raw.drop("fraud"), labels).tolist()


def test_models_of_different_recipes_keep_their_own_histories_side_by_side():
    run("try raw.csv --id id --time time --entity terminal --labels labels.csv --scores alone.csv -o other")
    run("backtest raw.csv --model other --model model --labels labels.csv --scores both.csv")
    both = scores("both.csv")
    for name, alone in (("", scores("alone.csv")), ("_2", scores())):
        assert both[f"score{name}"].to_list() == alone["score"].to_list()
        assert both[f"alert{name}"].to_list() == alone["alert"].to_list()


def test_features_are_searched_among_the_historys():
    run("features raw.csv --recipe recipe.json --labels labels.csv --to 60% --steps 3 -o features.toml")
    assert re.search("terminal_|card_", Path("features.toml").read_text())


def test_a_small_table_with_four_entities_and_many_empty_cells_is_learned_from(raw):
    rng, rows = np.random.default_rng(1), 1500
    more = {"device": rng.integers(300, size=rows).astype(str), "mail": [None] * 1000 + ["a@b.cd"] * 500}
    table = raw.head(rows).with_columns(pl.Series(name, cells) for name, cells in more.items())
    gaps = ("card", "terminal", "device", "amount")
    table = table.with_columns(pl.when(pl.Series(rng.random(rows) > 0.3)).then(name) for name in gaps)
    table.write_csv("gaps.csv")
    run(f"try gaps.csv {ROLES} --entity device --entity mail --label fraud --label-delay 1d --json gaps.json")
    (model,) = json.loads(Path("gaps.json").read_text())["models"]
    assert model["auc"]["value"] > 0.7
