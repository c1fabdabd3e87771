"""Each kernel of the default learner beside a slow, obvious version."""

import numpy as np
import pytest
from scipy.optimize import brentq, minimize
from scipy.special import expit, logit

from ccrwatch.model.core.objective import CASE, CLEARED, UNLABELLED
from ccrwatch.model.learners.boosted import traits
from ccrwatch.model.learners.boosted.blending import fit_blend, prior_blend
from ccrwatch.model.learners.boosted.ensemble import Ensemble, Evaluator
from ccrwatch.model.learners.boosted.forecasts import PARTS, Forecaster, Parts, forecast_logits
from ccrwatch.model.learners.boosted.linear import fit_linear
from ccrwatch.model.learners.boosted.settings import DEFAULTS
from ccrwatch.model.learners.boosted.trees.forest import ORDERED_RANKS, RANK, constant_forest, join, trace
from ccrwatch.model.learners.boosted.trees.gradients import (
    Evidence,
    dispersion,
    odds_and_gradients,
    subsample,
)
from ccrwatch.model.learners.boosted.trees.grid import make_grid
from ccrwatch.model.learners.boosted.trees.growing import grow
from ccrwatch.model.learners.boosted.trees.screening import chi_squared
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
START, GROWTH = constant_forest(-2.0), DEFAULTS.growth


def at_start(evidence):
    return odds_and_gradients(np.full(ROWS, -2.0), evidence)


@pytest.fixture(scope="module")
def evidence():
    """Cases gather where feature 3 is high and feature 35 is a top value or an error."""
    rng = np.random.default_rng(0)
    codes = rng.integers(256, size=(ROWS, FEATURES), dtype=np.uint8)
    logits = -4 + 2.5 * (codes[:, 3] > 150) + 2.5 * (codes[:, 35] > 200)
    status = np.where(rng.random(ROWS) < expit(logits), CASE, rng.choice([UNLABELLED, CLEARED], ROWS))
    return Evidence(codes, status.astype(np.uint8), rng.uniform(1, 3, ROWS), C, FEATURES)


@pytest.fixture(scope="module")
def sample(evidence):
    return subsample(evidence.status, at_start(evidence)[1], 1500, 1.0, 0)


@pytest.fixture(scope="module")
def forest(evidence):
    odds, gradients = at_start(evidence)
    grid = make_grid(evidence.codes, np.arange(FEATURES), gradients, 0)
    return join(START, grow(evidence, odds, gradients, grid, GROWTH, 0))


def slow_leaves(forest, tree, codes):
    leaves = np.zeros(len(codes), int)
    for split in range(forest.splits[tree]):
        rank, low = RANK[codes[:, forest.feature[tree, split]]].astype(int), int(forest.low[tree, split])
        is_inside = (low <= rank) & (rank <= low + int(forest.span[tree, split]))
        leaves[(leaves == forest.source[tree, split]) & is_inside] = split + 1
    return leaves


def slow_gradients(evidence, logits):
    f = expit(logits)
    by_status = {CASE: 1 - f, CLEARED: f, UNLABELLED: C * f * (1 - f) / (1 - C * f)}
    return evidence.weights * np.select(
        [evidence.status == each for each in by_status], [*by_status.values()]
    )


def slow_gain(is_inside, sides, gradients, prior):
    def spread(rows, pad):
        return np.sqrt(
            (gradients[rows & (sides == UP)].sum() + pad) * (gradients[rows & (sides != UP)].sum() + pad)
        )

    if is_inside.all() or not is_inside.any():
        return 0.0
    everyone = np.ones(len(sides), bool)
    return 8 * (spread(everyone, 2 * prior) - spread(is_inside, prior) - spread(~is_inside, prior))


def slow_gains(buckets, sides, gradients, prior):
    """Of one feature's every interval."""
    return [
        slow_gain((start <= buckets) & (buckets < stop), sides, gradients, prior) for start, stop in INTERVALS
    ]


