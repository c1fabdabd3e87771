"""The examples in the docstrings and in the manual run as they are written."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import polars as pl
import pytest

import ccrwatch
from tests.kafka.conftest import bootstrap, deploy, kafka_installed  # noqa: F401

MANUAL = Path(__file__).parents[2] / "docs" / "python.md"


def run_docstrings(module, **names):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    found = doctest.testmod(
        import_module(module), globs={"ccrwatch": ccrwatch, "pl": pl, **names}, optionflags=flags
    )
    assert (found.failed, found.attempted > 0) == (0, True)


def run_manual(is_live, names):
    for block in re.findall(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL):
        if ("Client(" in block) == is_live:
            exec(block, names)
    return names


@pytest.mark.parametrize("module", ["", ".scoring", ".fitting", ".backtesting", ".ingest.errors"])
def test_the_docstrings_examples_give_what_they_show(module):
    run_docstrings(f"ccrwatch{module}")


def test_every_public_name_has_an_example():
    assert [name for name in ccrwatch.__all__ if ">>>" not in getattr(ccrwatch, name).__doc__] == []


def test_the_manual_fits_scores_and_compares(capsys):
    names = run_manual(False, {})
    assert names["riskiest"]["amount"].min() > 300
    assert names["result"].summary["model"].tolist() == ["mine", "in use"]
    assert "frame: no column 'amount'" in capsys.readouterr().out


def test_the_clients_examples_run_against_a_worker(deploy, monkeypatch):  # noqa: F811
    deployment = deploy(1, "bank.model")
    deployment.ccrwatch("publish", "payments.ccr", "--from", "80%")
    deployment.start()
    deployment.drain()
    monkeypatch.setenv("CCRWATCH_BOOTSTRAP", deployment.settings.bootstrap)
    monkeypatch.setenv("CCRWATCH_NAME", deployment.name)
    names = run_manual(True, {"ccrwatch": ccrwatch, "model": ccrwatch.load("bank.model")})
    alerts = [event["id"] for event in deployment.events() if event["alert"]]
    assert names["alerts"]["id"].tolist() == alerts
    assert [each.key().decode() for each in deployment.read(deployment.topics.cases)] == alerts[:2]
    run_docstrings("ccrwatch.client", client=names["client"])
    replayed = ccrwatch.backtest(topic=deployment.topics.transactions, model="bank.model")
    assert replayed.summary.select("records", "cases").row(0) == (1200, 2)
