"""`fit`, `features` and `backtest` give on a table or a frame what they give on its .ccr file."""

import html
import json
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pytest

import ccrwatch
from tests.commands import ccrwatch as command

FIT = {"stop": "60%", "alerts_per_day": 5}


@pytest.fixture(scope="module")
def usual(files):
    return ccrwatch.backtest(files / "payments.ccr", {"bank": files / "bank.model"}, files / "labels.csv")


def test_a_fit_gives_one_model_from_records_a_table_and_a_frame(payments, tmp_path):
    flags = "--to", "60%", "--alerts-per-day", 5, "-o", tmp_path / "model"
    command("fit", "payments.csv", "--recipe", "recipe.json", *flags)
    cases = payments.filter(is_fraud=1).select(id="tx_id")
    models = [
        ccrwatch.load(tmp_path / "model"),
        ccrwatch.fit("payments.ccr", "labels.csv", **FIT),
        ccrwatch.fit(payments.drop("is_fraud"), cases, recipe="recipe.json", **FIT),
        ccrwatch.fit(pd.read_csv("payments.csv", parse_dates=["paid_at"]), recipe="recipe.json", **FIT),
    ]
    assert [model.id for model in models] == [ccrwatch.load("bank.model").id] * 4


def test_a_search_finds_the_same_features_in_the_table(tmp_path):
    command("features", "payments.ccr", "--labels", "labels.csv", "--steps", 1, "-o", tmp_path / "a")
    command("features", "payments.csv", "--recipe", "recipe.json", "--steps", 1, "-o", tmp_path / "b")
    assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text()


def test_a_backtest_of_a_frame_has_the_commands_figures_as_frames_of_its_library(usual, tmp_path):
    command("backtest", "payments.csv", "--model", "bank.model", "--json", tmp_path / "figures")
    figures = json.loads((tmp_path / "figures").read_text())["models"][0]
    result = ccrwatch.backtest(pd.read_csv("payments.csv"), "bank.model", label_delay=timedelta(days=5))
    assert result.results["source"] == "the frame"
    assert result.summary.loc[0, "auc"] == usual.summary["auc"][0] == figures["auc"]["value"] > 0.8
    assert result.scores.to_dict("list") == usual.scores.to_dict(as_series=False)
    assert result.by_day["caught"].sum() == figures["caught"] == figures["cases"] - len(result.missed)
    assert usual.features["feature"][0] == "amount"


def test_a_notebook_gets_the_report_in_a_frame_of_its_own(usual):
    shown = usual._repr_html_()
    assert shown.startswith("<iframe sandbox ")
    assert html.unescape(shown.split('srcdoc="')[1].split('"')[0]) == usual.html
    assert f"Caught {usual.summary['caught'][0]} of" in usual.html


def test_models_of_different_recipes_share_a_report_and_each_does_what_it_does_alone(
    payments, usual, tmp_path
):
    payments.drop("amount").write_csv(tmp_path / "fewer.csv")
    flags = "--id", "tx_id", "--time", "paid_at", "--label", "is_fraud"
    command("recipe", tmp_path / "fewer.csv", "-o", tmp_path / "recipe.json", *flags)
    blind = ccrwatch.fit(payments, recipe=tmp_path / "recipe.json", **FIT)
    both = ccrwatch.backtest(payments, {"blind": blind, "bank": "bank.model"})
    assert both.scores["score"].equals(ccrwatch.backtest(payments, blind).scores["score"])
    assert both.scores["score_2"].to_list() == usual.scores["score"].to_list()
    assert both.results["models"][1]["drift"] == usual.results["models"][0]["drift"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"recipe": None}, "^frame: a table needs --recipe"),
        ({"method": "magic"}, "not one of default"),
        ({"holdout": 2}, "holdout: '2' is not a fraction"),
        ({"stop": 0.6}, "not a percentage"),
        ({"colour": 1}, "no option 'colour'"),
        ({"method": "thesis", "radius": -1}, "--lambda: -1.0 is not in the range"),
        ({"features": "/dev/zero"}, "too large to be a features file"),
        ({"recipe": "/dev/zero"}, "too large to be a recipe"),
        ({"layout": "/dev/zero"}, "too large to be a layout"),
    ],
)
def test_options_are_checked_as_the_command_checks_them(payments, options, cause):
    with pytest.raises(ccrwatch.InputError, match=cause):
        ccrwatch.fit(payments, **{"recipe": "recipe.json"} | options)


def test_no_output_takes_the_place_of_the_table_or_the_model():
    for name in ("payments.csv", "bank.model"):
        before = Path(name).read_bytes()
        with pytest.raises(ccrwatch.InputError, match="choose another name"):
            ccrwatch.backtest("payments.csv", "bank.model", scores=name)
        assert Path(name).read_bytes() == before