def test_scores_and_traces_are_those_of_walking_each_tree(forest, evidence):
    leaves = np.array([slow_leaves(forest, tree, evidence.codes) for tree in range(forest.trees)])
    logits = np.take_along_axis(forest.value, leaves, axis=1).sum(axis=0)
    assert len(np.unique(logits)) > 100
    assert Ensemble(forest).logits(evidence.codes) == pytest.approx(logits)
    credit, reached = np.zeros((50, FEATURES)), np.empty(forest.trees, np.int64)
    for row in range(50):
        base = trace(forest, evidence.codes[row], credit[row], reached)
        assert base + credit[row].sum() == pytest.approx(logits[row])
        assert reached.tolist() == leaves[:, row].tolist()
    assert set(np.argsort(-np.abs(credit).sum(axis=0))[:2]) == {3, 35}


@pytest.mark.parametrize("records", [0, 1, 3, 127, 129, 1024, 1026])
def test_a_score_has_the_same_bits_in_a_block_of_any_length(forest, evidence, records):
    uneven = forest._replace(splits=np.minimum(forest.splits, np.arange(forest.trees)))
    leaves = [slow_leaves(uneven, tree, evidence.codes[:records]) for tree in range(forest.trees)]
    expected = sum(values[reached] for values, reached in zip(forest.value, leaves, strict=True))
    assert Ensemble(uneven).logits(evidence.codes[:records]).tolist() == expected.tolist()


def test_gradients_are_weighted_and_each_leaf_takes_their_log_ratio(forest, evidence):
    logits, is_case = np.full(ROWS, -2.0), evidence.status == CASE
    for tree in range(1, forest.trees):
        gradients, leaves = slow_gradients(evidence, logits), slow_leaves(forest, tree, evidence.codes)
        up, down = (np.bincount(leaves, gradients * side) + GROWTH.leaf_prior for side in (is_case, ~is_case))
        assert forest.value[tree, : len(up)] == pytest.approx(GROWTH.rate * np.log(up / down))
        logits += forest.value[tree, leaves]
    odds, gradients = odds_and_gradients(Ensemble(forest).logits(evidence.codes), evidence)
    assert odds == pytest.approx(np.exp(logits))
    assert gradients == pytest.approx(slow_gradients(evidence, logits))


def test_the_best_interval_is_the_best_of_all_intervals(sample):
    buckets = np.random.default_rng(1).integers(BUCKETS, size=(len(sample.rows), LANES), dtype=np.uint8)
    rows, prior = np.arange(0, len(buckets), 2), 0.5 * sample.unit
    histogram = np.empty((2, BUCKETS + 1, LANES), np.int32)
    gains, choices = np.empty(LANES, np.float32), np.empty(LANES, np.int32)
    fill_histogram(histogram, buckets, sample.sides, sample.gradients, rows)
    best_intervals(histogram, prior, gains, choices)
    for lane in range(LANES):
        expected = slow_gains(buckets[rows, lane], sample.sides[rows], sample.gradients[rows], prior)
        assert gains[lane] == pytest.approx(max(expected), rel=1e-3)
        assert expected[choices[lane]] == pytest.approx(max(expected), rel=1e-3)


