import os

import pytest

from ccrwatch.worker.files import replacing
from tests.commands import ccrwatch


@pytest.fixture(autouse=True)
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def mode(path):
    return path.stat().st_mode & 0o777


def test_a_file_is_private_while_it_is_written_and_after_it_replaced_a_public_one(tmp_path):
    (tmp_path / "out").write_text("old")
    with replacing(tmp_path / "out") as scratch:
        assert mode(scratch) == 0o600
        scratch.write_text("new")
    assert [(file.read_text(), mode(file)) for file in tmp_path.iterdir()] == [("new", 0o600)]


def test_every_file_that_the_commands_write_is_for_its_owner_alone(tmp_path, monkeypatch, bank):
    rows = [f"{row},2025-01-{1 + row // 20:02},{row % 7},{int(row % 9 == 0)}" for row in range(400)]
    (tmp_path / "table.csv").write_text("\n".join(["id,time,amount,fraud", *rows]))
    (tmp_path / "out").mkdir()
    monkeypatch.chdir(tmp_path / "out")
    ccrwatch(
        "recipe", "../table.csv", "--id", "id", "--time", "time", "--label", "fraud", "-o", "recipe.json"
    )
    ccrwatch("encode", "../table.csv", "--recipe", "recipe.json", "-o", "a.ccr", "--labels-out", "labels.csv")
    ccrwatch("fit", "a.ccr", "--labels", "labels.csv", "-o", "a.model")
    outputs = ["--scores", "scores.csv", "--json", "results.json", "--report", "report.html"]
    ccrwatch("backtest", bank.live, "--model", bank.model, "--labels", bank.labels, *outputs)
    modes = {file.name: mode(file) for file in (tmp_path / "out").iterdir()}
    assert modes.keys() >= {"recipe.json", "a.ccr", "labels.csv", "a.model", *outputs[1::2]}
    assert set(modes.values()) == {0o600}
