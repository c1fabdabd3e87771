import numpy as np
import pytest
from scipy import optimize

from ccrwatch.model.learners.thesis.projection import project_on_l1_ball, project_on_l2_ball
from tests.model.thesis.reference import project_by_sorting


def problem(seed, size=8):
    rng = np.random.default_rng(seed)
    return rng.normal(0, 2, size), 10 ** rng.uniform(-1, 1, size), rng.uniform(0.5, 3)


def projected(project, theta, h, radius):
    theta = theta.copy()
    project(theta, 1 / h, np.arange(len(theta), dtype=np.uint32), radius)
    return theta


def solve(distance, size, slack, bounds=None):
    constraint = {"type": "ineq", "fun": slack}
    options = {"ftol": 1e-12, "maxiter": 500}
    start = np.zeros(size)
    return optimize.minimize(
        distance, start, method="SLSQP", jac="3-point", bounds=bounds, constraints=constraint, options=options
    ).x


@pytest.mark.parametrize("seed", range(10))
def test_the_l1_projection_matches_a_general_solver(seed):
    theta, h, radius = problem(seed)
    join = np.hstack([np.eye(8), -np.eye(8)])  # positive and negative parts make the constraint smooth
    parts = solve(lambda p: h @ (join @ p - theta) ** 2, 16, lambda p: radius - p.sum(), [(0, None)] * 16)
    assert projected(project_on_l1_ball, theta, h, radius) == pytest.approx(join @ parts, abs=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_the_l2_projection_matches_a_general_solver(seed):
    theta, h, radius = problem(seed)
    expected = solve(lambda point: h @ (point - theta) ** 2, 8, lambda point: radius - point @ point)
    assert projected(project_on_l2_ball, theta, h, radius) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_the_l1_projection_matches_sorting_with_ties_zeros_and_a_wide_range_of_h(seed):
    theta, h, radius = problem(seed, 5000)
    theta, h = theta.round(), h.round(1) ** 3
    result = projected(project_on_l1_ball, theta, h, radius)
    assert result == pytest.approx(project_by_sorting(theta, h, radius), abs=1e-9)
    assert np.abs(result).sum() == pytest.approx(radius)


@pytest.mark.parametrize("project", [project_on_l1_ball, project_on_l2_ball])
@pytest.mark.parametrize("scale", [0.0, 1.0])
def test_a_point_inside_the_ball_stays_where_it_is(project, scale):
    theta, h, _ = problem(0)
    assert np.array_equal(projected(project, scale * theta, h, 1000.0), scale * theta)
