"""Whether learning beats not learning over a short time, when there is little new to learn.

python -m benchmarks.detection.frozen TABLE.parquet

The table is that of `handbook.py`. It is cut into periods of 13 days, of which the first 6 are history.
Labels come two days late, and the figure is average precision against all the true cases.
"""

import argparse
import json
import tempfile
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.markdown import header, row
from tests.commands import ccrwatch

PERIOD, HISTORY, DELAY = timedelta(days=13), timedelta(days=6), timedelta(days=2)
LABELLED_SHARES = (1.0, 0.7)
IGNORED = {"all 15": "^$", "without the 3 risk columns": "^.*_RISK_.*$"}


def precisions(table: pl.DataFrame, share: float, folder: Path) -> tuple[float, float]:
    """Learning, and frozen."""
    cases = table.filter(pl.col("label") == 1).select("id", labelled_at=pl.col("timestamp") + DELAY)
    events, labels, truth = folder / "events.parquet", folder / "labels.csv", folder / "truth.csv"
    table.drop("label", "CUSTOMER_ID", "TERMINAL_ID").write_parquet(events)
    cases.write_csv(truth)
    cases.filter(np.random.default_rng(0).random(len(cases)) < share).write_csv(labels)
    recipe, model, results = folder / "recipe.json", folder / "model", folder / "results.json"
    history = events, "--labels", labels, "--to", f"{table['timestamp'].min() + HISTORY:%Y-%m-%d}"
    ccrwatch("recipe", *history, "--id", "id", "--time", "timestamp", "-o", recipe)
    ccrwatch("fit", *history, "--recipe", recipe, "-o", model)
    ccrwatch("backtest", events, "--model", model, "--labels", labels, "--truth", truth, "--json", results)
    (found,) = json.loads(results.read_text())["models"]
    return found["average_precision"]["value"], found["if_frozen"]["average_precision"]["value"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    table = pl.read_parquet(parser.parse_args().table).with_row_index("id")
    times = table["timestamp"]
    starts = pl.datetime_range(times.dt.truncate("1d").min(), times.max() - PERIOD, PERIOD, eager=True)
    periods = [table.filter(times.is_between(start, start + PERIOD, closed="left")) for start in starts]
    header(
        "columns", "cases labelled", *(f"from {start.day} {start:%B}: learning, frozen" for start in starts)
    )
    with tempfile.TemporaryDirectory() as folder:
        for columns, ignored in IGNORED.items():
            for share in LABELLED_SHARES:
                found = [
                    precisions(each.select(pl.exclude(ignored)), share, Path(folder)) for each in periods
                ]
                row(columns, f"{share:.0%}", *("{:.3f}, {:.3f}".format(*each) for each in found))


if __name__ == "__main__":
    main()
