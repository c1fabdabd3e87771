"""`recipe` and `encode` beside pandas with KBinsDiscretizer, as whole processes on one thread."""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.markdown import header, row
from benchmarks.processes import ccrwatch, measure
from benchmarks.speed.banks import Banks

COLUMNS, CELLS = (15, 1523), (600_000, 60_000_000)
OURS = (
    "recipe table.csv -o recipe.json --id id --time time --label label",
    "encode table.csv --recipe recipe.json -o out.ccr --labels-out labels.csv",
)
PEER = """
import sys
import numpy as np
import pandas as pd
from sklearn.preprocessing import KBinsDiscretizer
table = pd.read_csv(sys.argv[1]).drop(columns=["id", "time", "label"])
binner = KBinsDiscretizer(200, encode="ordinal", quantile_method="inverted_cdf", random_state=0)
binner.fit_transform(table).astype(np.uint8).tofile(sys.argv[2])
"""


def write_table(path: Path, rows: int, columns: int) -> None:
    """Numbers with no gaps, since KBinsDiscretizer takes nothing else."""
    rng = np.random.default_rng(0)
    table = pl.from_numpy(rng.lognormal(3, 1.5, (rows, columns)).round(3))
    table.with_columns(
        id="tx" + pl.int_range(rows).cast(pl.String),
        time=pl.from_epoch(1_735_689_600 + pl.int_range(rows)),
        label=(pl.int_range(rows) % 200 == 0).cast(pl.Int8),
    ).write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")


def compare(banks: Banks) -> None:
    folder = banks.folder
    write_table(folder / "table.csv", 1000, 3)
    for command in OURS:  # compiles the kernels
        ccrwatch(command, folder)
    header("rows", "columns", "`recipe` and `encode`", "pandas and KBinsDiscretizer", "times as fast")
    for cells in CELLS:
        for columns in COLUMNS:
            write_table(folder / "table.csv", cells // columns, columns)
            costs = [ccrwatch(command, folder) for command in OURS]
            cpu_s, peak_mb = sum(cost.cpu_s for cost in costs), max(cost.peak_mb for cost in costs)
            theirs = measure([sys.executable, "-c", PEER, "table.csv", "out.bin"], folder)
            row(
                f"{cells // columns:,}",
                f"{columns:,}",
                f"{cpu_s:.1f} s, {peak_mb:,.0f} MB",
                f"{theirs.cpu_s:.1f} s, {theirs.peak_mb:,.0f} MB",
                f"{theirs.cpu_s / cpu_s:.1f}",
            )
