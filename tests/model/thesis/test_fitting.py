import re

import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import roc_auc_score

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.learners.thesis.offline.confidence import best_shrinkage
from ccrwatch.model.learners.thesis.offline.sample import draw_sample
from ccrwatch.model.learners.thesis.offline.selection import chi_squared, top_slots
from ccrwatch.model.learners.thesis.offline.validation import Trial, best_trial
from ccrwatch.worker.jobs.thesis import fit_thesis
from tests.model.thesis.histories import draw_labels, history_of, saturating, thesis_example


def fit(stream, c=None, method="thesis", history=None, **options):
    learner, notes = fit_thesis(method, history or history_of(stream), c, 0, options)
    return learner, "\n".join(notes)


def test_example_1_ranks_as_well_as_the_true_theta_and_its_scores_add_up_to_the_cases():
    learner, _ = fit(thesis_example(90_000, 10, 0.1, -15, 10, 0), radius=50.0, passes=4)
    test = thesis_example(200_000, 10, 0.1, -15, 10, 1)
    scores = special.expit(learner.predictor.score(test.codes))
    assert roc_auc_score(test.is_case, scores) == pytest.approx(
        roc_auc_score(test.is_case, test.f), abs=0.005
    )
    assert scores.sum() == pytest.approx(test.f.sum(), rel=0.15)


@pytest.mark.parametrize("c", [0.5, 0.7, 0.9])
def test_c_is_recovered_where_f_saturates(c):
    learner, _ = fit(saturating(30_000, c, 0, middle=150), radius=30.0, c_prior=(1, 1), passes=30)
    assert learner.summary().c == pytest.approx(c, abs=0.05)


def test_the_prior_counts_once_so_that_data_overrule_it():
    learner, _ = fit(saturating(30_000, 0.6, 0, middle=150), radius=30.0, passes=30)
    assert learner.summary().c == pytest.approx(0.6, abs=0.05)


def test_a_c_that_the_prior_rules_out_is_reported():
    _, notes = fit(saturating(30_000, 0.15, 0, slope=0.3, middle=100), radius=30.0, passes=30)
    assert "c is as low as its prior allows" in notes


@pytest.mark.parametrize(
    ("link", "function", "slope"), [("logit", special.expit, 0.06), ("probit", special.ndtr, 0.03)]
)
@pytest.mark.parametrize(
    ("sampled", "options"), [(1, {}), (0.1, {}), (1, {"undersample": 10_000}), (1, {"case_every": 3})]
)
def test_scores_are_real_probabilities_however_the_data_are_sampled(link, function, slope, sampled, options):
    stream = saturating(100_000, 0.8, 0, link=function, slope=slope, middle=230)
    history = history_of(stream, sampled=sampled)
    learner, _ = fit(stream, 0.8, history=history, radius=30.0, link=link, passes=4, **options)
    scores = special.expit(learner.predictor.score(stream.codes))
    for rows in (stream.f > 0.05, stream.f <= 0.05):
        assert scores[rows].sum() == pytest.approx(stream.f[rows].sum(), rel=0.2)


def test_the_grid_widens_until_the_best_lambda_is_inside_it():
    learner, notes = fit(saturating(5000, 0.9, 0, slope=0.3, middle=120), 0.9, passes=6)
    grid = [float(radius) for radius in re.findall(r"([\d.]+): 0\.\d+", notes)]
    assert "9-fold" in notes
    assert grid[0] < learner.model.settings.radius < grid[-1]
    assert grid[-1] > 8


def test_lambda_goes_by_auc_and_the_likelihood_settles_a_tie():
    trials = [Trial(1, 0.9, 3.0), Trial(2, 0.9005, 2.0), Trial(4, 0.9, 1.0), Trial(8, 0.8, 0.5)]
    assert best_trial(trials).radius == 4


def test_many_noisy_features_do_not_make_scores_overconfident():
    stream, test = (saturating(20_000, 0.9, seed, features=200, slope=0.03, middle=300) for seed in (0, 1))
    learner, notes = fit(stream, radius=200.0, passes=2)
    scores = special.expit(learner.predictor.score(test.codes))
    top = np.argsort(-scores)[:400]
    assert "logits are scaled" in notes
    assert scores[top].mean() < 2 * test.f[top].mean()
    assert scores.sum() == pytest.approx(test.f.sum(), rel=0.25)


@pytest.mark.parametrize("spread", [1, 3])
def test_shrinkage_undoes_logits_that_spread_too_far(spread):
    stream = saturating(50_000, 0.9, 0, slope=0.04, middle=230)
    logits = spread * special.logit(stream.f)
    found = best_shrinkage(logits[stream.labelled], logits[~stream.labelled][::5], 0.2, 0.9)
    assert found == pytest.approx(1 / spread, rel=0.08)


