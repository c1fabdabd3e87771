"""Entity history beside polars' rolling windows, and its memory and restore with many entities.

POLARS_MAX_THREADS=1 python -m benchmarks.speed.history [--rows N] [--entities N]
"""

import argparse
import subprocess
import sys
import time

import numpy as np
import polars as pl
import psutil

from benchmarks.markdown import header, row
from benchmarks.speed.banks import Banks
from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.history import Events, History, Specification, Verdicts

SPECIFICATION = Specification(("card", "merchant"), "amount")
BATCH, DAYS, CASE_EVERY, START_MS = 12_000, 60, 200, 1_735_689_600_000
WINDOWS, CASE_DAYS = ("1h", "1d", "7d", "30d"), (1, 7, 30)


def payments(cards: np.ndarray) -> Events:
    rng, rows = np.random.default_rng(0), len(cards)
    times_ms = START_MS + np.sort(rng.integers(0, DAYS * DAY_MS, rows))
    hashes = np.stack([cards, rng.integers(1, rows // 1000 + 2, rows)]).astype(np.uint64)
    return Events(np.arange(1, rows + 1, dtype=np.uint64), times_ms, hashes, rng.lognormal(3, 1, rows))


def cases_of(events: Events) -> Verdicts:
    cases = events[::CASE_EVERY]
    return Verdicts(cases, cases.times_ms + 5 * DAY_MS, np.ones(len(cases), np.bool_))


def build(events: Events, verdicts: Verdicts) -> History:
    history = History(SPECIFICATION)
    for start in range(0, len(events), BATCH):
        batch = events[start : start + BATCH]
        before = verdicts.due(batch.times_ms)
        history.update(batch, verdicts[: len(before)], before)
        verdicts = verdicts[len(before) :]
    return history


def rolling_windows(events: Events, verdicts: Verdicts) -> None:
    """For each entity: counts, sums and means in four exact windows, and confirmed cases in three."""
    for keys, case_keys in zip(events.hashes, verdicts.events.hashes, strict=True):
        table = pl.DataFrame({"key": keys, "ms": events.times_ms, "amount": events.amounts})
        table = table.with_columns(time=pl.col("ms").cast(pl.Datetime("ms")), one=pl.lit(1, pl.Int32))
        sums = [
            pl.col(column)
            .rolling_sum_by("time", window, closed="left")
            .over("key")
            .alias(f"{column}_{window}")
            for window in WINDOWS
            for column in ("one", "amount")
        ]
        table = table.with_columns(*sums, since=pl.col("ms").diff().over("key"))
        cases = pl.DataFrame({"key": case_keys, "at": verdicts.labelled_at_ms})
        cases = cases.with_columns(cases=pl.col("at").cum_count().over("key"))
        so_far = {
            days: table.select("key", at=pl.col("ms") - days * DAY_MS)
            .join_asof(cases, on="at", by="key", check_sortedness=False)["cases"]
            .fill_null(0)
            for days in (0, *CASE_DAYS)
        }
        columns = {f"cases_{days}": so_far[0] - so_far[days] for days in CASE_DAYS}
        for days in CASE_DAYS:
            columns[f"rate_{days}"] = columns[f"cases_{days}"] / (table[f"one_{days}d"] + 1)
        for window in WINDOWS:
            columns[f"mean_{window}"] = table[f"amount_{window}"] / table[f"one_{window}"]
            columns[f"over_{window}"] = table["amount"] / columns[f"mean_{window}"]


def compare_speed(rows: int) -> None:
    events = payments(np.random.default_rng(1).integers(1, rows // 100 + 2, rows))
    seconds = []
    for method in (build, rolling_windows):
        started = time.process_time()
        method(events, cases_of(events))
        seconds.append(time.process_time() - started)
    header("rows", "history, CPU seconds", "polars", "times as fast")
    row(f"{rows:,}", f"{seconds[0]:.1f}", f"{seconds[1]:.1f}", f"{seconds[1] / seconds[0]:.1f}")


def measure_size(entities: int) -> None:
    """Each card pays once, so the figure includes a pair for each card, and the recent ids."""
    events, process = payments(np.arange(1, entities + 1)), psutil.Process()
    resident = process.memory_info().rss
    history = build(events, cases_of(events))
    resident = process.memory_info().rss - resident
    slices, restored, stored, seconds = history.slices(), History(SPECIFICATION), 0, 0.0
    for number in range(slices):
        piece, started = history.take_slice(number, slices), time.process_time()
        restored.load(piece)
        stored, seconds = stored + len(piece), seconds + time.process_time() - started
    header("entities", "resident bytes each", "stored bytes each", "load, CPU seconds")
    row(
        f"{restored.entities['card']:,}",
        f"{resident / entities:.0f}",
        f"{stored / entities:.0f}",
        f"{seconds:.1f}",
    )


def compare(_: Banks) -> None:
    """In a new process, whose memory nothing else has used."""
    subprocess.run([sys.executable, "-m", __name__], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--entities", type=int, default=10_000_000)
    arguments = parser.parse_args()
    few = payments(np.arange(1, 1000))
    History(SPECIFICATION).load(build(few, cases_of(few)).take_slice(0, 1))  # compiles the kernels
    if arguments.entities:
        measure_size(arguments.entities)
    if arguments.rows:
        compare_speed(arguments.rows)


if __name__ == "__main__":
    main()
