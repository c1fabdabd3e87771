import numpy as np
import pytest
from scipy import special, stats

from ccrwatch.model.core import objective
from ccrwatch.model.learners.thesis.likelihood import gradients, link, prior_gradient


def derivative(function, at, step=1e-5):
    return (function(at + step) - function(at - step)) / (2 * step)


def test_the_probit_link_is_the_logit_of_the_normal_distribution_far_into_its_tails():
    def expected(margin):
        return special.log_ndtr(margin) - special.log_ndtr(-margin)

    for margin in [*np.linspace(-8, 8, 161), -2.9999, 2.9999, -500.0, 500.0]:
        logit, slope = link(margin, True)
        assert logit == pytest.approx(expected(margin), rel=1e-10, abs=1e-12)
        assert slope == pytest.approx(derivative(expected, margin), rel=1e-6)


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("is_case", [False, True])
@pytest.mark.parametrize(("logit", "gamma", "rho"), [(-6.0, 2.0, 300.0), (0.5, -1.0, 7.0), (4.0, 3.0, 1.0)])
def test_gradients_match_finite_differences(live, is_case, logit, gamma, rho):
    def loss(logit, gamma):
        labelled = special.expit(gamma) * special.expit(logit)
        odds = rho * labelled / (1 if live else 1 - labelled)
        return -np.log((odds if is_case else 1) / (1 + odds))

    expected = derivative(lambda at: loss(at, gamma), logit), derivative(lambda at: loss(logit, at), gamma)
    assert gradients(is_case, logit, special.expit(gamma), rho, live) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("status", [objective.UNLABELLED, objective.CASE])
def test_without_oversampling_the_gradient_is_that_of_the_shared_objective(status):
    expected = objective.logit_gradient(status, special.expit(0.7), 0.8)
    assert gradients(status == objective.CASE, 0.7, 0.8, 1.0, False)[0] == pytest.approx(expected)


def test_gradients_stay_finite_when_every_case_is_labelled_and_f_saturates():
    for logit in (-1e6, 1e6):
        for is_case in (False, True):
            assert np.isfinite(gradients(is_case, logit, 1.0, 50.0, False)).all()


def test_the_gradient_of_the_prior_matches_finite_differences():
    def minus_log_density(gamma):
        c = special.expit(gamma)
        return -np.log(stats.beta.pdf(c, 15, 2) * c * (1 - c))

    assert prior_gradient(special.expit(1.2), 15.0, 2.0) == pytest.approx(derivative(minus_log_density, 1.2))
