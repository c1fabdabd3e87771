"""The alert budget, with a learner whose scores the test dictates."""

from dataclasses import replace

import numpy as np
import pytest

from ccrwatch.ingest.batch import DAY_MS, HOUR_MS, Batch
from ccrwatch.ingest.times import parse_time_ms
from ccrwatch.model.scoring.budget import BINS, Policy, count_logits, cut_for, flood_cap, logit_at
from ccrwatch.model.scoring.shard import Shard
from ccrwatch.model.scoring.traffic import Rhythm
from ccrwatch.worker.jobs.model_files import read_model

A_DAY, START_MS = 50_000, parse_time_ms("2025-03-01")
BY_HOUR = np.array([1, 1, 1, 1, 1, 2, 4, 7, 10, 12, 13, 14, 15, 14, 13, 13, 14, 15, 14, 12, 10, 8, 6, 4.0])


class Dictated:
    """Its logit is the number that the record's bytes spell."""

    def score(self, codes):
        return codes.view(np.float64)[:, 0].copy()

    def step(self, records, weight, explain_from):
        return self.score(records.codes), {}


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


def batch_of(times_ms, logits):
    return Batch(np.arange(len(logits)).astype("S9"), times_ms, logits.view(np.uint8).reshape(-1, 8))


def new_shard(model, partitions=1):
    return replace(Shard.start(model, partitions), learner=Dictated())


def alerts_of(model, times_ms, logits, shares=(1.0,)):
    batch, alerts = batch_of(times_ms, logits), np.zeros(len(logits), bool)
    homes = np.random.default_rng(1).choice(len(shares), len(logits), p=shares)
    for partition in np.unique(homes):
        rows = np.flatnonzero(homes == partition)
        alerts[rows] = new_shard(model, len(shares)).step(batch[rows]).alerts
    return alerts


HALF_IDLE_ONE_HOT = [0.4, *[0.6 / 23] * 23, *[0.0] * 24]


@pytest.mark.parametrize("shares", [[1.0], [1 / 12] * 12, HALF_IDLE_ONE_HOT], ids=["1", "12", "48 uneven"])
def test_the_group_keeps_its_budget_for_30_days_and_spends_it_on_the_top_scores(model, shares):
    days, times_ms, logits = traffic([A_DAY] * 30)
    alerts = alerts_of(model, times_ms, logits, shares)
    a_day = np.bincount(days, alerts)
    assert a_day.mean() == pytest.approx(100, rel=0.05)
    assert 70 <= a_day.min() <= a_day.max() <= 130
    top = np.concatenate([day * A_DAY + np.argsort(-logits[days == day])[:100] for day in range(30)])
    assert alerts[top].mean() > 0.87  # equal quotas hold 0.85 at 12 partitions, with hindsight


@pytest.mark.parametrize("partitions", [1, 12])
@pytest.mark.parametrize("shift", [-2, 2])
def test_it_is_back_on_budget_within_days_after_all_scores_shift(model, partitions, shift):
    days, times_ms, logits = traffic([A_DAY] * 14)
    a_day = np.bincount(
        days, alerts_of(model, times_ms, logits + shift * (days >= 3), [1 / partitions] * partitions)
    )
    assert 70 <= a_day[7:].min() <= a_day[7:].max() <= 135


def test_a_flood_is_capped_and_does_not_silence_the_days_after(model):
    days, times_ms, logits = traffic([A_DAY] * 7)
    a_day = np.bincount(days, alerts_of(model, times_ms, np.where(days == 2, logits + 12, logits)))
    assert 100 < a_day[2] <= flood_cap(100)
    assert a_day[3] > 30
    assert 70 <= a_day[4:].min() <= a_day[4:].max() <= 140


def test_tied_scores_keep_to_the_budget(model):
    days, times_ms, logits = traffic([A_DAY] * 8)
    a_day = np.bincount(days, alerts_of(model, times_ms, np.full_like(logits, -3.0)))
    assert 60 <= a_day[2:].min() <= a_day[2:].max() <= 140


def test_a_gap_earns_no_extra_alerts(model):
    days, times_ms, logits = traffic([A_DAY] * 3 + [0] * 20 + [A_DAY] * 3)
    assert np.bincount(days, alerts_of(model, times_ms, logits))[23:].max() <= 125


def test_one_partition_keeps_its_budget_when_traffic_is_not_that_of_the_history(model):
    days, times_ms, logits = traffic([A_DAY // 5] * 10)
    assert np.bincount(days, alerts_of(model, times_ms, logits))[2:].mean() == pytest.approx(100, rel=0.15)


def test_odd_timestamps_neither_move_the_day_nor_refill_the_budget(model):
    _, times_ms, logits = traffic([A_DAY])
    times_ms[5::50] += 400 * DAY_MS
    times_ms[9::50] -= 400 * DAY_MS
    assert alerts_of(model, times_ms, logits + np.linspace(0, 30, A_DAY)).sum() == flood_cap(100)


def test_a_promotion_keeps_the_alerts_already_spent(model):
    _, times_ms, logits = traffic([A_DAY])
    batch, shard = batch_of(times_ms, logits + 12 * (np.arange(A_DAY) > 100)), new_shard(model)
    assert shard.step(batch[:25_000]).alerts.sum() == flood_cap(100)
    shard.promote(model, [])
    shard.learner = Dictated()
    assert shard.step(batch[25_000:]).alerts.sum() == 0


def test_a_fixed_threshold_is_exact_and_has_no_cap(model):
    _, times_ms, logits = traffic([A_DAY])
    scored = new_shard(replace(model, policy=Policy(threshold=0.001))).step(batch_of(times_ms, logits))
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
