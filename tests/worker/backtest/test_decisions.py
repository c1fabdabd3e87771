"""Money, repeats and rules in a backtest of a table, against figures worked out from its scores."""

import polars as pl
import pytest

from tests.commands import ccrwatch
from tests.worker.backtest.runs import backtest

CARD_DAY = pl.struct("card", "day")


@pytest.fixture(scope="module")
def replay(card_payments, tmp_path_factory):
    def run(*flags, **outputs):
        given = (
            card_payments.table,
            "--model",
            card_payments.model,
            "--labels",
            card_payments.labels,
            "--truth",
            card_payments.truth,
        )
        done = backtest(tmp_path_factory.mktemp("decisions"), *given, *flags, **outputs)
        scores = pl.read_csv(done.folder / "scores.csv").cast({"alert": bool, "repeat": bool})
        return done, card_payments.live.join(scores, on="id", maintain_order="left")

    return run


@pytest.fixture(scope="module")
def plain(replay):
    return replay()


@pytest.fixture(scope="module")
def ruled(replay, card_payments):
    return replay("--rules", card_payments.rules, "--rank", "loss", "--partitions", 5, report=True)


@pytest.mark.parametrize("name", ["plain", "ruled"])
def test_repeats_reviews_entities_and_money_are_those_of_the_scores(name, request):
    run, rows = request.getfixturevalue(name)
    alerts, cases, model = rows.filter("alert"), rows.filter("case"), run.model
    caught = cases.filter("alert")
    assert list(run.rows[0]) == ["id", "score", "alert", "repeat"]
    assert alerts["repeat"].to_list() == alerts.select(~CARD_DAY.is_first_distinct()).to_series().to_list()
    assert model["repeats"] == rows["repeat"].sum() > 0
    assert (model["alerts"], model["reviews"]) == (len(alerts), alerts.n_unique(["card", "day"]))
    assert model["reviews_with_cases"] == caught.n_unique(["card", "day"])
    assert model["entities"]["caught"] == caught["card"].n_unique()
    assert model["entities"]["with_cases"] == cases["card"].n_unique()
    assert model["money_caught"] == pytest.approx(caught["amount"].sum())
    for day in model["by_day"]:
        assert day["money_missed"] == pytest.approx(cases.filter(day=day["day"], alert=False)["amount"].sum())
        assert day["reviews"] == alerts.filter(day=day["day"])["card"].n_unique()
    assert f"reviews    {model['reviews']:,}, or" in run.stdout


def test_the_budget_counts_reviews(plain):
    model = plain[0].model
    assert model["reviews_per_day"] == pytest.approx(6, rel=0.25)
    assert model["alerts_per_day"] > 1.25 * 6
    assert model["card_precision"]["k"] == 6


def test_no_policy_changes_a_score(plain, ruled):
    assert plain[1]["score"].equals(ruled[1]["score"])


def test_the_other_ranking_is_shown_as_its_own_backtest_would_be(plain, replay):
    by_rank, by_loss = plain[0].model["by_rank"], replay("--rank", "loss")[0].model
    assert by_loss["by_rank"] == by_rank
    assert by_rank["loss"]["money_caught"] == by_loss["money_caught"] != by_rank["score"]["money_caught"]


def test_each_rule_is_reported_with_what_it_hit_and_changed(ruled, card_payments):
    run, rows = ruled
    stolen, large = pl.col("card").is_in(card_payments.stolen), pl.col("amount") > 400
    small = (pl.col("amount") <= 9.99) & (pl.col("channel") == "online")
    assert rows.filter((stolen | large) & ~small)["alert"].all()
    assert not rows.filter(small)["alert"].any()
    for rule, condition in zip(run.model["rules"], (stolen, large, small), strict=True):
        hits = rows.filter(condition)
        assert (rule["hits"], rule["cases"]) == (len(hits), hits["case"].sum())
        assert rule["precision"]["value"] == pytest.approx(hits["case"].mean())
        assert rule["money"] == pytest.approx(hits.filter("case")["amount"].sum())
    assert "stolen &lt;card&gt;" in run.page
    assert not any(card in run.page + run.stdout + str(run.results) for card in card_payments.stolen)


def test_cases_gained_and_hidden_are_those_that_a_fixed_threshold_decides_otherwise(replay, card_payments):
    run, rows = replay("--rules", card_payments.rules, "--threshold", 0.3)
    cases, rules = rows.filter("case"), run.model["rules"]
    gained = cases.filter(pl.col("score") < 0.3, alert=True)
    hidden = cases.filter((pl.col("score") >= 0.3) | pl.col("card").is_in(card_payments.stolen), alert=False)
    assert rules[0]["cases_gained"] + rules[1]["cases_gained"] == len(gained) > 0
    assert rules[0]["money_gained"] + rules[1]["money_gained"] == pytest.approx(gained["amount"].sum())
    assert [rule["cases_hidden"] for rule in rules] == [0, 0, len(hidden)]
    assert rules[2]["money_hidden"] == pytest.approx(hidden["amount"].sum())
    assert len(hidden) > 0


def test_an_unknown_column_is_refused_with_its_line(card_payments, tmp_path):
    (tmp_path / "rules.toml").write_text("[[rule]]\nname = 'a'\nnever = 'amout > 1'")
    flags = "--model", card_payments.model, "--rules", tmp_path / "rules.toml"
    said = ccrwatch("backtest", card_payments.table, *flags, fails=True).stderr
    assert "rules.toml: line 3: rule 'a': no column 'amout'; did you mean 'amount'?" in said


def test_rules_on_real_values_refuse_records_that_have_none(card_payments, tmp_path):
    records = tmp_path / "payments.ccr"
    ccrwatch("encode", card_payments.table, "--recipe", card_payments.recipe, "-o", records)
    said = ccrwatch(
        "backtest", records, "--model", card_payments.model, "--rules", card_payments.rules, fails=True
    ).stderr
    assert "read real values" in said
