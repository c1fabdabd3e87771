"""The Fraud Detection Handbook's protocol, through the command line with a frozen model.

python -m benchmarks.detection.handbook TABLE.parquet

The table is the simulated card payments of Le Borgne, Siblini, Lebichot and Bontempi,
Reproducible Machine Learning for Credit Card Fraud Detection (2022), with their 15 features and
the columns timestamp, label, CUSTOMER_ID and TERMINAL_ID.
"""

import argparse
import json
import tempfile
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from benchmarks.markdown import header, row
from benchmarks.processes import ccrwatch

TRAIN_DAYS = date(2018, 7, 25), date(2018, 7, 31)
TEST_DAYS = date(2018, 8, 8), date(2018, 8, 14)
KNOWN_AFTER = timedelta(days=8)
PUBLISHED = {
    "logistic regression": (0.871, 0.606),
    "XGBoost": (0.862, 0.639),
    "random forest": (0.867, 0.658),
}


def split(table: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A test day leaves out the customers whose cards are known by then to be compromised."""
    table = table.with_row_index("id")
    day = pl.col("timestamp").dt.date()
    first_fraud = day.filter((pl.col("label") == 1) & (day >= TRAIN_DAYS[0])).min().over("CUSTOMER_ID")
    is_known = (first_fraud <= day - KNOWN_AFTER).fill_null(False)
    return table.filter(day.is_between(*TRAIN_DAYS)), table.filter(day.is_between(*TEST_DAYS) & ~is_known)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    arguments = parser.parse_args()
    train, test = split(pl.read_parquet(arguments.table))
    roles = "--id id --time timestamp --label label --ignore CUSTOMER_ID --ignore TERMINAL_ID"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train.write_parquet(folder / "train.parquet")
        test.write_parquet(folder / "test.parquet")
        for command in [
            f"recipe train.parquet -o recipe.json {roles}",
            "encode train.parquet --recipe recipe.json -o train.ccr --labels-out labels.csv",
            "encode test.parquet --recipe recipe.json -o test.ccr --labels-out truth.csv",
            "fit train.ccr --labels labels.csv -o default",
            "features train.ccr --labels labels.csv -o features.json",
            "fit train.ccr --labels labels.csv --features features.json -o generated",
            "backtest test.ccr --model default --model generated --frozen --truth truth.csv --json out.json",
        ]:
            ccrwatch(command, folder)
        results = json.loads((folder / "out.json").read_text())

    print(f"Trained on {len(train):,} rows; tested on {results['records']:,} with {results['cases']} frauds.")
    header("model", "AUC", "average precision")
    for title, model in zip(("ccrwatch, default", "ccrwatch, `features`"), results["models"], strict=True):
        estimates = model["auc"], model["average_precision"]
        row(title, *("{value:.3f} ({low:.3f} to {high:.3f})".format(**each) for each in estimates))
    for title, figures in PUBLISHED.items():
        row(f"{title} (published)", *figures)


if __name__ == "__main__":
    main()
