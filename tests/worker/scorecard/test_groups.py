"""A group's label says which records it counts."""

import csv
import re

import numpy as np
import polars as pl
import pytest

from ccrwatch.model.formulas.primitives import Scale
from ccrwatch.model.formulas.tree import Node, Variable
from ccrwatch.model.formulas.words import words
from tests.commands import ccrwatch


@pytest.mark.parametrize("highest", [100, 5000])
def test_a_group_counts_its_own_range_and_empty_cells_stand_apart(tmp_path, monkeypatch, highest):
    rng = np.random.default_rng(1)
    values, is_empty = rng.integers(0, highest, 4000), rng.random(4000) < 0.2
    chances = np.where(is_empty, 0.5, 0.6 / (1 + np.exp((70 - 100 * values / highest) / 22)))
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(
        {"a": pl.Series(values).set(pl.Series(is_empty), None), "fraud": rng.random(4000) < chances}
    ).write_csv("t.csv")
    ccrwatch("recipe", "t.csv", "-o", "r.json", "--label", "fraud")
    ccrwatch("features", "t.csv", "--recipe", "r.json", "--steps", 1, "-o", "f.json", "--scorecard", "c.html")
    rows = csv.DictReader((tmp_path / "c.csv").read_text(encoding="utf-8-sig").splitlines())
    counts = {
        row["group"]: int(row["records"]) for row in rows if (row["row"], row["feature"]) == ("group", "a")
    }
    assert counts.pop("empty") == is_empty.sum()
    assert len(counts) == 6
    for label, count in counts.items():
        low, high = map(int, re.findall(r"\d+", label.replace(",", "")))
        assert count == (~is_empty & (low <= values) & (values <= high)).sum()


def test_a_condition_on_the_highest_value_names_it():
    values = np.full(256, np.nan)
    values[[1, 2, 3, 255]] = 7, 8, 9, 9
    variable = Variable(0, "x", Scale.LINEAR, values, 8.0, {})
    assert words(Node("onehot", (variable,), groups=((3,),))) == "x is 9"
