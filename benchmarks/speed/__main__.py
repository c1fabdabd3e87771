"""Every speed figure, as ratios from one run. `make bench` runs it; the files take about 18 GB."""

import argparse
import compileall
import os
import tempfile
from pathlib import Path

from benchmarks.processes import ONE_THREAD

os.environ |= ONE_THREAD  # before numpy starts its threads

from benchmarks.speed import (
    commands,
    events,
    fitting,
    history,
    learner,
    learning,
    responsiveness,
    review_page,
    rules,
    scoring,
    tables,
    throughput,
    trying,
)
from benchmarks.speed.banks import Banks
from tests.kafka.broker import Broker

OFFLINE = {
    "learning": learning.compare,
    "backtest": learning.backtests,
    "trees": scoring.beside_compilers,
    "fit": fitting.compare,
    "tables": tables.compare,
    "history": history.compare,
    "score": scoring.compare,
    "try": trying.compare,
}
LIVE = {
    "throughput": throughput.compare,
    "responsiveness": responsiveness.compare,
    "commands": commands.compare,
    "learner": learner.compare,
    "review": review_page.compare,
    "events": events.compare,
    "takeover": events.takeover,
    "rules": rules.compare,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(OFFLINE | LIVE)}; all by default")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    parts = arguments.parts or list(OFFLINE | LIVE)
    if unknown := set(parts) - set(OFFLINE | LIVE):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    # As pip does when it installs. Without it, PYTHONDONTWRITEBYTECODE would slow each command's start.
    for package in ("ccrwatch", "ingest", "model", "worker"):
        compileall.compile_dir(Path(__file__).parents[2] / package, quiet=1)
    with tempfile.TemporaryDirectory(prefix="ccrwatch-bench-") as folder:
        banks = Banks(Path(folder), arguments.seed)
        for part in parts:
            if part in OFFLINE:
                OFFLINE[part](banks)
                continue
            with Broker(quick_start=False) as broker:
                LIVE[part](banks, broker.bootstrap)


if __name__ == "__main__":
    main()
