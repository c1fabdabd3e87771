"""Money, repeats and rules, with a learner whose scores the test dictates."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from ccrwatch.ingest.batch import DAY_MS, HOUR_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.history import spec
from ccrwatch.ingest.recipe.features import NUMERIC, Scale
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.model.core.envelope import seal, unseal
from ccrwatch.model.scoring import entity_days
from ccrwatch.model.scoring.budget import BINS, count_logits, flood_cap
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.model.scoring.money import Stakes
from ccrwatch.model.scoring.scorer import Scorer
from ccrwatch.worker.jobs.policy import PolicyOptions
from tests.model.scoring.stand_ins import batch_of, dictated, drive
from tests.model.scoring.test_budget import A_DAY, START_MS, model, traffic, usual_logits  # noqa: F401
from tests.model.test_rules import toml


def amounts_of(count, seed=3):
    return np.random.default_rng(seed).lognormal(3, 1.2, count).round(2)


@pytest.fixture(scope="module")
def paying(model):  # noqa: F811
    """The budget tests' model, with a card and an amount."""
    names = ["amount", *(each.id for each in spec.Specification(("card",), "amount").features)]
    scales = tuple(Scale(name, NUMERIC, {}, {1: 0.0, 2: 20.0}, 100.0) for name in names)
    recipe = Recipe(
        scales, time_column="t", entities=("card",), amount="amount", history_version=spec.VERSION
    )
    histogram, logits = np.zeros(BINS), usual_logits(np.random.default_rng(9), 1_000_000)
    count_logits(logits + np.log(amounts_of(len(logits), 4)), np.ones(len(logits)), histogram)
    return replace(model, recipe_json=recipe.to_json(), loss_shares=histogram / histogram.sum())


@pytest.fixture
def steered(paying, tmp_path):
    def with_options(*rules, **options):
        (tmp_path / "rules.toml").write_text(toml(*rules))
        return replace(
            paying, policy=PolicyOptions(rules=tmp_path / "rules.toml", **options).for_model(paying)
        )

    return with_options


def batch_with(paying, times_ms, logits, cards=None, amounts=None):
    details = paying.columns.empty(len(logits))
    details.hashes[:, 0] = np.arange(1, len(logits) + 1) if cards is None else cards
    details.amounts[:] = amounts_of(len(logits)) if amounts is None else amounts
    return replace(batch_of(np.asarray(times_ms), np.asarray(logits, float)), details=details)


def scorer_of(model, state=None):  # noqa: F811
    return Scorer(dictated(model).trainer.update, range(1), state)


@pytest.mark.parametrize("partitions", [1, 12])
@pytest.mark.parametrize("flood", [300, 100_000])
def test_a_flood_on_one_card_costs_one_review_and_the_other_alerts_stay(paying, partitions, flood):
    days, times_ms, logits = traffic([A_DAY] * 4)
    flood_ms = START_MS + 2 * DAY_MS + np.linspace(9 * HOUR_MS, 11 * HOUR_MS, flood).astype(np.int64)
    order = np.argsort(np.append(times_ms, flood_ms), kind="stable")
    cards = np.append(np.arange(len(days)) + 2, np.ones(flood, np.int64))
    both = batch_with(paying, np.append(times_ms, flood_ms), np.append(logits, np.full(flood, 3.0)), cards)
    calm = drive(dictated(paying, partitions), both[: len(days)], cards[: len(days)] % partitions).alerts
    flooded = drive(dictated(paying, partitions), both[order], cards[order] % partitions)
    is_flood = cards[order] == 1
    assert flooded.alerts[is_flood].all()
    assert flooded.repeats[is_flood].tolist() == [False] + [True] * (flood - 1)
    for day in (2, 3):
        assert flooded.alerts[~is_flood][calm & (days == day)].mean() >= 0.9
    assert np.bincount(days, flooded.alerts[~is_flood])[2:] == pytest.approx(100, rel=0.15)


