import pytest

from tests.worker.backtest.runs import backtest


@pytest.fixture(scope="session")
def usual(bank, tmp_path_factory):
    """The live records with their labels, on one partition."""
    folder = tmp_path_factory.mktemp("usual")
    return backtest(folder, bank.live, "--model", bank.model, "--labels", bank.labels, report=True)
