import operator
import random

import numpy as np
import pytest

from ccrwatch.ingest.batch import id_keys
from ccrwatch.ingest.errors import InputError
from ccrwatch.model.core.envelope import seal, unseal
from ccrwatch.model.rules.compiler import compile_rules
from ccrwatch.model.rules.file import RuleFile
from ccrwatch.model.rules.rule_set import NO_RULE, RuleSet

COLUMNS = {"amount": "number", "card count": "number", "card": "text", "shop.country": "text", "home": "text"}
LISTED = [str(number) for number in range(0, 3000, 3)]


def hash_texts(texts):
    return id_keys(np.array([text.encode() for text in texts], "S40"))


def rules_of(text):
    return compile_rules(RuleFile(text, "rules.toml"), COLUMNS, {"stolen": hash_texts(LISTED)}, hash_texts)


def toml(*rules):
    return "".join(
        f"[[rule]]\nname = 'r{place}'\n{action} = '''{condition}'''\n"
        for place, (action, condition) in enumerate(rules)
    )


def decide(rules, rows):
    numbers = {name: np.array([row.get(name) for row in rows], float) for name in rules.number_columns}
    texts = {name: hash_texts([row.get(name) or "" for row in rows]) for name in rules.text_columns}
    return rules.decide(len(rows), numbers, texts)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("amount - 2 - 3 * 2 == 2", True),
        ("-amount / 5 / 2 = -1", True),
        ("amount > 1 or amount < 0 and amount < 0", True),
        ("NOT amount > 20 AND score >= .5", True),
        ("card in stolen and shop.country not in ['NG', \"BR\",]", True),
        ("'DE' == shop.country and card != shop.country", True),
        ("amount * -0 in [0, -1]", True),
        ("`card count` is empty and home is empty and card is not empty", True),
        ("card_count > 1 or amount == 1e1", True),
        ("card_count > 1 or not card_count > 1", False),
        ("home != 'DE' or home not in stolen or home != card", False),
        ("amount / 0 is empty", True),
    ],
)
def test_a_condition_means_what_the_manual_says(condition, expected):
    row = {"amount": 10, "score": 0.5, "card": "9", "shop.country": "DE"}
    assert decide(rules_of(toml(("always", condition))), [row]).hits.tolist() == [[expected]]


def test_never_wins_over_always_and_then_the_earlier_rule():
    actions = ["always", "always", "never", "never"]
    rules = rules_of(toml(*zip(actions, [f"amount > {least}" for least in (2, 1, 4, 3)], strict=True)))
    decisions = decide(rules, [{"amount": amount} for amount in range(1, 6)])
    assert decisions.rule.tolist() == [NO_RULE, 1, 0, 3, 2]
    assert decisions.always.tolist() == [False, True, True, True, True]
    assert decisions.never.tolist() == [False, False, False, True, True]
    assert decisions.hits.sum(axis=1).tolist() == [3, 4, 1, 2]
    assert (rules.number_columns, rules.text_columns) == (["amount"], [])


def test_a_file_without_rules_decides_nothing():
    assert decide(RuleSet.from_state(rules_of("").state()), [{}]).rule.tolist() == [NO_RULE]


def random_condition(rng, depth):
    """Its text, and a slow twin that gives True, False or None."""

    def known(function, *names):
        return lambda row: None if None in (cells := [row[name] for name in names]) else function(*cells)

    if depth:
        (left, first), (right, second) = random_condition(rng, depth - 1), random_condition(rng, depth - 1)
        word, settles = rng.choice([("and", False), ("or", True), ("not", None)])
        if word == "not":
            return f"not ({left})", lambda row: None if first(row) is None else not first(row)
        return (
            f"({left}) {word} ({right})",
            lambda row: (
                settles
                if settles in (both := (first(row), second(row)))
                else None
                if None in both
                else not settles
            ),
        )
    mark, name = rng.choice(
        [("<", "lt"), ("<=", "le"), (">", "gt"), (">=", "ge"), ("==", "eq"), ("!=", "ne")]
    )
    some = rng.sample(range(-20, 60), rng.choice([0, 3, 50]))
    return rng.choice(
        [
            (
                f"amount + 1 {mark} score",
                known(lambda a, b: getattr(operator, name)(a + 1, b), "amount", "score"),
            ),
            (f"amount in {some}", known(some.__contains__, "amount")),
            (f"home in {list(map(str, some))}", known(lambda home: int(home) in some, "home")),
            ("card in stolen", known(LISTED.__contains__, "card")),
            ("card == home", known(operator.eq, "card", "home")),
            ("card is empty", lambda row: row["card"] is None),
        ]
    )


def test_the_kernel_of_a_stored_rule_set_matches_a_slow_twin():
    rng = random.Random(0)
    conditions = [random_condition(rng, rng.randrange(4)) for _ in range(80)]
    rules = rules_of(toml(*(("always", text) for text, _ in conditions)))
    stored = RuleSet.from_state(unseal("model", seal("model", rules.state())))
    kinds = {"amount": int, "score": int, "card": str, "home": str}
    rows = [
        {name: kind(rng.randrange(-3, 12)) if rng.random() < 0.8 else None for name, kind in kinds.items()}
        for _ in range(300)
    ]
    assert decide(stored, rows).hits.tolist() == [
        [twin(row) is True for row in rows] for _, twin in conditions
    ]


def test_the_state_holds_no_text_value_and_a_damaged_one_is_refused():
    state = rules_of(toml(("never", "card == '4000000000000002'"))).state()
    assert "4000000000000002" not in repr(state)
    state["steps"][0, 2] = 5
    with pytest.raises(InputError, match="damaged"):
        RuleSet.from_state(state)


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("amonut > 1", "line 6: rule 'r1': no column 'amonut'; did you mean 'amount'"),
        ("\namount > 1\nand card > 1\nand score > 0\n", "line 8: .*'card' is text, where a number"),
        ("amount == 'x' ", "line 6: .*'amount' is a number and the value is text"),
        ("card in [1]", "'card' is text and the value is a number"),
        ("amount in stolen", "holds text"),
        ("card in lost", "no list 'lost'"),
        ("amount", "must be compared"),
        ("", "found the end"),
        ("1 < amount < 2", "found '<'"),
        ("card == '' ", "is empty"),
        ("__import__('os')", r"found '\('"),
        ("amount > 1 && score > 0", "'&' has no meaning"),
        pytest.param("(" * 5000, "limit of 30", id="deep"),
        pytest.param("amount > 1" + " + 1" * 5000, "limit of 200", id="long"),
    ],
)
def test_a_wrong_condition_is_refused_with_its_line(condition, cause):
    with pytest.raises(InputError, match=cause):
        rules_of(toml(("never", "score < 0"), ("always", condition), ("never", "score < 0")))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# a\n\n[[rules]]\n", "line 3: expected"),
        ("[[rule]]\nname = 'a'\nwhen = 'x'", "line 3: 'when'"),
        ("\r\n[[rule]]\r\nname = 'a'\r\nalways = 'x'\r\nnever = 'x'", "line 2: a rule has"),
        (toml(("never", "x")) * 2, "line 5: an earlier rule"),
        ("[lists]\na = [\n1,\n]", "line 2: the list 'a'"),
        ("[[rule]]\nname = a", "not TOML.*line 2"),
    ],
)
def test_a_wrong_file_is_refused_with_its_line(text, cause):
    with pytest.raises(InputError, match=cause):
        rules_of(text)
