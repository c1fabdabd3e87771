"""`try` beside a data scientist's pipeline, as whole processes on one thread, on simulated payments."""

import sys
from pathlib import Path

import polars as pl
from sklearn.metrics import average_precision_score

from benchmarks.markdown import header, row
from benchmarks.processes import ccrwatch, measure
from benchmarks.speed.banks import Banks

ROWS, ENTITIES = (100_000, 600_000), ("card", "merchant", "terminal")
OURS = "try payments.csv --id id --time time --amount amount --labels labels.csv --scores ours.csv"
EXPERT = Path(__file__).parent / "peers" / "expert.py"


def average_precision(folder: Path, scores: str) -> float:
    table = pl.read_csv(folder / scores)
    is_case = table["id"].is_in(pl.read_csv(folder / "truth.csv")["id"].to_list())
    return float(average_precision_score(is_case, table["score"]))


def compare(banks: Banks) -> None:
    folder, ours = banks.folder / "raw", " --entity ".join([OURS, *ENTITIES])
    header("payments", "`try`", "AP", "the expert", "AP", "times as fast")
    for rows in (20_000, *ROWS):
        ccrwatch(f"simulate -o . --records {rows} --features 1 --days 60", banks.folder)
        cost = ccrwatch(ours, folder)
        if rows not in ROWS:  # that compiled the kernels
            continue
        theirs = measure(
            [sys.executable, str(EXPERT), "payments.csv", "labels.csv", "theirs.csv", *ENTITIES], folder
        )
        row(
            f"{rows:,}",
            f"{cost.cpu_s:.1f} s, {cost.peak_mb:,.0f} MB",
            f"{average_precision(folder, 'ours.csv'):.3f}",
            f"{theirs.cpu_s:.1f} s, {theirs.peak_mb:,.0f} MB",
            f"{average_precision(folder, 'theirs.csv'):.3f}",
            f"{theirs.cpu_s / cost.cpu_s:.1f}",
        )
