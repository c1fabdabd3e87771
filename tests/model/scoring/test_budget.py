"""The alert budget, with a learner whose scores the test dictates."""

from dataclasses import replace

import numpy as np
import pytest

from ccrwatch.ingest.batch import DAY_MS, HOUR_MS
from ccrwatch.ingest.times import parse_time_ms
from ccrwatch.model.scoring.budget import BINS, count_logits, cut_for, flood_cap, logit_at
from ccrwatch.model.scoring.policy import Policy
from ccrwatch.model.scoring.scorer import Scorer
from ccrwatch.model.scoring.stride import horizon_ms
from ccrwatch.model.scoring.traffic import Rhythm
from ccrwatch.worker.jobs.model_files import read_model
from tests.model.scoring.stand_ins import Dictated, batch_of, dictated, drive

A_DAY, START_MS = 50_000, parse_time_ms("2025-03-01")
BY_HOUR = np.array([1, 1, 1, 1, 1, 2, 4, 7, 10, 12, 13, 14, 15, 14, 13, 13, 14, 15, 14, 12, 10, 8, 6, 4.0])


def usual_logits(rng, count):
    return -9 + rng.exponential(0.8, count)


@pytest.fixture(scope="module")
def model(bank):
    histogram, logits = np.zeros(BINS), usual_logits(np.random.default_rng(9), 1_000_000)
    count_logits(logits, np.ones(len(logits)), histogram)
    rhythm = Rhythm((BY_HOUR / BY_HOUR.sum() * A_DAY).tolist())
    return replace(
        read_model(bank.model), rhythm=rhythm, logit_shares=histogram / histogram.sum(), policy=Policy()
    )


def traffic(records_by_day, seed=0):
    rng = np.random.default_rng(seed)
    days = np.repeat(np.arange(len(records_by_day)), records_by_day)
    hours = rng.choice(24, len(days), p=BY_HOUR / BY_HOUR.sum()) + rng.random(len(days))
    times_ms = np.sort(START_MS + days * DAY_MS + (hours * HOUR_MS).astype(np.int64))
    return days, times_ms, usual_logits(rng, len(days))


def homes_of(count, shares):
    return np.random.default_rng(1).choice(len(shares), count, p=shares)


def alerts_of(model, times_ms, logits, shares=(1.0,)):
    return drive(
        dictated(model, len(shares)), batch_of(times_ms, logits), homes_of(len(logits), shares)
    ).alerts


HALF_IDLE_ONE_HOT = [0.4, *[0.6 / 23] * 23, *[0.0] * 24]


ANY_SPREAD = pytest.mark.parametrize(
    "shares", [[1.0], [1 / 12] * 12, HALF_IDLE_ONE_HOT], ids=["1", "12", "48 uneven"]
)


@ANY_SPREAD
def test_the_group_keeps_its_budget_for_30_days_and_spends_it_on_the_top_scores(model, shares):
    days, times_ms, logits = traffic([A_DAY] * 30)
    alerts = alerts_of(model, times_ms, logits, shares)
    a_day = np.bincount(days, alerts)
    assert a_day.mean() == pytest.approx(100, rel=0.05)
    assert 85 <= a_day[2:].min() <= a_day[2:].max() <= 115
    top = np.concatenate([day * A_DAY + np.argsort(-logits[days == day])[:100] for day in range(30)])
    assert alerts[top].mean() > 0.9


@pytest.mark.parametrize("partitions", [1, 12])
@pytest.mark.parametrize("shift", [-2, 2])
def test_it_is_back_on_budget_within_days_after_all_scores_shift(model, partitions, shift):
    days, times_ms, logits = traffic([A_DAY] * 14)
    a_day = np.bincount(
        days, alerts_of(model, times_ms, logits + shift * (days >= 3), [1 / partitions] * partitions)
    )
    assert 70 <= a_day[7:].min() <= a_day[7:].max() <= 135


@ANY_SPREAD
def test_a_flood_is_capped_and_does_not_silence_the_days_after(model, shares):
    days, times_ms, logits = traffic([A_DAY] * 7)
    a_day = np.bincount(days, alerts_of(model, times_ms, np.where(days == 2, logits + 12, logits), shares))
    assert 100 < a_day[2] <= flood_cap(100) + 6 * (len(shares) - 1)  # the group's cap reaches scorers late
    assert a_day[3] > 30
    assert 70 <= a_day[4:].min() <= a_day[4:].max() <= 140


@pytest.mark.parametrize("seed", range(3))
def test_each_day_keeps_the_budget_while_refits_keep_moving_the_scores(model, seed):
    days, times_ms, logits = traffic([A_DAY] * 10, seed)
    moves = np.random.default_rng(seed).normal(0, 0.4, 30).cumsum()
    a_day = np.bincount(days, alerts_of(model, times_ms, logits + moves.repeat(A_DAY)[::3][: len(logits)]))
    assert a_day[2:] == pytest.approx(100, rel=0.15)


@pytest.mark.parametrize("zone", ["UTC", "Europe/Amsterdam", "America/Santiago"])
@pytest.mark.parametrize("date", ["2025-03-29", "2025-04-05", "2025-09-06"])  # their clocks change
def test_a_backlog_takes_each_day_in_a_few_strides_and_stops_at_midnight(model, zone, date):
    model = replace(model, policy=Policy(zone=zone))
    starts_ms = [model.policy.next_day_ms(parse_time_ms(date) - DAY_MS)]
    for _ in range(16):
        starts_ms.append(horizon_ms(starts_ms[-1], 0, model) + 1)
    days, before = (model.policy.days(np.array(starts_ms) - back) for back in (0, 1))
    assert set(np.unique(days, return_counts=True)[1][:3]) <= {4, 5}
    assert (before[1:] == days[:-1]).all()


