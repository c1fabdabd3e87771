from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from statsmodels.discrete.discrete_model import Logit
from statsmodels.stats.outliers_influence import variance_inflation_factor

from ccrwatch.model.core.objective import CASE, CLEARED
from ccrwatch.model.sampling.history import Thinning
from ccrwatch.model.search.selection.collinearity import belsley_suspects, decompose
from ccrwatch.model.search.selection.comparison import compare, fold_errors
from ccrwatch.model.search.selection.greedy import add_del, stepwise
from ccrwatch.model.search.selection.newton import irls, terms, with_intercept
from ccrwatch.model.search.selection.problem import Penalties, Problem
from ccrwatch.model.search.selection.selectors import SELECTORS

TRUE = (2, 9, 17)


def problem_of(columns, logits, rng, c=0.8):
    status = (rng.random(len(logits)) < c * expit(logits)).astype(np.int8)
    scaled = (columns - columns.mean(axis=1, keepdims=True)) / (6 * columns.std(axis=1, keepdims=True))
    return Problem(scaled.astype(np.float32), status, c, Penalties.flat(len(columns), 6.0), 10)


def sparse(seed, strength=1.0):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(24, 3000)) + 0.5 * rng.normal(size=3000)
    return problem_of(columns, -2 + strength * np.array([1.0, -0.8, 0.6]) @ columns[list(TRUE)], rng)


@pytest.mark.parametrize("select", SELECTORS.values(), ids=SELECTORS)
class TestEverySelector:
    def test_it_finds_the_true_features_and_repeats_itself(self, select):
        first, again = (select(sparse(0), np.random.default_rng(0)) for _ in range(2))
        assert tuple(sorted(first)) == TRUE
        assert first == again

    def test_it_chooses_nothing_from_noise(self, select):
        assert select(sparse(1, strength=0), np.random.default_rng(0)) == ()

    def test_it_keeps_to_the_limit(self, select):
        assert sorted(select(replace(sparse(2), most=2), np.random.default_rng(0))) == [2, 9]

    def test_it_copes_with_one_candidate_and_with_copies(self, select):
        problem = sparse(3)
        for rows in ([2], [2, 2, 2]):
            few = replace(problem, columns=problem.columns[rows], penalties=Penalties.flat(len(rows), 6.0))
            assert len(select(few, np.random.default_rng(0))) == 1


def test_there_are_eleven_selectors():
    assert len(SELECTORS) == 11


def collinear(seed):
    """The cases depend on a small difference between near copies, which tempts a selector to keep both."""
    rng = np.random.default_rng(seed)
    a, b, c, d, e = rng.normal(size=(5, 6000))
    columns = np.array([a, a + 0.25 * d, b, c, b + c + 0.2 * e, rng.normal(size=6000)])
    return problem_of(columns, -1.5 + a + 0.8 * d + b + 0.5 * c + 0.6 * e, rng)


@pytest.mark.parametrize("seed", range(3))
def test_add_del_leaves_no_vif_above_ten_where_stepwise_does(seed):
    problem, rng = collinear(seed), np.random.default_rng(0)
    assert decompose(problem.values(stepwise(problem, rng))).vifs.max() > 10
    chosen = add_del(problem, rng)
    assert len(chosen) >= 3
    assert decompose(problem.values(chosen)).vifs.max() <= 10


def test_vif_agrees_with_statsmodels():
    columns = collinear(0).values(range(6)) + 3
    expected = [variance_inflation_factor(with_intercept(columns).T, 1 + i) for i in range(6)]
    assert decompose(columns).vifs == pytest.approx(expected, rel=1e-6)


def test_belsleys_decomposition_is_that_of_the_svd_and_names_the_dependent_features():
    columns = collinear(0).values([0, 2, 3, 4, 5])
    _, singular, right = np.linalg.svd(
        (columns / np.linalg.norm(columns, axis=1)[:, None]).T, full_matrices=False
    )
    parts = right**2 / singular[:, None] ** 2
    decomposition = decompose(columns)
    assert decomposition.condition_indices == pytest.approx(singular[0] / singular, rel=1e-5)
    assert decomposition.shares == pytest.approx(parts / parts.sum(axis=0), abs=1e-5)
    assert sorted(belsley_suspects(decomposition)) == [1, 2, 3]


def test_irls_agrees_with_statsmodels_when_every_case_is_labelled():
    problem = sparse(4)
    design = problem.design(range(6))
    fit, reference = (
        irls(design, problem.status, 1.0, 0.0, tolerance=1e-14),
        Logit(problem.status, design.T).fit(disp=0),
    )
    assert fit.weights == pytest.approx(reference.params, abs=1e-6)
    assert np.linalg.inv(fit.information) == pytest.approx(reference.cov_params(), abs=1e-6)
    assert fit.loss == pytest.approx(-reference.llf)


def obvious_loss(logits, status, c):
    f = expit(logits)
    return -np.log(np.select([status == CASE, status == CLEARED], [c * f, 1 - f], 1 - c * f)).sum()


def test_irls_agrees_with_a_general_solver_on_unlabelled_and_cleared_records():
    problem = sparse(5)
    design, status = problem.design(TRUE), problem.status.copy()
    status[:300][status[:300] != CASE] = CLEARED
    reference = minimize(lambda w: obvious_loss(w @ design, status, 0.6) + w[1:] @ w[1:] / 2, np.zeros(4))
    assert irls(design, status, 0.6, 1.0, tolerance=1e-12).weights == pytest.approx(reference.x, abs=1e-3)
    assert terms(design[1], status, 0.6)[0] == pytest.approx(obvious_loss(design[1], status, 0.6))


def test_a_score_test_foretells_a_small_gain():
    problem = sparse(6)
    choice = problem.choose(TRUE)
    tight = [
        irls(problem.design([*TRUE, i]), problem.status, 0.8, 0.7, tolerance=1e-9).loss for i in (0, 1, 3, 4)
    ]
    assert problem.score_tests(choice).gains[[0, 1, 3, 4]] == pytest.approx(
        choice.fit.loss - np.array(tight), abs=0.2
    )


def test_thinning_changes_only_c_and_the_intercept():
    thinning, c, logits = Thinning(2.0, 50.0), 0.7, np.linspace(-9, 5, 15)
    labelled, unlabelled = c * expit(logits) / 2, (1 - c * expit(logits)) / 50
    in_sample = thinning.labelled_share(c) * expit(logits + thinning.offset(c))
    assert in_sample == pytest.approx(labelled / (labelled + unlabelled))


def test_the_comparison_gives_the_criteria_that_statsmodels_does():
    learning, control = replace(sparse(7), c=1.0), replace(sparse(8), c=1.0)
    row = next(compare(learning, control, 0))
    reference = Logit(learning.status, learning.design(TRUE).T).fit(disp=0)
    assert (row.k, row.aic, row.bic) == pytest.approx((3, reference.aic, reference.bic), abs=1)
    assert row.control_error == pytest.approx(
        obvious_loss(learning.choose(TRUE).fit.weights @ control.design(TRUE), control.status, 1) / 3000
    )
    assert row.lg_kappa == pytest.approx(np.log10(np.linalg.cond(np.corrcoef(learning.values(TRUE)))))
    assert abs(row.cp - 4) < 20


def test_the_error_over_folds_is_least_near_the_true_count():
    errors = fold_errors(sparse(9), sparse(10), 5, np.random.default_rng(0))
    assert errors.means.argmin() in (3, 4)
    assert len(errors.means) == 11
    assert (errors.variances[1:] > 0).all()
