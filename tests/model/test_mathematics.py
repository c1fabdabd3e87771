import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from ccrwatch.model.core import arithmetic
from ccrwatch.model.core.objective import CASE, CLEARED, UNLABELLED, logit_gradient, loss
from ccrwatch.model.core.statistics import StatisticsBuilder
from ccrwatch.model.evaluation.drift import no_longer_set_aside, population_stability
from ccrwatch.model.evaluation.ranks import Ranking


@given(st.floats(-700, 700))
def test_exp_and_log_agree_with_numpy(x):
    assert arithmetic.exp(x) == pytest.approx(np.exp(x), rel=1e-15)
    assert arithmetic.log(np.exp(x)) == pytest.approx(np.log(np.exp(x)), rel=1e-15, abs=1e-30)


def test_uniform_numbers_are_even_and_unrelated():
    draws = np.array([arithmetic.uniform(counter) for counter in range(20_000)])
    assert np.histogram(draws, 10, (0, 1))[0] == pytest.approx(2000, rel=0.08)
    assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 0.03


@given(st.sampled_from([UNLABELLED, CASE, CLEARED]), st.floats(-10, 10), st.floats(0.05, 1))
def test_the_gradient_matches_finite_differences(status, logit, c):
    above, below = (loss(status, arithmetic.sigmoid(logit + step), c) for step in (1e-5, -1e-5))
    gradient = logit_gradient(status, arithmetic.sigmoid(logit), c)
    assert gradient == pytest.approx((above - below) / 2e-5, abs=1e-6)


def statistics_of(codes, parts=1):
    builder = StatisticsBuilder(codes.shape[1])
    for part in np.array_split(codes, parts):
        builder.add(part)
    return builder.build()


@given(st.integers(0, 1000), st.integers(1, 9))
def test_statistics_match_numpy_however_the_records_are_cut(seed, parts):
    rng = np.random.default_rng(seed)
    codes = np.ascontiguousarray(rng.integers(0, 256, (200, 6), np.uint8)[:, rng.integers(6, size=20)])
    codes[rng.integers(200), rng.integers(20)] ^= 1  # a copy but for one record
    codes[:, 3], codes[:, -2:] = 201, 0
    statistics, codes = statistics_of(codes, parts), codes[:, :-2]
    values = np.where(codes > 200, 0, codes)
    assert statistics.moments[0] == pytest.approx(values.mean(axis=0))
    assert statistics.moments[1] == pytest.approx(values.std(axis=0, ddof=1))
    firsts = np.unique(codes, axis=1, return_index=True)[1]
    assert statistics.kept.tolist() == sorted(set(firsts) - {3})
    assert statistics.constant.tolist() == [3]


def test_drift_points_at_what_has_changed():
    rng = np.random.default_rng(0)
    before, after = (rng.integers(1, 201, (5000, 5), np.uint8) for _ in range(2))
    for codes in (before, after):
        codes[:, 3], codes[:, 4] = 201, codes[:, 0]
    statistics = statistics_of(before)
    assert [len(each) for each in no_longer_set_aside(statistics, after)] == [0, 0]
    after[:, 1] //= 2
    after[7, 3:] = 252
    stability = population_stability(statistics.counts, statistics_of(after).counts)
    assert stability[1] > 1 > 0.02 > stability[[0, 2]].max()
    assert [each.tolist() for each in no_longer_set_aside(statistics, after)] == [[3], [4]]


@given(st.integers(0, 1000), st.sampled_from([1.0, 10.0]))
def test_ranks_agree_with_scikit_learn_with_ties_and_weights(seed, weight):
    rng = np.random.default_rng(seed)
    is_case = np.arange(300) < 30
    scores, weights = (rng.normal(size=300) + is_case).round(1), np.where(is_case, 1, weight)
    ranking = Ranking(scores[is_case])
    for part in np.array_split(scores[~is_case], 3):
        ranking.add_others(part, weight)
    assert ranking.auc == pytest.approx(roc_auc_score(is_case, scores))
    assert ranking.average_precision == pytest.approx(
        average_precision_score(is_case, scores, sample_weight=weights)
    )
