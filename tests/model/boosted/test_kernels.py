"""Each kernel of the default learner beside a slow, obvious version."""

import numpy as np
import pytest
from scipy.optimize import brentq, minimize
from scipy.special import expit

from ccrwatch.model.core.arithmetic import uniform
from ccrwatch.model.core.objective import CASE, CLEARED, UNLABELLED
from ccrwatch.model.learners.boosted import calibration
from ccrwatch.model.learners.boosted.importance import admit
from ccrwatch.model.learners.boosted.rounds import GROWTH
from ccrwatch.model.learners.boosted.trees.forest import RANK, constant_forest, join, logits_of, trace
from ccrwatch.model.learners.boosted.trees.grid import make_grid
from ccrwatch.model.learners.boosted.trees.growing import grow
from ccrwatch.model.learners.boosted.trees.pulls import Evidence, dispersion, draw, standing
from ccrwatch.model.learners.boosted.trees.screening import feature_significance
from ccrwatch.model.learners.boosted.trees.shaping import shape_tree
from ccrwatch.model.learners.boosted.trees.splitting import (
    BUCKETS,
    INTERVALS,
    LANES,
    ORDERED_BUCKETS,
    UNORDERED_EDGES,
    UP,
    best_intervals,
    fill_histogram,
)
from ccrwatch.model.sampling.store import Rows, Store

ROWS, FEATURES, C = 3001, 40, 0.7
START = constant_forest(-2.0)


@pytest.fixture(scope="module")
def evidence():
    """Cases gather where feature 3 is high and feature 35 is a top value or an error."""
    rng = np.random.default_rng(0)
    codes = rng.integers(256, size=(ROWS, FEATURES), dtype=np.uint8)
    logits = -4 + 2.5 * (codes[:, 3] > 150) + 2.5 * (codes[:, 35] > 200)
    status = np.where(rng.random(ROWS) < expit(logits), CASE, rng.choice([UNLABELLED, CLEARED], ROWS))
    return Evidence(codes, status.astype(np.uint8), rng.uniform(1, 3, ROWS), C)


@pytest.fixture(scope="module")
def sample(evidence):
    return draw(evidence.status, standing(START, evidence)[1], 1500, 1.0, 0)


@pytest.fixture(scope="module")
def forest(evidence):
    odds, pulls = standing(START, evidence)
    grid = make_grid(evidence.codes, np.arange(FEATURES), pulls, 0)
    return join(START, grow(evidence, odds, pulls, np.ones(ROWS), grid, GROWTH, 0))


def slow_leaves(forest, tree, codes):
    leaves = np.zeros(len(codes), int)
    for split in range(forest.splits[tree]):
        rank, low = RANK[codes[:, forest.feature[tree, split]]].astype(int), int(forest.low[tree, split])
        is_inside = (low <= rank) & (rank <= low + int(forest.span[tree, split]))
        leaves[(leaves == forest.source[tree, split]) & is_inside] = split + 1
    return leaves


def slow_pulls(evidence, logits):
    f = expit(logits)
    by_status = {CASE: 1 - f, CLEARED: f, UNLABELLED: C * f * (1 - f) / (1 - C * f)}
    return evidence.weights * np.select(
        [evidence.status == each for each in by_status], [*by_status.values()]
    )


def slow_gain(is_inside, sides, pulls, prior):
    def spread(rows, pad):
        return np.sqrt((pulls[rows & (sides == UP)].sum() + pad) * (pulls[rows & (sides != UP)].sum() + pad))

    if is_inside.all() or not is_inside.any():
        return 0.0
    everyone = np.ones(len(sides), bool)
    return 8 * (spread(everyone, 2 * prior) - spread(is_inside, prior) - spread(~is_inside, prior))


def slow_gains(buckets, sides, pulls, prior):
    """Of one feature's every interval."""
    return [
        slow_gain((start <= buckets) & (buckets < stop), sides, pulls, prior) for start, stop in INTERVALS
    ]


