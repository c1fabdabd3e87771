import re
from pathlib import Path

import pytest

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.jobs import rule_files
from ccrwatch.worker.jobs.rule_files import read_rules
from tests.model.test_rules import COLUMNS, decide, hash_texts

CARDS = ["4000000000000002", "5555555555554444", "4111111111111111"]


def read(folder, content, source='"cards.csv"'):
    (folder / "cards.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    text = f'\ufeff[lists]\nstolen = {source}\n[[rule]]\nname = "listed"\nalways = "card in stolen"\n'
    (folder / "rules.toml").write_text(text)
    return read_rules(folder / "rules.toml", COLUMNS, hash_texts)


@pytest.mark.parametrize(
    "content",
    [
        "4000000000000002\n5555555555554444",
        '\ufeffcard\r\n"4000000000000002"\r\n\r\n 5555555555554444 ,\r\n',
        "# lost, or stolen\r4000 0000 0000 0002\r5555-5555-5555-4444\r",
        '\'4000000000000002\n="5555555555554444"\n5555555555554444.0',
    ],
)
def test_a_list_as_people_save_it_gives_the_clean_lists_hits(tmp_path, content):
    hits = decide(read(tmp_path, content), [{"card": card} for card in [*CARDS, ""]]).hits
    assert hits.tolist() == [[True, True, False, False]]


def test_a_list_may_be_a_tables_column_or_empty(tmp_path):
    rows = [{"card": card} for card in CARDS]
    rules = read(tmp_path, f"why;Card\nlost;{CARDS[1]}\n", '{ file = "cards.csv", column = "card" }')
    assert decide(rules, rows).always.tolist() == [False, True, False]
    assert not decide(read(tmp_path, ""), rows).always.any()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"card,why\n{CARDS[0]},lost\n", "several columns"),
        ("4.11111E+15\n", "rounded"),
        ("".join(f"40000000000000{digit}0\n" for digit in range(10)), "rounded"),
        (CARDS[0].encode("utf-16"), "not UTF-8"),
        ("x\n" * 21, "limit of 20 entries"),
    ],
)
def test_a_list_that_would_not_match_is_refused_with_the_line_that_names_it(
    tmp_path, monkeypatch, content, cause
):
    monkeypatch.setattr(rule_files, "MAX_ENTRIES", 20)
    with pytest.raises(InputError, match=f"rules.toml: line 2: .*cards.csv: .*{cause}"):
        read(tmp_path, content)


def test_a_list_that_is_not_there_is_named(tmp_path):
    with pytest.raises(InputError, match=r"line 2: .*gone\.txt: No such file"):
        read(tmp_path, "", '"gone.txt"')


def test_the_manuals_example_compiles(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/rules.md").read_text()
    (tmp_path / "rules.toml").write_text(re.findall("```toml\n(.*?)```", manual, re.DOTALL)[0])
    (tmp_path / "stolen-cards.txt").write_text(CARDS[0])
    (tmp_path / "merchants.csv").write_text("merchant,since\nM1,2024\n")
    columns = dict.fromkeys(["card", "merchant", "country", "channel"], "text") | {"amount": "number"}
    rules = read_rules(tmp_path / "rules.toml", columns, hash_texts)
    rows = [{"card": CARDS[0]}, {"card": CARDS[0], "merchant": "M1", "amount": 5, "score": 0.1}]
    assert [rules.names[rule] for rule in decide(rules, rows).rule] == ["stolen card", "small and trusted"]