def test_significance_is_the_best_gain_over_that_of_noise(evidence, sample):
    edges = [*(np.arange(ORDERED_BUCKETS) * UNORDERED_EDGES[0] // ORDERED_BUCKETS), *UNORDERED_EDGES]
    buckets = np.digitize(RANK[evidence.codes[sample.rows]], edges) - 1
    best = [max(slow_gains(each, sample.sides, sample.gradients, 0.5 * sample.unit)) for each in buckets.T]
    noise = 2 * np.average(sample.gradients, weights=sample.gradients.astype(float))
    significance = chi_squared(evidence.codes, FEATURES, sample, 0.5)
    assert significance == pytest.approx(np.array(best) / noise, rel=1e-3)
    assert np.flatnonzero(significance > 2 * np.log(FEATURES) + 8).tolist() == [3, 35]


def test_a_features_significance_is_the_same_wherever_it_lies_in_a_wide_record(evidence, sample):
    narrow = chi_squared(evidence.codes, FEATURES, sample, 0.5)
    wide = chi_squared(np.tile(evidence.codes, 21), 21 * FEATURES, sample, 0.5)
    assert wide.tolist() == 21 * narrow.tolist()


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
    splits, prior = shape_tree(grid, sample, GROWTH, 0), GROWTH.split_prior * sample.unit
    buckets, leaves = grid.buckets[sample.rows], np.zeros(len(sample.rows), int)

    def best_gain():
        groups = (leaves == leaf for leaf in np.unique(leaves))
        return max(
            max(slow_gains(column, sample.sides[rows], sample.gradients[rows], prior))
            for rows in groups
            for column in buckets[rows].T
        )

    assert len(splits) > 3
    for number, (leaf, slot, low, high) in enumerate(splits):
        ranks, rows = grid.ranks[slot, sample.rows], leaves == leaf
        is_inside = (low <= ranks) & (ranks <= high)
        gain = slow_gain(is_inside[rows], sample.sides[rows], sample.gradients[rows], prior)
        assert gain == pytest.approx(best_gain(), rel=1e-3)
        assert gain > GROWTH.least_gain * dispersion(sample)
        leaves[rows & is_inside] = number + 1


def test_a_subsample_keeps_each_sides_gradient(evidence):
    gradients, is_case = at_start(evidence)[1], evidence.status == CASE
    draws = [subsample(evidence.status, gradients, 300, 0.7, seed << 32) for seed in range(200)]
    sums = [np.bincount(each.sides, each.gradients) / each.unit for each in draws]
    assert np.mean(sums, axis=0) == pytest.approx(
        [gradients[~is_case].sum(), gradients[is_case].sum()], rel=0.02
    )
    assert np.mean([len(each.rows) for each in draws]) == pytest.approx(300, rel=0.05)


def test_thinning_a_store_keeps_its_rows_whole_and_their_total_priority(evidence):
    store, importance = Store(ROWS, FEATURES), np.random.default_rng(3).lognormal(0, 2, ROWS)
    keys = np.arange(ROWS)
    store.add(Rows(keys.astype(np.uint64), keys, evidence.status, evidence.weights, evidence.codes))
    priorities = evidence.weights * importance
    threshold = store.thin(importance, 1000, 0)
    assert threshold == pytest.approx(
        brentq(lambda threshold: np.minimum(priorities / threshold, 1).sum() - 1000, 1e-9, 1e9)
    )
    kept = store.rows.times_ms
    assert len(set(kept)) == store.size == pytest.approx(1000, abs=1)
    assert set(np.flatnonzero(priorities >= threshold)) <= set(kept)
    assert (store.rows.codes == evidence.codes[kept]).all()
    assert store.rows.weights @ importance[kept] == pytest.approx(priorities.sum(), abs=threshold)


def slow_loss(evidence, logits):
    f = expit(logits)
    likelihood = np.select([evidence.status == CASE, evidence.status == CLEARED], [f, 1 - f], 1 - C * f)
    return -evidence.weights @ np.log(likelihood)


def regression(evidence, features, ridge):
    narrow = evidence._replace(codes=evidence.codes.take(features, axis=1), features=len(features))
    return fit_linear(narrow, np.array(features), -2.0, ridge, 60)


def test_the_regression_is_the_one_that_a_general_solver_finds(evidence):
    slopes = np.pad(logit((np.arange(ORDERED_RANKS) + 0.5) / ORDERED_RANKS) / 1.8, (0, 256 - ORDERED_RANKS))
    by_rank = np.column_stack([slopes, 2.5 * np.eye(256)[:, ORDERED_RANKS:]])
    terms = np.hstack([by_rank[RANK[evidence.codes[:, feature]]] for feature in (3, 35)])

    def loss_and_gradient(point):
        logits = point[0] + terms @ point[1:]
        residuals = slow_gradients(evidence, logits) * np.where(evidence.status == CASE, -1, 1)
        gradient = np.append(residuals.sum(), residuals @ terms + 20 * point[1:])
        return slow_loss(evidence, logits) + 10 * point[1:] @ point[1:], gradient

    best = minimize(loss_and_gradient, np.zeros(1 + terms.shape[1]), jac=True, method="L-BFGS-B", tol=1e-12).x
    linear = regression(evidence, [3, 35], 20.0)
    logits = Ensemble(constant_forest(0.0), linear).logits(evidence.codes)
    assert logits == pytest.approx(best[0] + terms @ best[1:], abs=0.01)
    assert linear.intercept == pytest.approx(np.average(logits, weights=evidence.weights))


def test_the_blend_is_the_one_that_a_general_solver_finds(forest, evidence):
    parts = Parts(forest, *(regression(evidence, [3, 35], ridge) for ridge in (300.0, 3.0)))
    tested = evidence._replace(codes=np.pad(evidence.codes, ((0, 0), (0, PARTS))))
    Forecaster(parts, FEATURES).fill_in(tested.codes)
    forecasts, prior = forecast_logits(tested.codes, np.arange(ROWS)), prior_blend(DEFAULTS)

    def loss(blend):
        off = blend - prior
        penalty = (
            50 * off[:3].sum() ** 2 + DEFAULTS.linear_share_precision * off[1:3] @ off[1:3] + off[3] ** 2
        )
        return slow_loss(evidence, forecasts @ blend[:3] + blend[3]) + penalty / 2

    best = minimize(loss, prior, bounds=[(0.1, None), (0, None), (0, None), (None, None)]).x
    blend = fit_blend(prior, tested, np.zeros(ROWS, np.int64), DEFAULTS, 0)
    assert blend == pytest.approx(best, abs=0.1)  # it is fitted on a subsample
    assert np.abs(best - prior).max() > 0.5
    assert blend.of(parts).logits(evidence.codes) == pytest.approx(blend.logits(forecasts), abs=0.15)


def test_a_patch_lifts_only_lower_logits_and_explanations_still_add_up(forest, evidence):
    plain = Ensemble(forest, regression(evidence, [3, 7], 20.0))
    patch = forest.take(np.arange(forest.trees) == 1)
    patch.value[:] -= 3.5
    low, floor = plain.logits(evidence.codes), Ensemble(patch).logits(evidence.codes)
    assert 0.1 < np.mean(floor > low) < 0.9
    evaluator = Evaluator(plain._replace(patch=patch), np.arange(FEATURES))
    logits = evaluator(evidence.codes)
    assert logits == pytest.approx(np.maximum(low, (15 * floor + low) / 16))
    explained = [base + each.sum() for base, each in map(evaluator.explain, evidence.codes[:100])]
    assert explained == pytest.approx(logits[:100])


def test_a_scan_gives_the_best_likelihood_ratio_of_any_window_and_number_of_cases(evidence, sample):
    cases = np.flatnonzero(evidence.status == CASE)[:20]
    ratios, windows = traits.scan(evidence.codes, FEATURES, cases, sample)
    for feature in range(FEATURES):
        cells = traits.CELL_OF_CODE[evidence.codes[:, feature]]
        inside = (traits.WINDOWS[:, :1] <= cells) & (cells < traits.WINDOWS[:, 1:])
        steps = np.floor(512 * np.average(inside[:, sample.rows], axis=1, weights=sample.gradients))
        share = ((steps + 1.5) / 512 + 2 / (len(sample.rows) + 1))[:, None]
        terms = np.log(np.where(inside[:, cases], 0.7 / share, 0.3 / (1 - share)))
        best = np.maximum(terms.cumsum(axis=1).max(axis=1), 0)
        assert [ratios[feature], best[windows[feature]]] == pytest.approx([best.max()] * 2, abs=1e-3)
