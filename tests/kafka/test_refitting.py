"""The manual's comparison of a new fit with the live model."""

import json

from tests.commands import ccrwatch


def test_a_candidate_is_compared_with_an_export_on_all_the_later_records(deploy, bank, tmp_path, monkeypatch):
    deployment = deploy(2, bank.model)
    deployment.ccrwatch("publish", bank.live)
    deployment.start()
    deployment.drain()
    deployment.ccrwatch("label", "--labels", bank.labels)
    monkeypatch.chdir(tmp_path)
    deployment.ccrwatch("export", "-o", "current.model")
    deployment.ccrwatch("dump", "-o", "recent.ccr", "--labels-out", "recent.csv")
    history = "recent.ccr", "--labels", "recent.csv"
    ccrwatch("fit", *history, "--to", "70%", "-o", "candidate.model")
    models = "--model", "candidate.model", "--model", "current.model"
    said = ccrwatch("backtest", *history, "--from", "70%", *models, "--json", "out.json").stderr
    results = json.loads((tmp_path / "out.json").read_text())
    assert "current.model is an export that has already learned from these records" in said
    assert (results["records"], results["cases"] > 10) == (3600, True)
