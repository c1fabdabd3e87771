"""`recipe` and `encode` against pandas with KBinsDiscretizer, and how fast .ccr files are read.

python -m benchmarks.tables [--cells N]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from ingest.ccr.files import CcrWriter
from ingest.simulator import Simulation
from ingest.source import Source

COLUMNS = (15, 1523)
CCRWATCH = [sys.executable, "-c", "from worker.cli.main import main; main()"]
PEER = """
import sys
import numpy as np
import pandas as pd
from sklearn.preprocessing import KBinsDiscretizer
table = pd.read_csv(sys.argv[1]).drop(columns=["id", "time", "label"])
binner = KBinsDiscretizer(200, encode="ordinal", quantile_method="inverted_cdf", random_state=0)
binner.fit_transform(table).astype(np.uint8).tofile(sys.argv[2])
"""
# A child's peak memory starts from its parent's, so a small process starts each command.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")


def write_table(path: Path, rows: int, columns: int) -> None:
    """Numbers with no gaps, since KBinsDiscretizer takes nothing else."""
    rng = np.random.default_rng(0)
    table = pl.from_numpy(rng.lognormal(3, 1.5, (rows, columns)).round(3))
    table.with_columns(
        id="tx" + pl.int_range(rows).cast(pl.String),
        time=pl.from_epoch(1_735_689_600 + pl.int_range(rows)),
        label=(pl.int_range(rows) % 200 == 0).cast(pl.Int8),
    ).write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")


def measure(commands: Sequence[Sequence[str]], folder: Path) -> tuple[float, float]:
    """CPU seconds of whole processes, and the highest peak memory in MB."""
    figures = []
    for command in commands:
        done = subprocess.run(
            [sys.executable, "-c", MEASURE, *command],
            cwd=folder,
            env=os.environ | ONE_THREAD,
            capture_output=True,
        )
        if done.returncode:
            sys.exit(done.stderr.decode())
        figures.append([float(figure) for figure in done.stdout.split()])
    return sum(seconds for seconds, _ in figures), max(peak_mb for _, peak_mb in figures)


def compare_tables(folder: Path, cells: int) -> None:
    roles = ["--id", "id", "--time", "time", "--label", "label"]
    ours = [
        [*CCRWATCH, "recipe", "table.csv", "-o", "recipe.json", *roles],
        [
            *CCRWATCH,
            "encode",
            "table.csv",
            "--recipe",
            "recipe.json",
            "-o",
            "out.ccr",
            "--labels-out",
            "labels.csv",
        ],
    ]
    write_table(folder / "table.csv", 1000, 3)
    measure(ours, folder)  # compiles the kernels
    print("| rows | columns | recipe + encode | pandas + KBinsDiscretizer | times as fast |")
    print("|---|---|---|---|---|")
    for size in (cells // 100, cells):
        for columns in COLUMNS:
            write_table(folder / "table.csv", size // columns, columns)
            seconds, peak_mb = measure(ours, folder)
            peer_seconds, peer_mb = measure([[sys.executable, "-c", PEER, "table.csv", "out.bin"]], folder)
            print(
                f"| {size // columns:,} | {columns:,} | {seconds:.1f} s, {peak_mb:,.0f} MB "
                f"| {peer_seconds:.1f} s, {peer_mb:,.0f} MB | {peer_seconds / seconds:.1f} |",
                flush=True,
            )


def compare_reading(folder: Path) -> None:
    simulation, path, passes = Simulation(records=200_000), folder / "history.ccr", 5
    with path.open("wb") as stream:
        writer = CcrWriter(stream, simulation.layout)
        for part in simulation.parts():
            writer.write(part.batch)
    source = Source([path])
    next(source.batches())
    started = time.process_time()
    records = sum(len(batch) for _ in range(passes) for batch in source.batches())
    seconds = time.process_time() - started
    started, buffer = time.process_time(), bytearray(2 << 20)
    for _ in range(passes):
        with path.open("rb") as stored:
            while stored.readinto(buffer):
                pass
    bare_seconds = time.process_time() - started
    print("\n| slots | records decoded per CPU-second | share of a bare read's speed |\n|---|---|---|")
    print(f"| {simulation.features:,} | {records / seconds:,.0f} | {bare_seconds / seconds:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=60_000_000, help="in the large tables")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        compare_tables(Path(name), arguments.cells)
        compare_reading(Path(name))


if __name__ == "__main__":
    main()