def test_scores_and_traces_are_those_of_walking_each_tree(forest, evidence):
    leaves = np.array([slow_leaves(forest, tree, evidence.codes) for tree in range(forest.trees)])
    logits = np.take_along_axis(forest.value, leaves, axis=1).sum(axis=0)
    assert len(np.unique(logits)) > 100
    assert logits_of(forest, evidence.codes) == pytest.approx(logits)
    credit, reached = np.zeros((50, FEATURES)), np.empty(forest.trees, np.int64)
    for row in range(50):
        base = trace(forest, evidence.codes[row], credit[row], reached)
        assert base + credit[row].sum() == pytest.approx(logits[row])
        assert reached.tolist() == leaves[:, row].tolist()
    assert set(np.argsort(-np.abs(credit).sum(axis=0))[:2]) == {3, 35}


def test_pulls_are_weighted_gradients_and_each_leaf_takes_their_log_ratio(forest, evidence):
    logits, is_case = np.full(ROWS, -2.0), evidence.status == CASE
    for tree in range(1, forest.trees):
        pulls, leaves = slow_pulls(evidence, logits), slow_leaves(forest, tree, evidence.codes)
        up, down = (np.bincount(leaves, pulls * side) + GROWTH.leaf_prior for side in (is_case, ~is_case))
        assert forest.value[tree, : len(up)] == pytest.approx(GROWTH.rate * np.log(up / down))
        logits += forest.value[tree, leaves]
    odds, pulls = standing(forest, evidence)
    assert odds == pytest.approx(np.exp(logits))
    assert pulls == pytest.approx(slow_pulls(evidence, logits))


def test_the_best_interval_is_the_best_of_all_intervals(sample):
    buckets = np.random.default_rng(1).integers(BUCKETS, size=(len(sample.rows), LANES), dtype=np.uint8)
    rows, prior = np.arange(0, len(buckets), 2), 0.5 * sample.unit
    histogram = np.empty((2, BUCKETS + 1, LANES), np.int32)
    gains, choices = np.empty(LANES, np.float32), np.empty(LANES, np.int32)
    fill_histogram(histogram, buckets, sample.sides, sample.pulls, rows)
    best_intervals(histogram, prior, gains, choices)
    for lane in range(LANES):
        expected = slow_gains(buckets[rows, lane], sample.sides[rows], sample.pulls[rows], prior)
        assert gains[lane] == pytest.approx(max(expected), rel=1e-3)
        assert expected[choices[lane]] == pytest.approx(max(expected), rel=1e-3)


