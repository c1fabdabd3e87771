import json
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.formulas.file import MAX_BYTES, FeatureSet, from_json, to_json
from ccrwatch.model.formulas.parsing import parse
from ccrwatch.model.formulas.primitives import PRIMITIVES
from ccrwatch.model.formulas.program import Program
from ccrwatch.model.formulas.simplify import simplify
from ccrwatch.model.formulas.tree import Feature, InadmissibleError, Variable, subtrees
from ccrwatch.model.formulas.words import words
from ccrwatch.model.search.generation.genetic import breed
from tests.model.search.world import CODES, VARIABLES, file_of, tree_of, values_of

EVERY_CODE = np.random.default_rng(1).integers(0, 256, (3000, 12), np.uint8)
FORMULAS = [
    "column(onehot(country, [201, 202], [203], [0]), 2)",
    "column(cumulative(school, 1, 2), 2)",
    "column(segments(ratio(amount, income), 0.5, 1, 2, 4), 3)",
    "segments(balance, 50, -50)",
    "column(bands(difference(amount, income), -100, 0, 100), 1)",
    "all(cumulative(amount, 500), negate(cumulative(income, 900)), onehot(country, [201]))",
    "any(cumulative(amount, 1500), onehot(amount, [0]), bands(balance, 0, 10))",
    "negate(bands(product(amount, balance), 0, 5000))",
    "log(ratio(amount, balance))",
    "tanh(ratio(balance, amount))",
    "sigmoid(ratio(balance, F0006))",
    "sum(amount, income, inverse(balance))",
    "product(amount, cumulative(school, 1), log(balance))",
    "inverse(difference(balance, F0006))",
    "polynomial(sum(balance, F0006), 1, -2, 0.5, 0.1)",
    "rbf(sum(balance, F0006), 10, 30)",
    *(f"monomial(sum(balance, F0006), {exponent})" for exponent in (0.5, 1.5, 2, 3)),
]


def divide(x, y):
    return np.divide(x, y, out=np.zeros_like(y), where=y != 0)


def obvious(tree, codes):
    """The tree's columns, by numpy."""
    if isinstance(tree, Variable):
        return [np.nan_to_num(tree.values, nan=tree.fill)[codes[:, tree.slot]]]
    first, numbers = tree.arguments[0], tree.numbers
    pieces = list(pairwise(numbers))
    if tree.primitive == "onehot":
        return [1.0 * np.isin(codes[:, first.slot], group) for group in tree.groups]
    if tree.primitive == "cumulative":
        return [1.0 * (first.values[codes[:, first.slot]] >= cut) for cut in numbers]
    if tree.primitive == "column":
        return [obvious(first, codes)[int(numbers[0]) - 1]]
    x, *rest = every = [obvious(argument, codes)[0] for argument in tree.arguments]
    if tree.primitive == "segments":
        return [np.clip((x - start) / (end - start), 0, 1) for start, end in pieces]
    if tree.primitive == "bands":
        return [1.0 * ((start <= x) & (x < end)) for start, end in pieces]
    definitions = {
        "all": lambda: np.min(every, axis=0),
        "any": lambda: np.max(every, axis=0),
        "negate": lambda: 1 - x,
        "log": lambda: np.log(np.where(x > 0, x, 1)),
        "tanh": lambda: np.tanh(x),
        "sigmoid": lambda: expit(x),
        "sum": lambda: np.sum(every, axis=0),
        "difference": lambda: x - rest[0],
        "product": lambda: np.prod(every, axis=0),
        "ratio": lambda: divide(x, rest[0]),
        "inverse": lambda: divide(1, x),
        "polynomial": lambda: np.polynomial.polynomial.polyval(x, numbers),
        "rbf": lambda: np.exp(-(((x - numbers[0]) / numbers[1]) ** 2) / 2),
        "monomial": lambda: x**2 if numbers[0] == 2 else np.sign(x) * np.abs(x) ** numbers[0],
    }
    return [definitions[tree.primitive]()]