@pytest.mark.parametrize("options", [{}, {"threshold": 0.002}, {"zone": "Asia/Kolkata", "rank": "loss"}])
def test_a_repeat_is_any_alert_after_the_cards_first_that_day_however_it_is_cut_or_restored(steered, options):
    ruled = steered(("always", "amount > 900"), ("never", "amount < 3"), **options)
    rng, (_, times_ms, logits) = np.random.default_rng(0), traffic([A_DAY] * 6)
    logits[::150] += 8
    late_ms = rng.integers(0, DAY_MS, len(logits)) * (rng.random(len(logits)) < 0.02)
    batch = batch_with(ruled, times_ms - late_ms, logits, rng.integers(0, 400, len(logits)))
    whole = scorer_of(ruled).step(batch)
    first_ids, expected = {}, {}
    for row in np.flatnonzero(whole.alerts & (batch.details.hashes[:, 0] != 0)).tolist():
        key = ruled.policy.day(batch.times_ms.item(row)), batch.details.hashes.item(row, 0)
        if first_ids.setdefault(key, batch.ids[row]) != batch.ids[row]:
            expected[row] = first_ids[key]
    assert whole.reviews == expected
    assert np.flatnonzero(whole.repeats).tolist() == list(expected)
    assert len(expected) > 50

    state, parts = None, []
    for start, stop in pairwise([0, *np.sort(rng.integers(0, len(batch), 25)), len(batch)]):
        scorer = scorer_of(ruled, state)
        parts.append(scorer.step(batch[start:stop]))
        state = unseal("snapshot", seal("snapshot", scorer.state()))
    assert np.array_equal(np.concatenate([part.alerts for part in parts]), whole.alerts)
    assert np.array_equal(np.concatenate([part.values for part in parts]), whole.values)
    assert [each for part in parts for each in part.reviews.values()] == list(expected.values())


def test_a_repeat_is_raised_after_the_days_cap_has_been_reached(paying):
    cards = [*range(1, 301), 3, 300]
    scored = scorer_of(paying).step(batch_with(paying, [START_MS] * 302, [-20.0] * 2 + [5.0] * 300, cards))
    assert scored.alerts[:300].sum() == flood_cap(100)
    assert (scored.alerts[300:].tolist(), scored.reviews) == ([True, False], {300: b"2"})


def test_reviews_are_forgotten_after_two_days_and_beyond_their_limit(monkeypatch):
    held = entity_days.EntityDays()
    for day in range(10):
        for card in range(1, 201):
            held.put(day, card, b"id", day)
    assert set(held.state()["days"].tolist()) == {7, 8, 9}
    monkeypatch.setattr(entity_days, "MOST_HELD", 300)
    held.put(9, 999, b"last", 9)
    assert (len(held.state()["values"]), held.get(9, 999)) == (300, b"last")


def test_ranking_by_loss_keeps_the_scores_and_the_budget_and_spends_it_on_the_largest_losses(paying, steered):
    days, times_ms, logits = traffic([A_DAY] * 6)
    batch = batch_with(paying, times_ms, logits)
    by_score, by_loss = (drive(dictated(each), batch) for each in (paying, steered(rank="loss")))
    assert np.array_equal(by_loss.scores, by_score.scores)
    assert np.bincount(days, by_loss.alerts) == pytest.approx(100, rel=0.15)
    assert by_loss.alerts[np.argsort(-by_loss.scores * batch.details.amounts)[:600]].mean() > 0.9


def test_a_negative_amount_ranks_by_its_size_and_an_empty_one_as_the_median(paying, steered):
    counts = np.zeros_like(paying.statistics.counts)
    counts[0, [0, 1, 2]] = 90, 4, 6
    by_loss = replace(steered(rank="loss"), statistics=replace(paying.statistics, counts=counts))
    batch = batch_with(paying, [START_MS] * 4, [0.0] * 4, amounts=[80, -80, 0, np.nan])
    scored = scorer_of(by_loss).step(batch)
    assert scored.values.tolist() == [40, 40, 0, 30]  # the second bin runs from 20 to 100
    assert scored.alerts.tolist() == [True, True, False, True]


