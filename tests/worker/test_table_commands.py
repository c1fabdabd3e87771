import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from ccrwatch.ingest.ccr.files import CcrFile
from ccrwatch.ingest.ccr.layout import read_layout
from ccrwatch.ingest.labels import read_labels
from ccrwatch.ingest.recipe.rules import read_recipe, recipe_beside
from ccrwatch.worker.cli.history_options import FRACTION
from ccrwatch.worker.cli.main import main


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(
        f"{row * 1.5},{'SM'[row % 2]},{'bad' if row % 10 == 0 else 'good'}\n" for row in range(100)
    )
    Path("t.csv").write_text(f"amount,size,outcome\n{rows}")


def run(line, status=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_a_table_becomes_records_labels_and_a_recipe_beside_them():
    learned = run("recipe t.csv -o r.json --label Outcome --positive BAD --ordinal size=S,M --to 60%")
    assert "2 features (1 numeric, 1 ordinal), learned from 60 of 100 rows" in learned.stdout
    encoded = run("encode t.csv --recipe r.json -o t.ccr --labels-out l.csv")
    assert "numbered" in encoded.stderr
    assert "shuffled" in encoded.stderr
    assert set(read_labels(["l.csv"]).by_id) == {str(row + 1) for row in range(0, 100, 10)}
    assert read_recipe(recipe_beside("t.ccr")).layout == CcrFile("t.ccr").layout


def test_recipe_prints_a_cell_of_each_column_and_what_it_became():
    Path("t.csv").write_text(
        "at,amount,card,status\n"
        "202501030930,7.00,4111111111111111,a\n202501040930,2980.00 DR,4111111111111111,b\n"
    )
    printed = run("recipe t.csv -o r.json --time at --label status --positive a --positive b").stdout
    assert [" ".join(line.split()) for line in printed.splitlines()[1:-1]] == [
        "at time '202501030930' 2025-01-03T09:30:00Z",
        "status label 'a' a case",
        "amount numeric '2980.00 DR' -2,980",
        "card nominal '****1111' code 201, stored by hash",
    ]


def test_a_failed_encode_changes_no_file():
    run("recipe t.csv -o r.json")
    Path("t.ccr").write_text("earlier")
    Path("other.csv").write_text("amount\n1\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run("encode other.csv --recipe r.json -o t.ccr", 1).stderr.count("\n") == 1
    assert "also reads" in run("encode t.csv --recipe r.json -o t.csv", 1).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_simulate_writes_four_files_that_inspect_and_the_labels_reader_accept():
    run("simulate -o bank --records 3000 --features 30 --case-rate 2%")
    assert set(read_labels(["bank/labels.csv"]).by_id) < set(read_labels(["bank/truth.csv"]).by_id)
    described = run("inspect bank/live.ccr").stdout
    assert "1,500 of 87 bytes" in described
    assert "in order" in described


def test_inspect_proposes_a_layout_and_fails_on_a_faulty_record():
    run("simulate -o . --records 100 --features 30")
    data = Path("live.ccr").read_bytes()
    Path("bank.ccr").write_bytes(b"RULES".ljust(256) + data[256:])
    assert "--layout-out" in run("inspect bank.ccr", 1).stderr
    run("inspect bank.ccr --layout-out layout.toml")
    assert read_layout("layout.toml") == replace(CcrFile("live.ccr").layout, recipe="unnamed")
    Path("bank.ccr").write_bytes(data.replace(b"DATA", b"DATE", 1))
    faulty = run("inspect bank.ccr --layout layout.toml", 1)
    assert "1 bad_marker" in faulty.stdout
    assert "record 1:" in faulty.stderr


def test_a_fraction_is_typed_in_any_of_three_ways():
    assert {FRACTION(text) for text in ("0.001", "1/1000", "0.1%")} == {0.001}


def test_history_options_recipes_and_the_simulator_load_without_polars():
    modules = "ccrwatch.worker.cli.history_options, ccrwatch.ingest.recipe.rules, ccrwatch.ingest.simulator"
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; assert 'polars' not in sys.modules"], check=True
    )