def random_trees(seed):
    rng, trees = np.random.default_rng(seed), list(map(tree_of, FORMULAS))
    for _ in range(3):
        trees += breed(trees, list(VARIABLES.values()), 20, values_of, rng)
    return trees[len(FORMULAS) :]


def test_these_formulas_use_all_nineteen_primitives():
    nodes = [node for text in FORMULAS for _, node in subtrees(tree_of(text))]
    assert {node.primitive for node in nodes if not isinstance(node, Variable)} == set(PRIMITIVES)
    assert len(PRIMITIVES) == 19


def test_the_program_agrees_with_numpy_in_either_memory_order():
    trees = list(map(tree_of, FORMULAS))
    program = Program([Feature(tree) for tree in trees])
    values = program.evaluate(EVERY_CODE)
    for tree, row in zip(trees, values, strict=True):
        assert row == pytest.approx(obvious(tree, EVERY_CODE)[0], rel=1e-9, abs=1e-12), tree.text
    assert (program.evaluate(np.asfortranarray(EVERY_CODE)) == values).all()
    assert (program.evaluate(EVERY_CODE[7:8])[:, 0] == values[:, 7]).all()


@pytest.mark.parametrize("seed", range(5))
def test_bred_trees_are_finite_print_and_parse_and_keep_their_values_when_simplified(seed):
    for tree in random_trees(seed):
        values = values_of(tree, EVERY_CODE)
        assert np.isfinite(values).all()
        assert parse(tree.text, VARIABLES) == tree
        assert np.allclose(values_of(simplify(tree), EVERY_CODE), values, rtol=1e-6, atol=1e-9), tree.text
        assert words(tree)


def test_a_tower_of_powers_stays_finite():
    tower = "monomial(" * 9 + "ratio(amount, balance)" + ", 3)" * 9
    assert np.isfinite(values_of(f"difference({tower}, {tower})", EVERY_CODE)).all()


def test_records_too_narrow_for_the_features_are_refused():
    with pytest.raises(ValueError, match="read 3 slots"):
        values_of("balance", CODES[:, :2])


def test_depth_and_complexity_count_nodes():
    tree = tree_of("sum(tanh(log(amount)), monomial(income, 3))")
    assert (tree.depth, tree.complexity) == (4, 6)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("log(country)", "linear arguments, not nominal"),
        ("cumulative(country, 1)", "not nominal"),
        ("cumulative(log(amount), 1)", "takes a variable"),
        ("all(amount, income)", "binary arguments"),
        ("sum(amount)", "2 to 3 arguments"),
        ("negate(cumulative(school, 1, 2))", "one column"),
        ("column(cumulative(school, 1, 2), 3)", "from 1 to 2"),
        ("onehot(country, [256])", "codes from 0 to 255"),
        ("segments(amount, 1, 1)", "rising or falling"),
        ("rbf(amount, 1, 0)", "width above zero"),
        ("rbf(amount, 1e999, 1)", "within"),
        ("log(1, amount)", "expected a number"),
        ("print(amount)", "not a primitive"),
        ("amount / income", "expected a variable or a primitive"),
        ("log(F9999)", "not among the variables"),
        ("log(" * 12 + "amount" + ")" * 12, "12 levels"),
        ("log(" * 1000 + "amount" + ")" * 1000, "not a formula"),
        ("-" * 7000 + "1", "formula|expected"),
        ("log(amount)" + " " * 9000, "8,000 characters"),
    ],
    ids=lambda text: text[:30],
)
def test_an_inadmissible_formula_is_refused_with_its_cause(text, cause):
    with pytest.raises(InadmissibleError, match=cause):
        tree_of(text)