def test_significance_is_the_best_gain_over_that_of_noise(evidence, sample):
    edges = [*(np.arange(ORDERED_BUCKETS) * UNORDERED_EDGES[0] // ORDERED_BUCKETS), *UNORDERED_EDGES]
    buckets = np.digitize(RANK[evidence.codes[sample.rows]], edges) - 1
    best = [max(slow_gains(each, sample.sides, sample.pulls, 0.5 * sample.unit)) for each in buckets.T]
    noise = 2 * np.average(sample.pulls, weights=sample.pulls.astype(float))
    significance = feature_significance(evidence.codes, sample, 0.5)
    assert significance == pytest.approx(np.array(best) / noise, rel=1e-3)
    assert np.flatnonzero(significance > 2 * np.log(FEATURES) + 8).tolist() == [3, 35]


def test_a_grid_cuts_ordered_codes_into_even_buckets(evidence):
    features = np.array([3, 7, 35])
    grid = make_grid(evidence.codes, features, np.ones(ROWS), 5)
    assert (grid.ranks == RANK[evidence.codes[:, features]].T).all()
    for ranks, buckets, edges in zip(grid.ranks, grid.buckets.T, grid.edges, strict=True):
        assert (buckets == np.digitize(ranks, edges) - 1).all()
        inner = np.bincount(buckets)[1 : ORDERED_BUCKETS - 1]
        assert inner == pytest.approx(inner.mean(), rel=0.2)


def test_a_tree_always_takes_the_best_split_of_any_leaf(evidence, sample):
    grid = make_grid(evidence.codes, np.array([3, 7, 35]), np.ones(ROWS), 0)
    growth = GROWTH._replace(feature_share=1.0)
    splits, prior = shape_tree(grid, sample, growth, 0), growth.split_prior * sample.unit
    buckets, leaves = grid.buckets[sample.rows], np.zeros(len(sample.rows), int)

    def best_gain():
        groups = (leaves == leaf for leaf in np.unique(leaves))
        return max(
            max(slow_gains(column, sample.sides[rows], sample.pulls[rows], prior))
            for rows in groups
            for column in buckets[rows].T
        )

    assert len(splits) > 3
    for number, (leaf, slot, low, high) in enumerate(splits):
        ranks, rows = grid.ranks[slot, sample.rows], leaves == leaf
        is_inside = (low <= ranks) & (ranks <= high)
        gain = slow_gain(is_inside[rows], sample.sides[rows], sample.pulls[rows], prior)
        assert gain == pytest.approx(best_gain(), rel=1e-3)
        assert gain > growth.least_gain * dispersion(sample)
        leaves[rows & is_inside] = number + 1


def test_a_draw_keeps_each_sides_pull(evidence):
    pulls, is_case = standing(START, evidence)[1], evidence.status == CASE
    draws = [draw(evidence.status, pulls, 300, 0.7, seed << 32) for seed in range(200)]
    sums = [np.bincount(each.sides, each.pulls) / each.unit for each in draws]
    assert np.mean(sums, axis=0) == pytest.approx([pulls[~is_case].sum(), pulls[is_case].sum()], rel=0.02)
    assert np.mean([len(each.rows) for each in draws]) == pytest.approx(300, rel=0.05)


def test_admitted_records_stand_for_those_that_were_passed_over():
    logits, typical, bar = np.random.default_rng(2).normal(-7, 2, 50_000), 0.005, 100.0
    times_typical = expit(logits) / typical
    stands_for = np.maximum(3, bar / (1 + np.sqrt(times_typical) + times_typical))
    expected = np.flatnonzero([uniform(9 + row) < 3 / each for row, each in enumerate(stands_for)])
    rows, weights = admit(logits, 3.0, typical, bar, 9, len(logits))
    assert rows.tolist() == expected.tolist()
    assert weights == pytest.approx(stands_for[rows])
    assert weights.sum() == pytest.approx(3 * len(logits), rel=0.05)
    assert admit(logits, 3.0, typical, bar, 9, 10)[0].tolist() == expected[:10].tolist()


def test_thinning_a_store_keeps_its_rows_whole_and_their_total_priority(evidence):
    store, importance = Store(ROWS, FEATURES), np.random.default_rng(3).lognormal(0, 2, ROWS)
    keys = np.arange(ROWS)
    store.add(Rows(keys.astype(np.uint64), keys, evidence.status, evidence.weights, evidence.codes))
    priorities = evidence.weights * importance
    bar = store.thin(importance, 1000, 0)
    assert bar == pytest.approx(brentq(lambda bar: np.minimum(priorities / bar, 1).sum() - 1000, 1e-9, 1e9))
    kept = store.rows.times_ms
    assert len(set(kept)) == store.size == pytest.approx(1000, abs=1)
    assert set(np.flatnonzero(priorities >= bar)) <= set(kept)
    assert (store.rows.codes == evidence.codes[kept]).all()
    assert store.rows.weights @ importance[kept] == pytest.approx(priorities.sum(), abs=bar)


def test_calibration_finds_the_line_that_a_general_solver_finds(forest, evidence):
    histogram, logits = np.zeros(calibration.SHAPE), logits_of(forest, evidence.codes)
    calibration.note_test(histogram, forest, evidence, np.ones(ROWS, bool))
    binned = np.floor(logits * 4) / 4 + 1 / 8

    def loss(line):
        f = expit(line[0] * binned + line[1])
        likelihood = np.select([evidence.status == CASE, evidence.status == CLEARED], [f, 1 - f], 1 - C * f)
        return -evidence.weights @ np.log(likelihood) + 25 * (line[0] - 1) ** 2 + line[1] ** 2

    slope, shift = minimize(loss, [1.0, 0.0]).x
    assert slope > 1.1  # one round leaves the scores too timid
    corrected = logits_of(calibration.calibrated(forest, histogram, C), evidence.codes)
    assert corrected == pytest.approx(slope * logits + shift, abs=1e-3)
