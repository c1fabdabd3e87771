"""Scoring alone, beside other libraries' trees, as many and with as many leaves."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy.special import expit

import ccrwatch
from benchmarks import processes
from benchmarks.markdown import header, row
from benchmarks.speed.banks import Banks, Shape
from benchmarks.speed.learning import NARROW, peer_records
from benchmarks.speed.peers.trees import as_many_trees, fitted_beside, predict_seconds, size_of
from ccrwatch.model.core.arithmetic import sigmoids

COMPILERS = [Path(sys.prefix, "compilers/bin/python"), "-P", Path(__file__).parent / "peers/compilers.py"]
TURNS, MOST_RECORDS = 5, 100_000
ROWS, FITTED_ROWS, NUMBERS, CATEGORIES = 1_000_000, 50_000, 16, 4


def beside_compilers(banks: Banks) -> None:
    """From records in memory to probabilities. The compiled trees and ours get the best of five turns."""
    header("ns a record", "trees", "ccrwatch", "LightGBM", "tl2cgen", "lleaves", "times the fastest")
    for bank in (banks[NARROW], banks[Shape()]):
        booster, codes = fitted_beside(bank), peer_records(bank)[0][:MOST_RECORDS]
        booster.save_model(bank.folder / "trees.txt")
        np.savez(bank.folder / "records.npz", codes=codes, scores=booster.predict(codes, num_threads=1))
        subprocess.run(COMPILERS, cwd=bank.folder, capture_output=True, check=True)
        compiled = json.loads((bank.folder / "seconds.json").read_text())
        predictor = bank.model().new_learner().predictor
        turns = [
            cpu_seconds(lambda rows, of=predictor: sigmoids(of.score(rows)), codes) for _ in range(TURNS)
        ]
        ours, *theirs = min(turns) / len(codes), predict_seconds(booster, codes), *compiled.values()
        costs = (f"{seconds * 1e9:,.0f}" for seconds in (ours, *theirs))
        row(f"{bank.shape.features:,} features", size_of(booster), *costs, f"{min(theirs) / ours:.1f}")


def make_frame() -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(0)
    values = rng.normal(size=(NUMBERS, ROWS))
    levels = rng.integers(0, 12, (CATEGORIES, ROWS))
    logits = -5 + values[0] * values[1] + np.abs(values[2:6]).sum(axis=0) / 2 + (levels[0] == 3)
    columns = {f"number_{place}": np.exp(each).round(3) for place, each in enumerate(values)}
    names = [f"level {letter}" for letter in "abcdefghijkl"]
    columns |= {f"kind_{place}": pd.Categorical.from_codes(each, names) for place, each in enumerate(levels)}
    return pd.DataFrame(columns), rng.random(ROWS) < expit(logits)


def cpu_seconds(call: Callable[[object], object], frame: pd.DataFrame | pl.DataFrame | np.ndarray) -> float:
    call(frame[:1000])  # loads the kernels
    started = time.process_time()
    call(frame)
    return time.process_time() - started


def compare(banks: Banks) -> None:
    """`Model.score` on a frame, encoding included."""
    frame, is_case = make_frame()
    past, was_case = frame[:FITTED_ROWS], is_case[:FITTED_ROWS]
    past.assign(label=was_case.astype(int)).to_csv(banks.folder / "past.csv", index=False)
    processes.ccrwatch("recipe past.csv -o past.json --label label", banks.folder)
    model = ccrwatch.fit(banks.folder / "past.csv", recipe=banks.folder / "past.json")
    booster = as_many_trees(model.stored, past, was_case)
    theirs = cpu_seconds(partial(booster.predict, num_threads=1), frame)
    header("frame", "trees", "`Model.score`", "LightGBM on pandas", "times as fast")
    for library, own in (("pandas", frame), ("polars", pl.from_pandas(frame))):
        ours = cpu_seconds(model.score, own)
        row(library, size_of(booster), f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.1f}")
