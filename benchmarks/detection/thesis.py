"""The thesis's method: its five examples, the recovery of c, its speed, and the simulated bank.

python -m benchmarks.detection.thesis [examples] [c] [speed] [bank]
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.markdown import header, row
from benchmarks.processes import ccrwatch
from ccrwatch.ingest.simulator import Simulation
from ccrwatch.model.core.learner import Learner
from ccrwatch.worker.jobs.thesis import fit_thesis
from tests.model.teaching import every_record
from tests.model.thesis.histories import Stream, history_of, saturating, thesis_example
from tests.model.thesis.reference import Reference

RARE = 0.001**0.5
# Features, the share of each trait, intercept and weight; then λ, and the published test AUC.
EXAMPLES = {
    "1": ((10, 0.1, -15, 10), 50.0, "0.9914"),
    "2": ((10, RARE, -15, 10), None, "0.9871"),
    "3": ((1000, RARE, -15, 10), 20.0, "0.9872"),
    "4": ((10, RARE, -7, 5), 20.0, "0.9467"),
    "5": ((10, RARE, -15, 10), 20.0, "a plot"),
}
TRAINING_RECORDS, TEST_PARTS, RECORDS_PER_PART = 90_000, 10, 200_000
SEEDS = 20


def fit(stream: Stream, c: float | None = None, seed: int = 0, **options: Any) -> Learner:
    return fit_thesis("thesis", history_of(stream), c, seed, options)[0]


def examples() -> None:
    header("example", "λ", "c", "published test AUC", "test AUC", "AUC of the true θ", "difference")
    for name, (shape, radius, published) in EXAMPLES.items():
        training = thesis_example(TRAINING_RECORDS, *shape, seed=0)
        fixed_cs = [tenths / 10 for tenths in range(1, 11)] if name == "5" else [None]
        learners = [fit(training, c, radius=radius) for c in fixed_cs]
        true_auc, *aucs = large_test(learners, shape)
        worst = int(np.argmin(aucs))
        c = f"0.1 to 1, worst at {fixed_cs[worst]}" if name == "5" else f"{learners[0].summary().c:.2f}"
        used = f"{learners[0].state()['settings']['radius']:g}{'' if radius else ', chosen'}"
        row(
            name,
            used,
            c,
            published,
            f"{aucs[worst]:.4f}",
            f"{true_auc:.4f}",
            f"{aucs[worst] - true_auc:+.4f}",
        )


def large_test(learners: list[Learner], shape: tuple[Any, ...]) -> list[float]:
    """The AUC of the true θ, then that of each learner."""
    parts = []
    for seed in range(1, TEST_PARTS + 1):
        test = thesis_example(RECORDS_PER_PART, *shape, seed=seed)
        parts.append([test.is_case, test.f, *(learner.predictor.score(test.codes) for learner in learners)])
    is_case, *rankings = np.concatenate(parts, axis=1)
    return [roc_auc_score(is_case, scores) for scores in rankings]


def recovery_of_c() -> None:
    header("true c", f"median of {SEEDS} seeds", "lowest", "highest")
    for c in (0.5, 0.7, 0.9):
        streams = (saturating(20_000, c, seed, middle=150) for seed in range(SEEDS))
        found = [fit(stream, seed=seed, c_prior=(1, 1)).summary().c for seed, stream in enumerate(streams)]
        row(c, *(f"{figure:.3f}" for figure in np.quantile(found, [0.5, 0, 1])))


def speed() -> None:
    codes = np.concatenate([part.batch.codes for part in Simulation(records=100_000).parts()])
    history, live = np.split(codes, 2)
    labelled = np.random.default_rng(0).random(len(history)) < 0.002 + 0.02 * (history[:, 0] > 150)
    stream = Stream(history, labelled * 1.0, labelled, labelled)
    records = every_record(live)

    reference = Reference(fit(stream, 0.9, radius=20.0, passes=1, skip_below=0).model)
    started = time.process_time()
    numpy_rate = len(reference.step(live[:1000])) / (time.process_time() - started)
    header(f"at {codes.shape[1]:,} features, λ = 20", "samples per CPU-second", "times as fast")
    row("numpy, sorting at every step", f"{numpy_rate:,.0f}", 1)
    for title, options in (("`--skip-below 0`: a step on every record", {"skip_below": 0}), ("default", {})):
        learner = fit(stream, radius=20.0, passes=1, **options)
        learner.observe(every_record(live[:10]))
        started = time.process_time()
        learner.observe(records)
        rate = len(live) / (time.process_time() - started)
        row(title, f"{rate:,.0f}", f"{rate / numpy_rate:.0f}")


def bank() -> None:
    methods = ["thesis", "thesis --eta 0.1", "thesis --top 75", "em", "gibbs", "default"]
    with tempfile.TemporaryDirectory() as folder:

        def run(arguments: str) -> None:
            ccrwatch(arguments, Path(folder))

        run("simulate -o . --records 400000 --case-rate 0.002")
        header("`--method`", "AUC", "average precision", "cases caught", "sum of scores over cases")
        for method in methods:
            run(f"fit history.ccr --labels labels.csv --method {method} -o model")
            run("backtest live.ccr --model model --labels labels.csv --truth truth.csv --json report.json")
            (result,) = json.loads(Path(folder, "report.json").read_text())["models"]
            row(
                f"`{method}`",
                *(f"{result[name]['value']:.3f}" for name in ("auc", "average_precision")),
                f"{result['caught']} of {result['cases']}",
                f"{result['predicted_cases'] / result['cases']:.2f}",
            )


TABLES = {"examples": examples, "c": recovery_of_c, "speed": speed, "bank": bank}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)}; all by default")
    names = parser.parse_args().tables or list(TABLES)
    if unknown := set(names) - set(TABLES):
        parser.error(f"no such table: {', '.join(sorted(unknown))}")
    for name in names:
        TABLES[name]()


if __name__ == "__main__":
    main()
