from contextlib import chdir

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from tests.commands import ccrwatch

ROWS = 6000


@pytest.fixture(scope="package")
def payments():
    """Half an hour apart, with the rows out of order. Large amounts and gold are risky."""
    rng = np.random.default_rng(0)
    amounts, shops = rng.lognormal(4.5, 1, ROWS).round(2), rng.choice(["food", "fuel", "gold", "toys"], ROWS)
    columns = {
        "tx_id": [f"tx{row}" for row in range(ROWS)],
        "paid_at": pl.from_epoch(pl.Series(1_735_689_600 + 1800 * rng.permutation(ROWS))),
        "amount": amounts,
        "shop": shops,
        "age": [None if age < 25 else age for age in rng.integers(18, 80, ROWS).tolist()],
        "is_fraud": (rng.random(ROWS) < expit(-5 + 4 * (amounts > 300) + 2 * (shops == "gold"))).astype(int),
    }
    return pl.DataFrame(columns)


@pytest.fixture(scope="package")
def files(payments, tmp_path_factory):
    """What the commands make of the payments."""
    with chdir(folder := tmp_path_factory.mktemp("python")):
        payments.write_csv("payments.csv")
        for command in (
            "recipe payments.csv -o recipe.json --id tx_id --time paid_at --label is_fraud --to 60%",
            "encode payments.csv --recipe recipe.json -o payments.ccr --labels-out labels.csv",
            "fit payments.ccr --labels labels.csv --to 60% --alerts-per-day 5 -o bank.model",
        ):
            ccrwatch(*command.split())
    return folder


@pytest.fixture(autouse=True)
def _in_that_folder(files, monkeypatch):
    monkeypatch.chdir(files)
