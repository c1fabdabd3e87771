"""Held-out AUC of the searched features, beside OptBinning's scorecard and LightGBM.

python -m benchmarks.features.tables TABLE[:LABEL]... [--seeds 10 11 12]

Each table is CSV or Parquet with a 0/1 column, called `label` unless it is named. For each seed,
all three learn from the same stratified 70% and are tested on the rest. ccrwatch runs `recipe`,
`encode`, `features` and `fit` with their defaults, and its time is that of the last two.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from benchmarks.processes import ccrwatch
from ccrwatch.ingest.jit import Floats
from ccrwatch.ingest.recipe.rules import read_recipe
from ccrwatch.model.scoring.fitted import Model


def searched(
    train: pd.DataFrame, labels: pd.Series, test: pd.DataFrame, flags: str
) -> tuple[Floats, float, int]:
    """The test scores, the CPU seconds and the number of features."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def run(*commands: str) -> float:
            return sum(ccrwatch(command, folder).cpu_s for command in commands)

        train.assign(label=labels).to_parquet(folder / "train.parquet", index=False)
        run(
            "recipe train.parquet --label label -o recipe.json",
            "encode train.parquet --recipe recipe.json -o train.ccr --labels-out labels.csv",
        )
        seconds = run(
            f"features train.ccr --labels labels.csv -o features.json {flags}",
            "fit train.ccr --labels labels.csv --features features.json -o model",
        )
        recipe = read_recipe(folder / "recipe.json")
        learner = Model.unseal((folder / "model").read_bytes()).new_learner()
    rows = test.astype(object).where(test.notna(), None).to_dict("records")
    return (
        learner.predictor.score(np.array([recipe.row_codes(row, 0) for row in rows])),
        seconds,
        len(learner.predictor.formulas),
    )


def optbinning(train: pd.DataFrame, labels: pd.Series, test: pd.DataFrame) -> Floats:
    texts = dict.fromkeys(train.select_dtypes(exclude="number"), object)
    card = Scorecard(
        BinningProcess(list(train), categorical_variables=list(texts)), LogisticRegression(max_iter=1000)
    )
    card.fit(train.astype(texts), labels, metric_missing="empirical")
    return card.predict_proba(test.astype(texts))[:, 1]


def lightgbm(train: pd.DataFrame, labels: pd.Series, test: pd.DataFrame) -> Floats:
    texts = dict.fromkeys(train.select_dtypes(exclude="number"), "category")
    trees = LGBMClassifier(n_estimators=300, learning_rate=0.03, n_jobs=1, verbose=-1)
    return trees.fit(train.astype(texts), labels).predict_proba(test.astype(texts))[:, 1]


def one_split(table: pd.DataFrame, label: str, seed: int, flags: str) -> list[float]:
    """Features; then AUC and CPU seconds for each of the three."""
    train, test, known, hidden = train_test_split(
        table.drop(columns=label), table[label], test_size=0.3, stratify=table[label], random_state=seed
    )
    scores, seconds, features = searched(train, known, test, flags)
    figures = [features, roc_auc_score(hidden, scores), seconds]
    for peer in (optbinning, lightgbm):
        started = time.process_time()
        figures += [roc_auc_score(hidden, peer(train, known, test)), time.process_time() - started]
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", metavar="TABLE[:LABEL]")
    parser.add_argument("--seeds", nargs="+", type=int, default=[10, 11, 12])
    parser.add_argument(
        "--flags", default="", help="for `ccrwatch features`, such as more seconds on a busy machine"
    )
    args = parser.parse_args()
    threadpool_limits(1)

    print(
        "| table | features | ccrwatch | OptBinning | LightGBM | gap closed | worst split, over OptBinning |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    means = []
    for argument in args.tables:
        name, _, label = argument.partition(":")
        table = pd.read_parquet(name) if name.endswith(".parquet") else pd.read_csv(name)
        splits = np.array([one_split(table, label or "label", seed, args.flags) for seed in args.seeds])
        means.append(splits.mean(axis=0))
        print(_row(Path(name).stem, means[-1]), f"{(splits[:, 1] - splits[:, 3]).min():+.3f} |", flush=True)
    print(_row("mean", np.mean(means, axis=0)), "|")


def _row(name: str, figures: Floats) -> str:
    aucs, seconds = figures[1::2], figures[2::2]
    cells = " | ".join(f"{auc:.3f} in {time_s:.1f} s" for auc, time_s in zip(aucs, seconds, strict=True))
    return f"| {name} | {figures[0]:.0f} | {cells} | {(aucs[0] - aucs[1]) / (aucs[2] - aucs[1]):.0%} |"


if __name__ == "__main__":
    main()
