"""Run `ccrwatch fit` and `ccrwatch backtest` on each stream and compare with the peers.

python -m benchmarks.detection.judge --data DIR [--ccrwatch PATH] [--peers FILE] [STREAM...]

The product runs with its defaults and never sees the true labels.
Exits 0 when the targets hold for the streams run.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.detection import streams

MEAN_OF_REFIT = 1.04
WORST_OF_REFIT = 0.97


def run(command: str, arguments: str, folder: Path) -> None:
    done = subprocess.run([command, *arguments.split()], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"ccrwatch {arguments} failed: {done.stderr.strip()}")


def backtest(command: str, stream: streams.Stream, folder: Path, flags: str) -> pd.DataFrame:
    run(command, f"backtest live.ccr --model model --scores scores.csv {flags}", folder)
    scored = pd.read_csv(folder / "scores.csv")
    if list(scored["id"]) != streams.ids(np.arange(stream.history_rows, len(stream.times))):
        sys.exit("scores.csv does not hold each live record once, in input order")
    return scored


def product_scores(command: str, stream: streams.Stream) -> np.ndarray:
    """Fit and backtest, then check that no score depends on a label that came after it."""
    live_times = stream.times[stream.history_rows :]
    midpoint = live_times[len(live_times) // 2]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        stream.write(folder)
        labels = pd.read_csv(folder / "live-labels.csv")
        early = labels["labelled_at"] <= np.datetime_as_string(midpoint, timezone="UTC")
        labels[early].to_csv(folder / "early-labels.csv", index=False)
        run(command, "fit history.ccr --labels history-labels.csv -o model", folder)
        scores = backtest(command, stream, folder, "--labels live-labels.csv")["score"]
        blind = backtest(command, stream, folder, "--labels early-labels.csv")["score"]
    if not scores[live_times < midpoint].equals(blind[live_times < midpoint]):
        sys.exit("scores changed when labels that arrive after them were removed")
    return scores.to_numpy()


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=streams.STREAMS)
    parser.add_argument("--ccrwatch", default="ccrwatch", help="on PATH, or an absolute path")
    parser.add_argument("--peers", type=Path, default=Path(__file__).with_name("peers.json"))
    parser.add_argument(
        "--data", type=Path, required=True, help="a folder with TABLE.parquet for each stream"
    )
    args = parser.parse_args()
    peers = json.loads(args.peers.read_text())

    print(f"{'stream':26}    AUC     AP | VW best  LGBM once  LGBM refit | seconds")
    of_refit, of_vw = [], []
    for name in args.names:
        stream = streams.build(name, peers["seed"], args.data)
        started = time.perf_counter()
        scores = product_scores(args.ccrwatch, stream)
        seconds = time.perf_counter() - started
        truth = stream.is_case[stream.history_rows :]
        auc, ap = roc_auc_score(truth, scores), average_precision_score(truth, scores)
        vw, once, refit = (
            peers["streams"][name][p]["ap"] for p in ("vw_best", "lightgbm_once", "lightgbm_refit")
        )
        of_refit.append(ap / refit)
        of_vw.append(ap / vw)
        print(
            f"{name:26} {auc:6.3f} {ap:6.3f} | {vw:7.3f} {once:10.3f} {refit:11.3f} | {seconds:7.1f}",
            flush=True,
        )

    print(
        f"AP over refitted LightGBM: mean {np.mean(of_refit):.3f}, worst {min(of_refit):.3f}; "
        f"over tuned VW: mean {np.mean(of_vw):.3f}, worst {min(of_vw):.3f}"
    )
    holds = np.mean(of_refit) >= MEAN_OF_REFIT and min(of_refit) >= WORST_OF_REFIT and min(of_vw) >= 1
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