def test_the_losses_of_a_cards_suspect_payments_add_up_within_a_day(paying, steered):
    times_ms, logits = [START_MS] * 5 + [START_MS + DAY_MS], [0.0, 0.0, -20.0, 0.0, 0.0, 0.0]
    batch = batch_with(paying, times_ms, logits, [7, 8, 7, 7, 7, 7], amounts=[10, 20, 0, 30, 0, 50])
    assert scorer_of(steered(rank="loss")).step(batch).values.tolist() == [5, 10, 0, 20, 20, 25]


def test_a_record_without_its_real_amount_is_ranked_by_its_code():
    batch = batch_of(np.zeros(1, np.int64), np.array([2], np.uint64).view(float))
    assert Stakes(0, np.arange(256.0) * 10).in_batch(batch).tolist() == [20]


def test_another_ranking_takes_over_with_its_own_threshold_and_the_same_learner(paying, steered):
    days, times_ms, logits = traffic([A_DAY] * 4)
    batch, run = batch_with(paying, times_ms, logits), dictated(paying)
    drive(run, batch[days < 2])
    learner = run.trainer.learner
    run.trainer.take_policy(steered(rank="loss", alerts_per_day=200))
    run.scorer.update = run.trainer.update
    assert np.bincount(days[days >= 2], drive(run, batch[days >= 2]).alerts)[2:] == pytest.approx(
        200, rel=0.15
    )
    assert run.trainer.learner is learner


def test_an_always_rule_comes_on_top_of_the_budget_and_has_no_cap(paying, steered):
    _, times_ms, logits = traffic([A_DAY] * 2)
    batch = batch_with(paying, times_ms, logits)
    plain, ruled = (drive(dictated(each), batch) for each in (paying, steered(("always", "amount > 300"))))
    assert np.array_equal(ruled.alerts, plain.alerts | (batch.details.amounts > 300))
    assert ruled.alerts.sum() > 4 * flood_cap(100)


def test_what_a_never_rule_holds_back_leaves_its_budget_to_others(paying, steered):
    days, times_ms, logits = traffic([A_DAY] * 5)
    batch = batch_with(paying, times_ms, logits)
    ruled = drive(dictated(steered(("always", "amount < 0.3"), ("never", "amount < 20"))), batch)
    is_small = batch.details.amounts < 20
    assert not ruled.alerts[is_small].any()
    assert ruled.held[(batch.details.amounts < 0.3) | (is_small & (logits > -3))].all()
    assert not ruled.held[(batch.details.amounts > 0.3) & (logits < -6)].any()
    assert np.bincount(days, ruled.alerts)[1:] == pytest.approx(100, rel=0.15)


def test_rules_and_the_ranking_travel_in_the_model_and_rules_need_their_own_salt(steered):
    ruled = steered(("always", "card == '4000'"), rank="loss")
    opened = Model.unseal(ruled.sealed)
    batch = batch_with(opened, [START_MS] * 2, [-20.0] * 2, opened.columns.hash_texts(["4000", "4001"]))
    assert str(opened.policy) == "100 a day (UTC), by expected loss, with 1 rule"
    assert scorer_of(opened).step(batch).alerts.tolist() == [True, False]
    with pytest.raises(InputError, match="compiled for another recipe"):
        Model.unseal(replace(ruled, recipe_json=replace(ruled.recipe, salt="other").to_json()).sealed)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rank": "loss"}, "needs an amount"),
        ({"rank": "loss", "threshold": 0.5}, "a threshold has none"),
        ({"rank": "money"}, "must be score or loss"),
    ],
)
def test_a_ranking_that_cannot_be_followed_is_refused(model, options, cause):  # noqa: F811
    with pytest.raises(InputError, match=cause):
        PolicyOptions(**options).for_model(model)