def test_tied_scores_keep_to_the_budget(model):
    days, times_ms, logits = traffic([A_DAY] * 8)
    a_day = np.bincount(days, alerts_of(model, times_ms, np.full_like(logits, -3.0)))
    assert 60 <= a_day[2:].min() <= a_day[2:].max() <= 140


def test_a_gap_earns_no_extra_alerts(model):
    days, times_ms, logits = traffic([A_DAY] * 3 + [0] * 20 + [A_DAY] * 3)
    assert np.bincount(days, alerts_of(model, times_ms, logits))[23:].max() <= 125


@ANY_SPREAD
@pytest.mark.parametrize("factor", [0.1, 0.3, 3, 10])
@pytest.mark.parametrize("usual_days", [0, 3])
def test_the_budget_holds_from_the_third_day_of_other_traffic_than_the_historys(
    model, shares, factor, usual_days
):
    days, times_ms, logits = traffic([A_DAY] * usual_days + [int(A_DAY * factor)] * 5)
    a_day = np.bincount(days, alerts_of(model, times_ms, logits, shares))
    assert a_day[usual_days + 2 :] == pytest.approx(100, rel=0.15)


def test_partitions_that_are_hours_apart_in_a_backlog_keep_the_budget(model):
    days, times_ms, logits = traffic([3 * A_DAY] * 10)
    batch, homes, trainer = (
        batch_of(times_ms, logits),
        homes_of(len(logits), [1 / 12] * 12),
        dictated(model, 12).trainer,
    )
    scorers, alerts = (
        [Scorer(trainer.update, range(each, each + 1)) for each in range(12)],
        np.zeros(len(days)),
    )
    turns = (times_ms - START_MS + homes * HOUR_MS // 3) // (4 * HOUR_MS)
    for turn in range(turns.max() + 1):
        for partition, scorer in enumerate(scorers):
            rows, scorer.update = np.flatnonzero((turns == turn) & (homes == partition)), trainer.update
            alerts[rows] = scorer.step(batch[rows]).alerts
        for report in map(Scorer.report, scorers):
            trainer.take(report)
        trainer.advance(behind=range(12))
    assert np.bincount(days, alerts)[2:] == pytest.approx(100, rel=0.2)
    assert trainer.update.shares == pytest.approx(1 / 12, rel=0.05)


def test_each_partitions_share_is_measured(model):
    _, times_ms, logits = traffic([A_DAY] * 3)
    drive(run := dictated(model, 48), batch_of(times_ms, logits), homes_of(len(logits), HALF_IDLE_ONE_HOT))
    assert run.trainer.update.shares == pytest.approx(HALF_IDLE_ONE_HOT, abs=0.01)


def test_a_burst_of_fraud_on_an_idle_partition_raises_its_alerts(model):
    _, times_ms, logits = traffic([A_DAY] * 3)
    homes, burst = homes_of(len(logits), HALF_IDLE_ONE_HOT), slice(-20_000, -20_000 + 14)
    homes[burst], logits[burst] = 47, 3.0
    assert drive(dictated(model, 48), batch_of(times_ms, logits), homes).alerts[burst].all()


def test_odd_timestamps_neither_move_the_day_nor_refill_the_budget(model):
    _, times_ms, logits = traffic([A_DAY])
    times_ms[5::50] += 400 * DAY_MS
    times_ms[9::50] -= 400 * DAY_MS
    assert alerts_of(model, times_ms, logits + np.linspace(0, 30, A_DAY)).sum() == flood_cap(100)


def test_a_promotion_keeps_the_alerts_already_spent(model):
    _, times_ms, logits = traffic([A_DAY])
    batch, run = batch_of(times_ms, logits + np.linspace(0, 60, A_DAY)), dictated(model)
    assert drive(run, batch[:25_000]).alerts.sum() == flood_cap(100)
    run.trainer.promote(model)
    run.trainer.learner = Dictated()
    assert drive(run, batch[25_000:]).alerts.sum() == 0


def test_a_fixed_threshold_is_exact_and_has_no_cap(model):
    _, times_ms, logits = traffic([A_DAY])
    scored = drive(dictated(replace(model, policy=Policy(threshold=0.001))), batch_of(times_ms, logits))
    assert np.array_equal(scored.alerts, scored.scores >= 0.001)
    assert scored.alerts.sum() > 1000


def test_days_follow_the_zone_through_a_change_of_the_clocks():
    day = Policy(zone="Europe/Amsterdam").day
    assert day(parse_time_ms("2025-03-29T22:59")) + 1 == day(parse_time_ms("2025-03-29T23:00"))
    assert day(parse_time_ms("2025-03-30T21:59")) + 1 == day(parse_time_ms("2025-03-30T22:00"))


@pytest.mark.parametrize("fraction", [0.5, 0.01, 0.0005])
def test_the_cut_is_the_quantile_that_numpy_finds(fraction):
    logits, histogram = usual_logits(np.random.default_rng(0), 200_000), np.zeros(BINS)
    count_logits(logits, np.ones(len(logits)), histogram)
    assert logit_at(cut_for(histogram, fraction)) == pytest.approx(
        np.quantile(logits, 1 - fraction), abs=1 / 64
    )
