"""`try` beside a data scientist's pipeline, as whole processes on one thread, on simulated payments."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import polars as pl
from sklearn.metrics import average_precision_score

from benchmarks.markdown import header, row
from benchmarks.processes import ccrwatch, measure
from benchmarks.speed.banks import Banks

ROWS, COLD_ROWS, ENTITIES = (100_000, 600_000), 20_000, ("card", "merchant", "terminal")
PLAIN = "try payments.csv --id id --time time --amount amount --labels labels.csv --scores ours.csv"
OURS = " --entity ".join([PLAIN, *ENTITIES])
EXPERT = [sys.executable, "-m", "benchmarks.speed.peers.expert"]
ROOT = Path(__file__).parents[2]


def average_precision(folder: Path, scores: str) -> float:
    table = pl.read_csv(folder / scores)
    is_case = table["id"].is_in(pl.read_csv(folder / "truth.csv")["id"].to_list())
    return float(average_precision_score(is_case, table["score"]))


def simulate(banks: Banks, rows: int) -> Path:
    ccrwatch(f"simulate -o . --records {rows} --features 1 --days 60 --seed {banks.seed}", banks.folder)
    return banks.folder / "raw"


def start_cold(folder: Path) -> None:
    """With no kernel compiled, and a report."""
    header(f"`try` on {COLD_ROWS:,} payments", "first run, CPU s", "wall s", "later runs, CPU s")
    for name, command in (("no entity", PLAIN), ("three entities", OURS)):
        with TemporaryDirectory(dir=folder) as cache, patch.dict(os.environ, NUMBA_CACHE_DIR=cache):
            first, later = (ccrwatch(f"{command} --report report.html", folder) for _ in range(2))
        row(name, f"{first.cpu_s:.1f}", f"{first.wall_s:.1f}", f"{later.cpu_s:.1f}")


def compare(banks: Banks) -> None:
    folder = simulate(banks, COLD_ROWS)
    start_cold(folder)
    ccrwatch(OURS, folder)  # compiles the kernels into the usual cache
    header("payments", "`try`", "AP", "the expert", "AP", "times as fast")
    for rows in ROWS:
        cost = ccrwatch(OURS, simulate(banks, rows))
        files = (str(folder / name) for name in ("payments.csv", "labels.csv", "theirs.csv"))
        theirs = measure([*EXPERT, *files], ROOT)
        row(
            f"{rows:,}",
            f"{cost.cpu_s:.1f} s, {cost.peak_mb:,.0f} MB",
            f"{average_precision(folder, 'ours.csv'):.3f}",
            f"{theirs.cpu_s:.1f} s, {theirs.peak_mb:,.0f} MB",
            f"{average_precision(folder, 'theirs.csv'):.3f}",
            f"{theirs.cpu_s / cost.cpu_s:.1f}",
        )
