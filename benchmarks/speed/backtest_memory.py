"""Peak memory of `backtest`, with every output, on 1 and on 10 million records.

python -m benchmarks.speed.backtest_memory [--features N] [--partitions N]
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.markdown import header, row
from benchmarks.processes import ccrwatch

RECORDS_A_DAY, CASE_RATE = 100_000, 0.0002
LENGTHS = (1_000_000, 10_000_000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", type=int, default=100, help="the files take 20 MB for each")
    parser.add_argument("--partitions", type=int, default=1)
    arguments = parser.parse_args()
    backtest = f"backtest live.ccr --model model --labels labels.csv --partitions {arguments.partitions}"
    backtest += " --scores scores.csv --json results.json --report report.html"
    peaks_mb = []
    header("records", "CPU seconds", "peak memory", "over the shortest")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for records in LENGTHS:  # half of a simulation is history
            size = f"--records {2 * records} --days {2 * records // RECORDS_A_DAY}"
            ccrwatch(f"simulate -o . {size} --features {arguments.features} --case-rate {CASE_RATE}", folder)
            if not peaks_mb:
                ccrwatch("fit history.ccr --labels labels.csv -o model", folder)
                ccrwatch(f"{backtest} --to 40%", folder)  # compiles the kernels
            seconds, _, peak_mb = ccrwatch(backtest, folder)
            peaks_mb.append(peak_mb)
            row(f"{records:,}", f"{seconds:.1f}", f"{peak_mb:,.0f} MB", f"{peak_mb / peaks_mb[0]:.2f}")


if __name__ == "__main__":
    main()
