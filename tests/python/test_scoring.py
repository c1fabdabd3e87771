"""A frame gets the scores that the commands give its table."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import ccrwatch
from ccrwatch.worker.jobs.model_files import read_model, write_model
from tests import commands


@pytest.fixture(scope="module")
def model(files):
    return ccrwatch.load(files / "bank.model")


@pytest.fixture(scope="module")
def replayed(files, payments):
    """The frozen backtest's scores, in the order of the table's rows."""
    flags = "--frozen", "--in-sample", "--scores", files / "frozen.csv"
    commands.ccrwatch("backtest", files / "payments.ccr", "--model", files / "bank.model", *flags)
    scores = dict(pl.read_csv(files / "frozen.csv").select("id", "score").rows())
    return [scores[each] for each in payments["tx_id"]]


def from_csv():
    return pd.read_csv("payments.csv")


@pytest.mark.parametrize(
    "read",
    [
        lambda: "payments.csv",
        lambda: pl.read_csv("payments.csv"),
        lambda: pl.scan_csv("payments.csv").select("age", pl.col("shop").cast(pl.Categorical), "amount"),
        lambda: pl.read_csv("payments.csv", infer_schema=False),
        from_csv,
        lambda: from_csv().convert_dtypes().set_index("shop"),
        lambda: from_csv().astype({"shop": "category", "age": object}).assign(other=object()),
        lambda: from_csv().rename(columns=str.upper),
    ],
)
def test_every_kind_of_frame_gets_the_backtests_scores_in_its_own_order(model, replayed, read):
    assert model.score(read()).tolist() == replayed


def test_a_row_gets_its_score_alone_and_no_rows_get_none(model, payments, replayed):
    assert model.score(from_csv().iloc[[7, 7, 3]]).tolist() == [replayed[row] for row in (7, 7, 3)]
    assert model.score(payments[:0]).shape == model.score(from_csv()[:0]).shape == (0,)
    blank = {"amount": [None, 5.0], "shop": [None, None], "age": [None, None]}
    assert len(model.score(pl.DataFrame(blank))) == 2
    assert model.score(pd.DataFrame(blank)).tolist() == model.score(pl.DataFrame(blank)).tolist()


def test_a_column_that_mixes_numbers_and_text_is_read_cell_by_cell(model):
    mixed = pd.DataFrame({"amount": [900, "20.5", None], "shop": "gold", "age": 40})
    assert model.score(mixed).tolist() == model.score(mixed.assign(amount=[900, 20.5, None])).tolist()


def test_reasons_name_what_raised_the_score_and_are_not_padded(model, payments):
    reasons = model.explain(payments[:500])
    first = reasons.filter(rank=1)
    assert first["score"].to_list() == model.score(payments[:500]).tolist()
    assert reasons.filter(pl.col("rank") > 1)["contribution"].min() > 0.05
    risky = first.filter(payments[:500]["amount"] > 400)
    assert set(risky["feature"]) == {"amount"}
    assert model.explain(from_csv()[:500]).to_dict("list") == reasons.to_dict(as_series=False)


def test_a_model_without_a_recipe_takes_its_own_and_no_other(payments, replayed, tmp_path):
    write_model(replace(read_model(Path("bank.model")), recipe_json=None), older := tmp_path / "older")
    with pytest.raises(ccrwatch.InputError, match="carries no recipe"):
        ccrwatch.load(older).score(payments)
    assert ccrwatch.load(older, recipe="recipe.json").score(payments).tolist() == replayed
    recipe = ccrwatch.read_recipe("recipe.json")
    assert np.array_equal(ccrwatch.load(older).score(payments, recipe=recipe), replayed)
    with pytest.raises(ccrwatch.InputError, match="it is for recipe"):
        ccrwatch.load(older, recipe=replace(recipe, features=recipe.features[:2]))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model, frame: model.score(frame.drop("age")), "^frame: no column 'age'"),
        (lambda model, frame: model.score(frame.with_columns(amount=pl.col("shop"))), "^frame: amount"),
        (lambda model, frame: model.score(from_csv()[["age", "age"]]), "more than one column"),
        (lambda model, frame: model.score([1, 2]), "not a list"),
        (lambda model, frame: ccrwatch.load("absent"), "^absent: No such file"),
        (lambda model, frame: ccrwatch.load("/dev/zero"), "too large to be a model"),
    ],
)
def test_bad_input_is_an_input_error_that_names_the_cause(model, payments, call, cause):
    with pytest.raises(ccrwatch.InputError, match=cause):
        call(model, payments)


def test_importing_the_package_and_its_help_loads_no_heavy_library():
    code = (
        "import sys, ccrwatch.worker.cli.main as cli; cli.main(['--help'], standalone_mode=False);"
        "print({'numpy', 'numba', 'polars', 'confluent_kafka'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("set()\n")


def test_zoned_times_and_relative_dates_of_pandas_get_the_tables_scores(payments, tmp_path):
    days = pl.when(pl.col("is_fraud") == 1).then(pl.col("age") % 9).otherwise(pl.col("age") * 7)
    table = payments.with_columns(opened=pl.col("paid_at") - pl.duration(days=days, hours=5))
    table.write_csv(tmp_path / "t.csv")
    flags = "--id", "tx_id", "--time", "paid_at", "--label", "is_fraud", "-o", tmp_path / "r.json"
    commands.ccrwatch("recipe", tmp_path / "t.csv", *flags)
    model = ccrwatch.fit(table, recipe=tmp_path / "r.json", alerts_per_day=5)
    assert "relative date" in model.recipe.kinds
    frame = pd.read_csv(tmp_path / "t.csv", parse_dates=["paid_at", "opened"])
    frame["paid_at"] = frame["paid_at"].dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata")
    assert model.score(frame).tolist() == model.score(tmp_path / "t.csv").tolist()
