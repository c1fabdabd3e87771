import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import average_precision_score, confusion_matrix, roc_auc_score

from ccrwatch.model.evaluation.bands import CALIBRATION_EDGES, Bands
from ccrwatch.model.evaluation.confusion import Confusion
from ccrwatch.model.evaluation.intervals import auc_estimate, average_precision_estimate, proportion
from ccrwatch.model.evaluation.ranks import Ranking
from ccrwatch.model.sampling.delay import arrived_shares


def scores(seed, decimals=1):
    rng = np.random.default_rng(seed)
    return rng.normal(1.2, 1, 60).round(decimals), rng.normal(0, 1, 900).round(decimals)


def ranked(cases, others, weight=1.0):
    ranking = Ranking(cases)
    for part in np.array_split(others, 4):
        ranking.add_others(part, weight)
    return ranking


@pytest.mark.parametrize("decimals", [0, 1, 9])
@pytest.mark.parametrize("weight", [1.0, 40.0])
def test_auc_and_average_precision_equal_scikit_learns_with_ties_and_weights(decimals, weight):
    cases, others = scores(0, decimals)
    is_case = np.r_[np.ones(len(cases)), np.zeros(len(others))]
    given = {
        "y_true": is_case,
        "y_score": np.r_[cases, others],
        "sample_weight": np.where(is_case, 1, weight),
    }
    ranking = ranked(cases, others, weight)
    assert ranking.auc == pytest.approx(roc_auc_score(**given), abs=1e-12)
    assert ranking.average_precision == pytest.approx(average_precision_score(**given), abs=1e-12)
    caught, false_alerts = ranking.corners(1000)
    area = np.trapezoid(caught / len(cases), false_alerts / (weight * len(others)))
    assert area == pytest.approx(ranking.auc)


def test_the_error_of_auc_is_delongs_from_every_pair():
    cases, others = scores(1)
    wins = (cases[:, None] > others) + (cases[:, None] == others) / 2
    variance = wins.mean(axis=1).var(ddof=1) / len(cases) + wins.mean(axis=0).var(ddof=1) / len(others)
    assert ranked(cases, others).auc_error == pytest.approx(np.sqrt(variance))


def test_intervals_of_auc_and_average_precision_mostly_hold_the_long_run_value():
    rng = np.random.default_rng(0)
    long_run = ranked(rng.normal(1.2, 1, 20_000), rng.normal(0, 1, 300_000))
    rankings = [ranked(*scores(seed, 9)) for seed in range(300)]
    for estimate, value in [
        (auc_estimate, long_run.auc),
        (average_precision_estimate, long_run.average_precision),
    ]:
        held = np.mean([each["low"] <= value <= each["high"] for each in map(estimate, rankings)])
        assert 0.9 < held < 0.995


def test_a_perfect_ranking_of_few_cases_still_has_a_wide_interval():
    estimate = auc_estimate(ranked(np.array([5.0, 6.0]), np.zeros(100)))
    assert estimate["value"] == estimate["high"] == 1
    assert estimate["low"] < 0.5


def test_there_is_no_estimate_without_cases():
    ranking = ranked(np.zeros(0), np.ones(8))
    assert auc_estimate(ranking) is average_precision_estimate(ranking) is proportion(0, 0) is None


@pytest.mark.parametrize(("hits", "misses"), [(0, 9), (3, 40), (12, 0)])
def test_a_proportion_has_wilsons_interval(hits, misses):
    estimate, expected = (
        proportion(hits, misses),
        binomtest(hits, hits + misses).proportion_ci(method="wilson"),
    )
    assert (estimate["low"], estimate["high"]) == pytest.approx(tuple(expected))


def test_weighted_misses_lower_a_proportion_without_feigning_more_evidence():
    weighted, counted = proportion(50, 5, miss_weight=10), proportion(50, 50)
    assert weighted["value"] == pytest.approx(0.5)
    assert weighted["low"] < counted["low"] < counted["high"] < weighted["high"]


def test_bands_count_as_a_histogram_does():
    values = np.r_[np.random.default_rng(0).random(500) ** 8, 0, 0.1, 1]
    bands = Bands(CALIBRATION_EDGES)
    bands.add_cases(values[:100])
    bands.add_others(values[100:], 3.0)
    assert bands.cases.tolist() == np.histogram(values[:100], CALIBRATION_EDGES)[0].tolist()
    assert bands.others.tolist() == (3 * np.histogram(values[100:], CALIBRATION_EDGES)[0]).tolist()
    assert bands.score_sums.sum() == pytest.approx(values[:100].sum() + 3 * values[100:].sum())


def test_the_confusion_matrix_equals_scikit_learns():
    is_case, is_alert = np.random.default_rng(0).random((2, 200)) < 0.3
    passed, false_alerts, missed, caught = confusion_matrix(is_case, is_alert).ravel()
    confusion = Confusion.of((is_case & is_alert).sum(), is_alert.sum(), is_case.sum(), 200)
    assert confusion == (caught, false_alerts, missed, passed)
    assert confusion.rates() == pytest.approx(
        {
            "tpr": is_alert[is_case].mean(),
            "fpr": is_alert[~is_case].mean(),
            "specificity": 1 - is_alert[~is_case].mean(),
            "accuracy": (is_alert == is_case).mean(),
        }
    )


def test_recent_records_have_had_fewer_of_their_labels():
    assert arrived_shares(np.array([0, 75, 100]), np.array([10, 40, 20, 30]), 100).tolist() == [1, 0.5, 0]
