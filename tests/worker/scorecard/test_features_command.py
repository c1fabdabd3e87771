import csv
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit

from ccrwatch.ingest.ccr.files import CcrFile
from ccrwatch.model.formulas.file import from_json
from ccrwatch.model.formulas.program import Program
from ccrwatch.model.search.selection.selectors import SELECTORS
from ccrwatch.worker.reports.scorecard.cut_off import POINTS_AT_EVEN_ODDS, POINTS_PER_LOGIT
from tests.commands import ccrwatch

SEARCH = ("features", "all.ccr", "--labels", "labels.csv", "--to", "75%", "--steps", 2)
RECORDS, AMOUNT, SHOP = 4000, "=amount", "<b>shop</b>"


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    """Amounts triple in the last quarter of the records."""
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(4, 0.5, RECORDS) * np.where(np.arange(RECORDS) < 3000, 1, 3)
    shops = rng.choice(["food", "fuel", "gold", "toys"], RECORDS)
    is_case = rng.random(RECORDS) < expit(-3.5 + 3 * (amounts > 90) + 2 * (shops == "gold"))
    columns = {AMOUNT: amounts.round(2), SHOP: shops, "noise": rng.random(RECORDS), "fraud": is_case}
    with chdir(tmp_path_factory.mktemp("features")):
        pl.DataFrame(columns).with_columns(
            time=pl.from_epoch(1_735_689_600 + 600 * pl.int_range(RECORDS))
        ).write_csv("t.csv")
        ccrwatch("recipe", "t.csv", "--label", "fraud", "--time", "time", "-o", "recipe.json")
        ccrwatch("encode", "t.csv", "--recipe", "recipe.json", "-o", "all.ccr", "--labels-out", "labels.csv")
        yield


def read(name):
    return Path(name).read_text(encoding="utf-8-sig")


@pytest.fixture(scope="module")
def card(folder):
    ccrwatch(*SEARCH, "-o", "f.json", "--scorecard", "card.html", "--cut-off", "catch=60%")
    return list(csv.DictReader(read("card.csv").splitlines()))


def rows(card, kind):
    return [row for row in card if row["row"] == kind]


def test_the_scorecards_points_are_the_scores_of_a_model_fitted_on_the_file(card):
    ccrwatch("fit", *SEARCH[1:6], "--features", "f.json", "-o", "model")
    ccrwatch("backtest", "all.ccr", "--model", "model", "--frozen", "--in-sample", "--scores", "scores.csv")
    codes = np.concatenate([batch.codes for batch in CcrFile(Path("all.ccr")).batches()])
    per_unit = [float(row["points_per_unit"]) for row in rows(card, "feature")]
    points = float(card[0]["points"]) + per_unit @ Program(from_json(read("f.json")).features).evaluate(codes)
    scores = pl.read_csv("scores.csv")["score"].to_numpy()
    assert points == pytest.approx(POINTS_AT_EVEN_ODDS + POINTS_PER_LOGIT * logit(scores), abs=2)


def test_each_features_groups_hold_every_record(card):
    for feature in rows(card, "feature"):
        groups = [row for row in rows(card, "group") if row["feature"] == feature["feature"]]
        assert sum(int(group["records"]) for group in groups) == 3000
    assert float(rows(card, "cut-off")[0]["caught_share"]) >= 0.6
    assert [row["feature"] for row in rows(card, "dropped input")] == ["noise"]


def test_psi_shows_the_feature_that_moved_after_the_history(card):
    psi = {row["feature"]: float(row["psi"]) for row in rows(card, "feature")}
    assert max(value for name, value in psi.items() if AMOUNT in name) > 1
    assert psi[f"{SHOP} is gold"] < 0.05


def test_names_stay_text_in_the_page_and_the_spreadsheet(card):
    assert SHOP not in read("card.html")
    assert "&lt;b&gt;shop&lt;/b&gt; is gold" in read("card.html")
    assert not any(cell.startswith("=") for row in card for cell in row.values())
    assert any(row["feature"].startswith(f"'{AMOUNT}") for row in card)


def test_comparing_prints_every_selector_and_leaves_the_result_as_it_is(card):
    lines = ccrwatch(*SEARCH, "-o", "g.json", "--compare", "--folds", 3).stdout.splitlines()
    header = next(number for number, line in enumerate(lines) if line.startswith("selector"))
    assert lines[header].split() == ["selector", "learning", "control", "AIC", "BIC", "Cp", "lg", "κ", "k"]
    assert [line.split()[0] for line in lines[header + 1 : header + 12]] == list(SELECTORS)
    assert read("g.json") == read("f.json")


def test_a_search_out_of_time_says_how_to_repeat_it():
    result = ccrwatch(*SEARCH[:6], "--seconds", 0, "--selector", "lasso", "-o", "timed.json")
    assert "--steps 1 repeats" in result.stderr
    ccrwatch(*SEARCH[:6], "--steps", 1, "--selector", "lasso", "-o", "counted.json")
    assert read("timed.json") == read("counted.json")


def test_labels_that_nothing_explains_give_a_warning_and_an_empty_scorecard():
    Path("random.csv").write_text("\n".join(["id", *map(str, range(1, RECORDS, 37))]))
    result = ccrwatch(
        "features",
        "all.ccr",
        "--labels",
        "random.csv",
        "--steps",
        5,
        "-o",
        "none.json",
        "--scorecard",
        "none.html",
    )
    assert "better than chance" in result.stderr
    assert "0 features" in read("none.html")


@pytest.mark.parametrize(
    "flags",
    [("-o", "labels.csv"), ("-o", "all.recipe.json"), ("-o", "x.json", "--scorecard", "labels.html")],
)
def test_no_input_is_overwritten(flags):
    assert "choose another name" in ccrwatch(*SEARCH, *flags, fails=True).stderr