@pytest.mark.parametrize(
    ("text", "simplest"),
    [
        ("product(income, amount)", "product(amount, income)"),
        ("sum(sum(balance, amount), income)", "sum(amount, income, balance)"),
        ("negate(negate(cumulative(school, 1)))", "cumulative(school, 1)"),
        ("all(cumulative(school, 1), column(cumulative(school, 1, 2), 1))", "cumulative(school, 1)"),
        ("inverse(ratio(amount, income))", "ratio(income, amount)"),
        ("product(inverse(income), amount)", "ratio(amount, income)"),
        ("product(amount, amount)", "monomial(amount, 2)"),
        ("onehot(country, [203, 201, 201])", "onehot(country, [201, 203])"),
        ("difference(income, amount)", "difference(income, amount)"),
    ],
)
def test_equivalent_trees_simplify_to_one(text, simplest):
    assert simplify(tree_of(text)) == tree_of(simplest)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ratio(amount, sum(income, balance))", "amount / (income + balance)"),
        ("negate(cumulative(amount, 1500))", "amount < 1,500 or amount is empty"),
        ("all(cumulative(balance, -5), negate(cumulative(balance, 20)))", "−5 ≤ balance < 20"),
        ("negate(onehot(amount, [0]))", "amount is not empty"),
        (
            "all(onehot(country, [201, 202]), cumulative(school, 2))",
            "country is in {NL, DE} and school is higher",
        ),
        ("negate(all(onehot(country, [201]), cumulative(balance, 0)))", "country is not NL or balance < 0"),
        (
            "product(cumulative(balance, 0), segments(amount, 90, 20))",
            "(balance ≥ 0) × ramp(amount, 90 → 20)",
        ),
        ("negate(bands(ratio(amount, income), 2, 1e100))", "amount / income < 2"),
        ("polynomial(balance, -3, 1, 2)", "2 balance² + balance − 3"),
    ],
)
def test_words_use_names_and_real_values(text, expected):
    assert words(tree_of(text)) == expected


def test_a_file_alone_gives_the_same_bits_and_words():
    features = tuple(Feature(tree, -3.5, 1e4) for tree in [*map(tree_of, FORMULAS), *random_trees(0)])
    read = from_json(to_json(FeatureSet("r", 0.8, features))).features
    assert (Program(read).evaluate(EVERY_CODE) == Program(features).evaluate(EVERY_CODE)).all()
    assert [words(each.tree) for each in read] == [words(each.tree) for each in features]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "format version 2"),
        ("ratio(F0001, F0002)", "ratio(F0001)", "feature 1: ratio takes 2 arguments"),
        ("ratio(F0001, F0002)", "bands(F0001, 1, 2, 3)", "one linear or binary column"),
        ("[null, 10.0", "[NaN, 10.0", "variable 'F0001': each value"),
        ("[null, 10.0", "[10.0", "needs 256 values"),
        ('"c": 0.8', '"c": 0', "c must be above 0"),
        ("{\n", "[" * 100_000, "nested too deeply"),
        ("{\n", " " * MAX_BYTES + "{", "limit of 4 MiB"),
        ('"features": [', '"features": [' + "{}," * 100, "limited to 100 features"),
    ],
    ids=lambda text: text[:20],
)
def test_a_faulty_file_is_refused_with_place_and_cause(old, new, cause):
    with pytest.raises(InputError, match=cause):
        from_json(file_of("ratio(amount, income)").replace(old, new, 1))


@given(st.data(), st.sampled_from([None, True, -1, 1e308, 10**400, "", "F0", [], [[]], {}, {"1": 2}]))
def test_any_value_in_any_place_is_read_or_refused(data, value):
    content = holder = json.loads(file_of("ratio(amount, income)", "onehot(country, [201])"))
    while True:
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        if not isinstance(holder[key], dict | list) or not holder[key] or data.draw(st.booleans()):
            break
        holder = holder[key]
    holder[key] = value
    try:
        features = from_json(json.dumps(content)).features
    except InputError as error:
        assert "\n" not in str(error)  # noqa: PT017
    else:
        assert np.isfinite(Program(features).evaluate(EVERY_CODE)).all()
