"""Score the streams with other learners and write peers.json.

python -m benchmarks.detection.peers --data DIR [--seed N] [--out FILE] [STREAM...]

Needs the `bench` extra. Every peer sees the same bytes and gets each label at the same moment
as the product. Vowpal Wabbit's figure is the best of six settings, picked for each stream on
the true labels, which flatters it.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from itertools import pairwise
from pathlib import Path

import lightgbm
import numpy as np
import vowpalwabbit
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.detection import streams
from benchmarks.detection.streams import Stream

VW_SETTINGS = [
    "",
    "-l 0.1",
    "-l 3",
    "--ftrl --l1 3",
    "--ftrl --ftrl_alpha 0.1 --l1 3",
    "--ftrl --ftrl_alpha 0.1 --l1 20",
]
TREES = {
    "objective": "binary", "learning_rate": 0.05, "num_leaves": 15, "min_data_in_leaf": 40, "lambda_l2": 10,
    "feature_fraction": 0.5, "max_bin": 63, "verbose": -1, "seed": 0, "num_threads": 1,
}  # fmt: skip
REFITS = 8


def quality(truth: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    return {
        "auc": round(float(roc_auc_score(truth, scores)), 4),
        "ap": round(float(average_precision_score(truth, scores)), 4),
    }


def boosted_trees(stream: Stream, fits: int) -> np.ndarray:
    """LightGBM, fitted from scratch `fits` times on every row whose label has matured."""
    cuts = np.linspace(stream.history_rows, len(stream.times), fits + 1).astype(int)
    scores = []
    for start, stop in pairwise(cuts):
        mature = np.searchsorted(stream.times, stream.times[start] - streams.LABEL_DELAY)
        known = lightgbm.Dataset(stream.codes[:mature], stream.is_labelled[:mature].astype(int))
        scores.append(lightgbm.train(TREES, known, 150).predict(stream.codes[start:stop]))
    return np.concatenate(scores)


def vowpal_wabbit(stream: Stream) -> list[np.ndarray]:
    """Standardised bins and one-hot special codes; a late label is one more positive example."""
    rows, history = len(stream.times), stream.history_rows
    bins = np.where(stream.codes <= 200, stream.codes, 0).astype(np.float32)
    bins = (bins - bins[:history].mean(0)) / np.maximum(bins[:history].std(0), 1)
    late = np.flatnonzero(stream.is_labelled & (np.arange(rows) >= history))
    when = np.concatenate([stream.times, stream.times[late] + streams.LABEL_DELAY])
    order = np.argsort(when, kind="stable")
    row_of = np.concatenate([np.arange(rows), late])
    width = stream.codes.shape[1]
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "in").open("w") as out:
            for event in order:
                row = row_of[event]
                positive = event >= rows or (row < history and stream.is_labelled[row])
                codes = stream.codes[row].astype(int)
                special = np.flatnonzero((codes > 200) | (codes == 0))
                terms = [f"{j}:{value:.2f}" for j, value in enumerate(bins[row].tolist())]
                terms += map(str, (width + special * 56 + np.maximum(codes[special] - 200, 0)).tolist())
                out.write(f"{1 if positive else -1} | {' '.join(terms)}\n")
        live = (order >= history) & (order < rows)
        runs = []
        for setting in VW_SETTINGS:
            flags = f"--quiet --loss_function logistic -c -d {folder}/in -p {folder}/out {setting}"
            vowpalwabbit.Workspace(flags).finish()
            runs.append(np.loadtxt(f"{folder}/out")[live])
    return runs


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=streams.STREAMS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--data", type=Path, required=True, help="a folder with TABLE.parquet for each stream"
    )
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("peers.json"))
    args = parser.parse_args()
    results = {}
    for name in args.names:
        stream = streams.build(name, args.seed, args.data)
        truth = stream.is_case[stream.history_rows :]
        wabbit = [quality(truth, scores) for scores in vowpal_wabbit(stream)]
        results[name] = {
            "vw_default": wabbit[0],
            "vw_best": max(wabbit, key=lambda figures: figures["ap"]),
            "lightgbm_once": quality(truth, boosted_trees(stream, 1)),
            "lightgbm_refit": quality(truth, boosted_trees(stream, REFITS)),
        }
        print(name, stream.codes.shape, results[name], flush=True)
        args.out.write_text(json.dumps({"seed": args.seed, "streams": results}, indent=1) + "\n")


if __name__ == "__main__":
    main()
