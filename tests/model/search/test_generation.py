from itertools import combinations

import numpy as np
import pytest

from ccrwatch.model.formulas.simplify import simplify
from ccrwatch.model.formulas.tree import Feature
from ccrwatch.model.formulas.words import words
from ccrwatch.model.search.generation import pairs
from ccrwatch.model.search.generation.enumeration import exhaustive, polynomial
from ccrwatch.model.search.generation.genetic import exchange
from ccrwatch.model.search.generation.grouping import group_categories
from ccrwatch.model.search.generation.guided import factors_of
from ccrwatch.model.search.generation.penalties import CUT_PENALTY, RAMP_PENALTY
from ccrwatch.model.search.generation.scales import columns_of, cut_outliers, describe_slot, to_binary
from ccrwatch.model.search.generation.scan import DAMPING, GROUP, RAMP, STEP
from ccrwatch.model.search.selection.newton import LogisticFit
from ccrwatch.model.search.selection.problem import expected_gain
from tests.model.search.world import (
    AMOUNT,
    BALANCE,
    CODES,
    COUNTRY,
    INCOME,
    SCHOOL,
    space_of,
    tree_of,
    values_of,
)

SPACE = space_of(CODES, np.arange(len(CODES)) % 9 == 0)
ONES = np.ones(len(CODES))
NOISE = np.random.default_rng(2).normal(size=len(CODES))


def matrix_of(variable):
    return np.array([values_of(column) for matrix in to_binary(variable) for column in columns_of(matrix)])


def test_a_nominal_variable_becomes_one_hot_and_an_ordinal_one_cumulative():
    assert matrix_of(COUNTRY).shape[0] == 8
    assert (matrix_of(COUNTRY).sum(axis=0) == 1).all()
    level = SCHOOL.values[CODES[:, SCHOOL.slot]]
    assert (matrix_of(SCHOOL) == [level >= 1, level >= 2]).all()


def test_without_a_recipe_a_bin_is_its_number_and_a_top_value_has_none():
    variable = describe_slot(6, np.bincount([*range(1, 101), 0, 201], minlength=256), None)
    assert (variable.name, variable.values[37], variable.fill) == ("F0007", 37, 50)
    assert variable.labels == {0: "empty", 201: "top value 1"}


def test_outliers_are_cut_at_three_deviations_but_a_rare_condition_is_not():
    ratio, rare = tree_of("ratio(amount, income)"), tree_of("cumulative(amount, 1990)")
    values = values_of(ratio)
    assert cut_outliers(ratio, values)[1:] == pytest.approx(
        (values.min(), values.mean() + 3 * values.std()), 0.01
    )
    assert cut_outliers(rare, values_of(rare)) == Feature(rare)


def test_the_genetic_algorithm_groups_categories_of_equal_risk():
    codes = CODES[:, COUNTRY.slot]
    residuals = NOISE + np.isin(codes, [201, 204]) - 1.0 * np.isin(codes, [202, 207, 208])
    grouped = group_categories(COUNTRY, codes, residuals, ONES, 3, np.random.default_rng(0))
    assert grouped.groups == ((201, 204), (202, 207, 208), (203, 205, 206))


def test_exhaustive_generation_lists_each_tree_once():
    listed = list(exhaustive([AMOUNT, INCOME], 2, values_of, ["log", "sum", "difference"]))
    expected = ["amount", "income", "log(amount)", "log(income)", "amount + income"]
    assert list(map(words, listed)) == [*expected, "amount − income", "income − amount"]
    deeper = list(exhaustive([AMOUNT, INCOME], 3, values_of, ["inverse", "product", "ratio"]))
    assert len(set(map(simplify, deeper))) == len(deeper) > 30
    assert max(tree.depth for tree in deeper) == 3


def test_polynomial_generation_multiplies_up_to_its_degree():
    products = list(polynomial([BALANCE, SCHOOL], 2, values_of))
    assert len(set(products)) == len(products)
    assert max(len(factors_of(tree)) for tree in products) == 2
    assert simplify(tree_of("product(log(balance), cumulative(school, 2))")) in products


def test_an_exchange_moves_subtrees_and_loses_none():
    first, second = tree_of("log(ratio(amount, income))"), tree_of("sum(balance, tanh(F0006))")
    broods = {exchange(first, second, np.random.default_rng(seed)) for seed in range(30)}
    assert len(broods) > 5
    assert {one.complexity + other.complexity for one, other in broods} == {8}


def obvious_gain(factor, residuals, curvatures, within):
    column = within * (factor - np.average(factor, weights=curvatures * within**2))
    return expected_gain(column @ residuals, column**2 @ curvatures + DAMPING)


def test_a_scan_finds_the_best_step_and_ramp_that_trying_each_finds():
    within, curvatures = values_of("segments(income, 300, 900)"), 0.5 + values_of("cumulative(school, 1)")
    residuals = NOISE + values_of("segments(balance, 0, 60)")
    found = SPACE.scanner.scan(residuals, curvatures, within)
    x = values_of(BALANCE)
    steps = [obvious_gain(x >= cut, residuals, curvatures, within) for cut in range(-99, 100)]
    assert found.gains[2, STEP] + CUT_PENALTY == pytest.approx(max(steps))
    ramp = values_of(SPACE.scanner.factor(found, 2, RAMP))
    assert found.gains[2, RAMP] + RAMP_PENALTY == pytest.approx(
        obvious_gain(ramp, residuals, curvatures, within)
    )
    others = (np.clip((x - a) / (b - a), 0, 1) for a, b in combinations(range(-80, 81, 20), 2))
    assert found.gains[2, RAMP] > 0.98 * max(obvious_gain(y, residuals, curvatures, within) for y in others)


@pytest.mark.parametrize(
    ("truth", "position", "kind"),
    [
        ("any(cumulative(amount, 1700), onehot(amount, [0]))", 0, STEP),
        ("onehot(country, [202, 206])", 3, GROUP),
    ],
)
def test_a_scan_recovers_a_condition_or_its_opposite(truth, position, kind):
    found = SPACE.scanner.scan(NOISE + 4 * values_of(truth), ONES, ONES)
    assert found.gains.max(axis=1).argmax() == position
    factor = SPACE.scanner.factor(found, position, kind)
    assert abs(np.corrcoef(values_of(factor), values_of(truth))[0, 1]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("generate", "truth"),
    [(pairs.arithmetic, "ratio(amount, income)"), (pairs.hidden_products, "product(F0008, F0011)")],
)
def test_a_pair_that_explains_the_residuals_is_proposed(generate, truth):
    signal = values_of(truth)
    fit = LogisticFit(None, 0, NOISE + (signal - signal.mean()) / signal.std(), ONES, None)
    assert tree_of(truth) in generate(SPACE, np.arange(12), fit, np.random.default_rng(0))


def test_values_go_into_the_bins_that_numpy_gives():
    floors = np.r_[np.linspace(-2, 2, 64), np.full(192, np.inf)]
    codes, counts = np.empty(len(NOISE), np.uint8), np.zeros(256, np.int64)
    pairs._put_in_bins(NOISE, floors, codes, counts)
    assert (codes == np.searchsorted(floors[1:], NOISE, "right")).all()
    assert (counts == np.bincount(codes, minlength=256)).all()
