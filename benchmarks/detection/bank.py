"""Judge the product on a simulated bank, where cases are rare and the alert budget matters.

python -m benchmarks.detection.bank [--ccrwatch PATH] [--seed N]

100,000 records a day with 200 features and 15 cases. A case type is four traits, each held
by 6% of ordinary traffic and by 95% of its cases. History is 60 days: every labelled case
and a tenth of the rest. The live part is 30 days, with labels two days late; on its fifth
day a seventh type appears, five times a day. The oracle knows the traits and takes each
day's best 100 in hindsight. Exits 0 when every check holds.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.detection import judge, streams

DAY_MS = 86_400_000
RECORDS_A_DAY, FEATURES, BUDGET = 100_000, 200, 100
HISTORY_DAYS, LIVE_DAYS, SAMPLED = 60, 30, 0.1
OLD_TYPES, TRAITS, TRAIT_BINS, TRAIT_SHOWN = 6, 4, 12, 0.95
OLD_A_DAY, NEW_A_DAY, NEW_FROM_DAY = 15, 5, HISTORY_DAYS + 5
NEW_TYPE, NO_CASE = OLD_TYPES, -1
LABEL_DELAY = np.timedelta64(2, "D")


def simulate(seed: int) -> tuple[streams.Stream, np.ndarray, np.ndarray]:
    """Return the stream, each record's case type, and the oracle's score."""
    rng = np.random.default_rng(seed)
    days = HISTORY_DAYS + LIVE_DAYS
    kinds, labelled, elapsed = [], [], []
    for day in range(days):
        kind = np.full(RECORDS_A_DAY, NO_CASE)
        kind[:OLD_A_DAY] = rng.integers(OLD_TYPES, size=OLD_A_DAY)
        if day >= NEW_FROM_DAY:
            kind[-NEW_A_DAY:] = NEW_TYPE
        rng.shuffle(kind)
        label = (kind != NO_CASE) & (rng.random(RECORDS_A_DAY) < streams.LABELLED_SHARE)
        kept = label | (rng.random(RECORDS_A_DAY) < (SAMPLED if day < HISTORY_DAYS else 1))
        moments = day * DAY_MS + np.sort(rng.triangular(0, 0.6, 1, RECORDS_A_DAY) * DAY_MS)
        kinds.append(kind[kept])
        labelled.append(label[kept])
        elapsed.append(moments[kept].astype("timedelta64[ms]"))
    kind = np.concatenate(kinds)

    codes = rng.integers(1, 201, (len(kind), FEATURES), dtype=np.uint8)
    oracle = rng.random(len(kind))
    columns = rng.permutation(FEATURES)[: (OLD_TYPES + 1) * TRAITS].reshape(-1, TRAITS)
    for case_type, traits in enumerate(columns):
        matches = np.zeros(len(kind))
        for column, low in zip(
            traits, (1, 201 - TRAIT_BINS, 201 - TRAIT_BINS, rng.integers(20, 170)), strict=True
        ):
            shows = (kind == case_type) & (rng.random(len(kind)) < TRAIT_SHOWN)
            codes[shows, column] = low + rng.integers(TRAIT_BINS, size=shows.sum())
            matches += (codes[:, column] >= low) & (codes[:, column] < low + TRAIT_BINS)
        oracle += 300.0**matches

    times = np.datetime64("2025-01-01", "ms") + np.concatenate(elapsed)
    history_rows = len(kind) - LIVE_DAYS * RECORDS_A_DAY
    is_labelled = np.concatenate(labelled)
    return streams.Stream(codes, times, kind != NO_CASE, is_labelled, history_rows, LABEL_DELAY), kind, oracle


def daily_best(scores: np.ndarray) -> np.ndarray:
    by_day = scores.reshape(LIVE_DAYS, RECORDS_A_DAY)
    best = np.zeros(by_day.shape, bool)
    np.put_along_axis(best, np.argpartition(-by_day, BUDGET)[:, :BUDGET], True, axis=1)
    return best.ravel()


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--ccrwatch", default="ccrwatch", help="on PATH, or an absolute path")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    stream, kind, oracle = simulate(args.seed)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        stream.write(folder)
        judge.run(
            args.ccrwatch, f"fit history.ccr --labels history-labels.csv --sampled {SAMPLED} -o model", folder
        )
        runs = {
            partitions: judge.backtest(
                args.ccrwatch, stream, folder, f"--labels live-labels.csv --partitions {partitions}"
            )
            for partitions in (1, 12)
        }

    live = slice(stream.history_rows, None)
    kind, times, ideal = kind[live], stream.times[live], daily_best(oracle[live])
    tenth_label = times[(kind == NEW_TYPE) & stream.is_labelled[live]][9] + LABEL_DELAY
    old = (kind != NO_CASE) & (kind != NEW_TYPE)
    new = (kind == NEW_TYPE) & (times > tenth_label)
    print(f"oracle: {ideal[old].sum()} of {old.sum()} old cases, {ideal[new].sum()} of {new.sum()} new")

    short = 0
    for partitions, scored in runs.items():
        alert = scored["alert"].to_numpy(bool)
        a_day = alert.reshape(LIVE_DAYS, -1).sum(axis=1)
        checks = [
            ("old types caught, over the oracle", alert[old].sum() / ideal[old].sum(), 0.9, np.inf),
            (
                "new type caught after ten labels, over the oracle",
                alert[new].sum() / ideal[new].sum(),
                0.8,
                np.inf,
            ),
            ("share of days with 70 to 130 alerts", np.mean((a_day >= 70) & (a_day <= 130)), 0.9, 1),
            ("most alerts in a day", a_day.max(), 0, 200),
            ("sum of scores over true cases", scored["score"].sum() / (kind != NO_CASE).sum(), 1 / 1.5, 1.5),
        ]
        for what, figure, low, high in checks:
            holds = low <= figure <= high
            short += not holds
            print(f"{partitions:2} partitions  {what:52}{figure:8.2f}  {'ok' if holds else 'SHORT'}")
    print(f"{short} checks fall short")
    return 1 if short else 0


if __name__ == "__main__":
    sys.exit(main())
