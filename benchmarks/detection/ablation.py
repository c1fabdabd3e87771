"""What each mechanism of the default learner is worth: average precision without it, over that with it.

python -m benchmarks.detection.ablation --data DIR [--seed N]... [--variant NAME]... [STREAM...]

The streams are those of `streams.py`, and "simulated" is the default of `ccrwatch simulate`.
For that one it also counts the new type's cases, in the four days after its eighth label,
that are among their day's 40 highest scores.
"""

import argparse
import math
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score

from benchmarks.detection import streams
from benchmarks.detection.driving import drive, history_of
from benchmarks.markdown import header, row
from ccrwatch.ingest.batch import DAY_MS, Batch
from ccrwatch.ingest.simulator import NEW_TYPE, Part, Simulation
from ccrwatch.ingest.verdict import Finding, Verdict
from ccrwatch.model.core.training import TrainingSet
from ccrwatch.model.learners.boosted.fitting import fit
from ccrwatch.model.learners.boosted.settings import DEFAULTS


def growing(**changes: float) -> dict:
    return {"growth": DEFAULTS.growth._replace(**changes)}


VARIANTS = {
    "no learning": dict.fromkeys(
        ("new_cases_per_refit", "new_samples_per_refit", "least_patch_evidence"), math.inf
    ),
    "no regressions": {"most_linear_features": 0},
    "no weak ridge": {"weak_ridge": DEFAULTS.strong_ridge},
    "no strong ridge": {"strong_ridge": DEFAULTS.weak_ridge},
    "fixed linear share": {"linear_share_precision": 1e4},
    "no screening": {"screening_margin": -100.0},
    "no forgetting": {"change_z": math.inf},
    "no patches": {"least_patch_evidence": math.inf},
    "no weight before maturity": {"immature_weight": 0.0},
    "a quarter of the store": {
        "store_bytes": DEFAULTS.store_bytes // 4,
        "most_stored_rows": DEFAULTS.most_stored_rows // 4,
    },
    "half the trees": {"slices": 3} | growing(rate=2 * DEFAULTS.growth.rate),
    "half the refits": {"new_cases_per_refit": 2 * DEFAULTS.new_cases_per_refit},
    "no refits for samples alone": {"new_samples_per_refit": math.inf},
    "half the candidate features": {"most_features": DEFAULTS.most_features // 2},
    "no regressions in the blend's prior": {"linear_share": 0.0},
    "ten times the weight before a change": {"weight_before_change": 10 * DEFAULTS.weight_before_change},
    "twice the rate": growing(rate=2 * DEFAULTS.growth.rate),
    "a tenth of the leaves' prior": growing(leaf_prior=DEFAULTS.growth.leaf_prior / 10),
    "a tenth of the splits' prior": growing(split_prior=DEFAULTS.growth.split_prior / 10),
    "no least gain": growing(least_gain=0.0),
    "a quarter of the rows for a tree": growing(rows=DEFAULTS.growth.rows // 4),
    "no cap on a row's chance": growing(row_share=1.0),
}
TURNS, ALERTS_A_DAY = 200, 40


class Trial(NamedTuple):
    history: TrainingSet
    live: Part


class Result(NamedTuple):
    average_precision: float
    new_caught: int
    new_cases: int
    cpu_s: float


def part_of(stream: streams.Stream, rows: np.ndarray) -> Part:
    batch = Batch(np.array(streams.ids(rows), "S"), stream.times[rows].astype(np.int64), stream.codes[rows])

    def cases(flags: np.ndarray) -> list[tuple[int, Verdict]]:
        return [
            (
                at,
                Verdict(
                    batch.ids[at].decode(), Finding.CASE, "", 0, int(batch.times_ms[at]), batch.codes[at]
                ),
            )
            for at in np.flatnonzero(flags[rows]).tolist()
        ]

    return Part(batch, cases(stream.is_labelled), cases(stream.is_case))


def trial(name: str, seed: int, data: Path) -> Trial:
    if name == "simulated":
        bank = Simulation(seed=seed)
        return Trial(history_of(bank.history(), bank.label_delay_ms), Part.join(bank.live()))
    stream = streams.build(name, seed, data)
    past, live = (
        part_of(stream, rows) for rows in np.split(np.arange(len(stream.times)), [stream.history_rows])
    )
    return Trial(history_of([past], int(stream.label_delay / np.timedelta64(1, "ms"))), live)


def new_type_caught(live: Part, logits: np.ndarray, delay_ms: int) -> tuple[int, int]:
    labelled_ms = [case.time_ms + delay_ms for _, case in live.labels if case.case_type == NEW_TYPE]
    if not labelled_ms:
        return 0, 0
    days = live.batch.times_ms // DAY_MS
    rows = [
        at
        for at, case in live.truth
        if case.case_type == NEW_TYPE and 0 < case.time_ms - labelled_ms[7] < 4 * DAY_MS
    ]
    return sum(np.count_nonzero(logits[days == days[at]] > logits[at]) < ALERTS_A_DAY for at in rows), len(
        rows
    )


def run(history: TrainingSet, live: Part, changes: dict, seed: int = 0) -> Result:
    started, delay_ms = time.process_time(), history.label_delay_ms
    learner = fit(history, seed=seed, settings=DEFAULTS._replace(**changes))
    ((_, logits),) = drive(learner, [live], delay_ms, math.ceil(len(live.batch) / TURNS))
    is_case = np.isin(np.arange(len(logits)), [at for at, _ in live.truth])
    cpu_s = time.process_time() - started
    return Result(average_precision_score(is_case, logits), *new_type_caught(live, logits, delay_ms), cpu_s)


def report(title: str, results: list[Result], defaults: list[Result], names: list[str]) -> None:
    precisions, caught, cases, cpu_s = np.array(results).T
    ratios = (precisions / np.array(defaults)[:, 0]).reshape(len(names), -1).mean(axis=1)
    ends = (f"{ratios[at]:.3f}, {names[at]}" for at in (ratios.argmin(), ratios.argmax()))
    row(
        title, f"{ratios.mean():.3f}", *ends, f"{caught.sum():.0f} of {cases.sum():.0f}", f"{cpu_s.sum():.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*streams.STREAMS, "simulated"])
    parser.add_argument(
        "--data", type=Path, required=True, help="a folder with TABLE.parquet for each stream"
    )
    parser.add_argument("--seed", type=int, action="append", help="7 by default")
    parser.add_argument("--variant", choices=VARIANTS, action="append", help="all by default")
    args = parser.parse_args()
    trials = [trial(name, seed, args.data) for name in args.names for seed in args.seed or [7]]
    header("variant", "mean", "lowest", "highest", "new type caught", "CPU s")
    defaults = [run(*each, {}) for each in trials]
    report("default", defaults, defaults, args.names)
    report("another random seed", [run(*each, {}, seed=1) for each in trials], defaults, args.names)
    for title in args.variant or VARIANTS:
        report(title, [run(*each, VARIANTS[title]) for each in trials], defaults, args.names)


if __name__ == "__main__":
    main()
