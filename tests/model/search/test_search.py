from functools import cache

import numpy as np
import pytest

from ccrwatch.model.formulas.program import Program
from ccrwatch.model.search.dropped import dropped_candidates, dropped_inputs
from ccrwatch.model.search.search import Search, SearchPlan
from tests.model.search.world import draw_codes, label, space_of, values_of

PLANTED = {
    "ratio(amount, income)": 0.45,
    "product(F0007, F0008)": 2.5e-4,
    "all(cumulative(F0010, 40), negate(cumulative(F0011, -40)), onehot(country, [201, 203, 206]))": 3.0,
}


def run(codes, labelled, steps, **plan):
    search = Search(space_of(codes, labelled), SearchPlan(0.8, **plan))
    while search.steps < steps and not search.finished:
        search.step()
    search.end_trial()
    return search


def likeness(search, truth, codes):
    return max(
        abs(np.corrcoef(row, values_of(truth, codes))[0, 1])
        for row in Program(search.features).evaluate(codes)
    )


@cache
def planted():
    rng = np.random.default_rng(0)
    codes = draw_codes(12_000, 60, rng)
    codes[:, 20], codes[:, 21] = 7, codes[:, 2]
    logits = -3.5 + sum(weight * values_of(text, codes) for text, weight in PLANTED.items())
    return codes, logits, run(codes, label(logits, 0.8, rng), 7)


@pytest.mark.parametrize("truth", PLANTED)
def test_the_default_search_recovers_a_planted_feature_and_little_else(truth):
    codes, _, search = planted()
    assert likeness(search, truth, codes) > 0.95
    assert len(search.features) <= 5


def test_its_weights_give_the_true_logits():
    codes, logits, search = planted()
    intercept, slopes = search.real_weights()
    assert np.abs(intercept + slopes @ Program(search.features).evaluate(codes) - logits).mean() < 0.2


def test_everything_left_out_has_a_reason():
    search = planted()[2]
    inputs = dict(dropped_inputs(search, []))
    assert (inputs["F0021"], inputs["F0022"]) == ("constant", "a copy of F0003")
    assert inputs["x30"].startswith("too weak")
    assert len(inputs) == 60 - len({variable for each in search.features for variable in each.tree.variables})
    causes = {reason.split(":")[0].split(",")[0] for _, reason in dropped_candidates(search)}
    assert {"too weak", "collinear"} <= causes


@pytest.mark.parametrize("cases", [1, 200])
def test_it_finds_nothing_in_noise_and_stops_by_itself(cases):
    rng = np.random.default_rng(cases)
    search = run(draw_codes(1500, 60, rng), rng.permutation(1500) < cases, 30)
    assert (search.features, search.finished) == ((), True)


@pytest.mark.parametrize("generator", ["genetic", "exhaustive", "polynomial"])
def test_each_generator_finds_a_ratio(generator):
    rng = np.random.default_rng(1)
    codes = draw_codes(3000, 5, rng)
    labelled = label(-3 + 0.9 * values_of("ratio(amount, income)", codes), 0.8, rng)
    search = run(codes, labelled, 6, generator=generator, depth=2)
    assert likeness(search, "ratio(amount, income)", codes) > 0.95


def test_a_seed_and_a_number_of_steps_fix_the_result():
    codes, logits, _ = planted()
    labelled = label(logits[:2000], 0.8, np.random.default_rng(0))
    first, again = (run(codes[:2000, :12].copy(), labelled, 4, seed=3, most=2).features for _ in range(2))
    assert first == again
    assert len(first) == 2
