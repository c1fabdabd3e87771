import re
from itertools import islice

import numpy as np
import pytest
from scipy import optimize, special

from ccrwatch.model.core.objective import CASE, CLEARED, UNLABELLED
from ccrwatch.model.learners.thesis.offline import em, gibbs
from ccrwatch.model.learners.thesis.offline.missing_data import MissingLabels, PointEstimate
from ccrwatch.worker.jobs.thesis import fit_thesis
from tests.model.teaching import catch_up, every_record
from tests.model.thesis.histories import history_of, saturating


def small_problem(link, records, columns, fixed_c=None):
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(records), rng.normal(size=(records, columns - 1))])
    is_case = rng.random(records) < link(x @ np.array([-0.5, 3.0])[:columns])
    labelled = is_case & (rng.random(records) < 0.7)
    cleared = ~is_case & (rng.random(records) < 0.1)
    precisions = np.full(columns, 0.2)
    return MissingLabels(
        x, np.arange(columns - 1), labelled, ~labelled & ~cleared, 1.0, precisions, fixed_c, (3, 2)
    )


def log_posterior(problem, link, coefficients, c):
    """As a density in γ."""
    f = link(problem.x @ coefficients)
    likelihoods = np.where(problem.labelled, c * f, np.where(problem.unlabelled, 1 - c * f, 1 - f))
    return (
        np.log(likelihoods).sum()
        - problem.precisions @ coefficients**2 / 2
        + 3 * np.log(c)
        + 2 * np.log(1 - c)
    )


def test_em_climbs_at_every_iteration_to_the_mode_that_a_general_solver_finds():
    problem = small_problem(special.expit, 2000, 2)
    heights = [log_posterior(problem, special.expit, *each) for each in islice(em.iterate(problem), 30)]
    assert np.all(np.diff(heights) > -1e-6)

    mode = optimize.minimize(
        lambda point: -log_posterior(problem, special.expit, point[:2], special.expit(point[2])), np.zeros(3)
    ).x
    estimate, _ = em.maximise(problem)
    assert estimate.coefficients == pytest.approx(mode[:2], abs=0.02)
    assert estimate.c == pytest.approx(special.expit(mode[2]), abs=0.005)


def test_gibbs_draws_match_the_posterior_found_by_quadrature():
    problem = small_problem(special.ndtr, 40, 1)
    intercepts, cs = np.meshgrid(np.linspace(-3, 3, 121), special.expit(np.linspace(-7, 7, 141)))
    points = np.column_stack([intercepts.ravel(), cs.ravel()])
    mass = special.softmax([log_posterior(problem, special.ndtr, point[:1], point[1]) for point in points])
    means = mass @ points

    draws = gibbs.draw_posterior(problem, PointEstimate(np.zeros(1), 0.9), 4000, np.random.default_rng(0))
    drawn = np.column_stack(draws)
    assert drawn.mean(axis=0) == pytest.approx(means, abs=0.04)
    assert drawn.std(axis=0) == pytest.approx(np.sqrt(mass @ (points - means) ** 2), rel=0.12)


def test_effective_draws_fall_with_autocorrelation():
    independent = np.random.default_rng(0).normal(size=4000)
    assert gibbs.effective_draws(independent) == pytest.approx(4000, rel=0.2)
    assert gibbs.effective_draws(np.repeat(independent, 10)) == pytest.approx(4000, rel=0.2)


@pytest.mark.parametrize("sampled", [1, 0.2])
def test_em_recovers_c_and_f_also_from_sampled_history(sampled):
    stream = saturating(20_000, 0.6, 0, middle=150)
    learner, _ = fit_thesis("em", history_of(stream, sampled=sampled), None, 0, {"c_prior": (1, 1)})
    assert learner.summary().c == pytest.approx(0.6, abs=0.04)
    assert np.abs(special.expit(learner.predictor.score(stream.codes)) - stream.f).mean() < 0.02


def test_em_takes_a_cleared_record_as_no_case():
    stream = saturating(4000, 0.5, 0, slope=0.02)
    status = np.where(stream.labelled, CASE, np.where(stream.is_case, UNLABELLED, CLEARED))
    history = history_of(stream, status=status)
    learner, _ = fit_thesis("em", history, 0.5, 0, {})
    assert np.abs(special.expit(learner.predictor.score(stream.codes)) - stream.f).mean() < 0.02


def test_gibbs_gives_intervals_that_hold_the_true_theta_and_c():
    stream = saturating(3000, 0.7, 0, link=special.ndtr, slope=0.035, middle=110)
    _, notes = fit_thesis("gibbs", history_of(stream), None, 0, {"c_prior": (1, 1)})
    found = re.findall(r"(\w+) +\S+  \[(\S+), (\S+)\]", "\n".join(notes))
    intervals = {name: (float(low), float(high)) for name, low, high in found}
    for name, truth in {"c": 0.7, "V0001": 0.035 * stream.codes[:, 0].std(), "V0002": 0}.items():
        low, high = intervals[name]
        assert low < truth < high < low + 0.7


@pytest.mark.parametrize(("method", "options"), [("em", {}), ("gibbs", {"draws": 100})])
def test_the_worker_carries_an_offline_fit_on_without_wrecking_it(method, options):
    learner, _ = fit_thesis(method, history_of(saturating(5000, 0.9, 0)), None, 0, options)
    live = saturating(2000, 0.9, 1)
    frozen = special.expit(learner.predictor.score(live.codes))
    learner.observe(every_record(live.codes))
    logits = catch_up(learner, 0).predictor.score(live.codes)
    assert 0 < np.abs(special.expit(logits) - frozen).mean() < 0.02