def two_types(seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(1, 201, (40_000, 3), dtype=np.uint8)
    chances = special.expit(0.15 * (codes[:, :2] - 150.0))
    kind = np.where(rng.random(len(codes)) < 0.5, 1, 2)
    f = chances[np.arange(len(codes)), kind - 1]
    codes[np.arange(len(codes)), 2 - kind] = 1  # each type has its own feature
    stream = draw_labels(codes, f, np.where(kind == 1, 0.5, 0.9), rng)
    case_types = np.where(stream.labelled, np.array([b"", b"A1", b"B2"])[kind], b"")
    return stream, history_of(stream, case_types)


def test_each_case_type_gets_its_own_c():
    stream, history = two_types(0)
    learner, notes = fit(stream, history=history, radius=40.0, c_per_type=True, c_prior=(1, 1))
    found = {name: float(c) for name, c in re.findall(r"c of type (\w+) = ([\d.]+)", notes)}
    assert found == pytest.approx({"A1": 0.5, "B2": 0.9}, abs=0.06)
    scores = special.expit(learner.predictor.score(stream.codes))
    for rows in (stream.codes[:, :2] > 1).T:
        assert scores[rows].sum() == pytest.approx(stream.f[rows].sum(), rel=0.1)


def test_a_known_c_per_type_weighs_its_cases():
    stream, history = two_types(1)
    learner, _ = fit(stream, history=history, radius=40.0, type_c="a1=0.5, B2=0.9", passes=1)
    assert learner.summary().c == pytest.approx(0.7, abs=0.02)
    assert learner.type_weights["A1"] / learner.type_weights["B2"] == pytest.approx(0.9 / 0.5)


def test_chi_squared_matches_scipy():
    table = np.array([[5, 9, 30, 2], [400, 380, 350, 90]])
    expected = stats.chi2_contingency(table)
    assert chi_squared(table) == pytest.approx((expected.statistic, expected.dof))


def test_chi_squared_finds_a_trend_a_bump_and_a_letter_and_is_not_fooled_by_one_rare_code():
    rng = np.random.default_rng(0)
    codes = rng.integers(1, 201, (30_000, 40), dtype=np.uint8)
    codes[rng.random(len(codes)) < 0.05, 30] = 203
    logits = -6 + codes[:, 7] / 150 + (np.abs(codes[:, 19] - 100.0) < 20) + 1.5 * (codes[:, 30] == 203)
    stream = draw_labels(codes, special.expit(logits), 1.0, rng)
    codes[np.flatnonzero(stream.labelled)[:2], 2] = 252
    sample = draw_sample(history_of(stream), 30_000, rng)
    assert top_slots(sample, np.arange(40), 3).tolist() == [7, 19, 30]


def test_a_sample_holds_every_case_and_an_even_spread_of_the_rest():
    stream = saturating(50_000, 0.9, 0)
    sample = draw_sample(history_of(stream), 2000, np.random.default_rng(0))
    assert sorted(sample.examples.keys[sample.cases]) == np.flatnonzero(stream.labelled).tolist()
    assert len(set(sample.examples.keys[sample.others])) == 2000
    assert stats.kstest(sample.examples.keys[sample.others] / 50_000, "uniform").pvalue > 0.01
    assert sample.undersampling == pytest.approx(2000 / (~stream.labelled).sum())


def test_labels_that_have_nothing_to_do_with_the_features_bring_a_warning():
    _, notes = fit(saturating(20_000, 0.05, 0, slope=0), passes=1, folds=3)
    assert "about as well as chance" in notes


@pytest.mark.parametrize("method", ["thesis", "em", "gibbs"])
def test_one_case_is_enough_for_finite_scores(method):
    stream = saturating(50, 1, 0)
    learner, _ = fit(stream._replace(labelled=np.arange(50) == 3), method=method)
    assert np.isfinite(learner.predictor.score(stream.codes)).all()


@pytest.mark.parametrize(
    ("method", "c", "options", "message"),
    [
        ("em", None, {"link": "probit"}, "--link goes with --method thesis"),
        ("thesis", None, {"draws": 500}, "--draws goes with --method gibbs"),
        ("thesis", 0.5, {"c_per_type": True}, "which --c fixes"),
        ("thesis", None, {"radius": 3.0, "folds": 4}, "which --lambda fixes"),
        ("thesis", 1.0, {"score": "unlabelled"}, "needs c below 1"),
        ("thesis", None, {"type_c": "N9=2"}, "like N9=0.5"),
        ("thesis", None, {"type_c": "N9=0.5", "radius": 3.0}, "no case of that type"),
        ("thesis", None, {"c_per_type": True, "radius": 3.0}, "none has one"),
    ],
)
def test_options_that_cannot_work_are_refused(method, c, options, message):
    with pytest.raises(InputError, match=message):
        fit(saturating(500, 0.9, 0), c, method, **options)
