"""`Model.score` on a frame, encoding included, beside LightGBM's `predict` with as many trees and leaves."""

import time
from collections.abc import Callable
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
from scipy.special import expit

import ccrwatch
from benchmarks import processes
from benchmarks.markdown import header, row
from benchmarks.speed.banks import Banks
from ccrwatch.model.learners.boosted.trees.forest import LEAVES

ROWS, FITTED_ROWS, NUMBERS, CATEGORIES = 1_000_000, 50_000, 16, 4


def make_frame() -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(0)
    values = rng.normal(size=(NUMBERS, ROWS))
    levels = rng.integers(0, 12, (CATEGORIES, ROWS))
    logits = -5 + values[0] * values[1] + np.abs(values[2:6]).sum(axis=0) / 2 + (levels[0] == 3)
    columns = {f"number_{place}": np.exp(each).round(3) for place, each in enumerate(values)}
    names = [f"level {letter}" for letter in "abcdefghijkl"]
    columns |= {f"kind_{place}": pd.Categorical.from_codes(each, names) for place, each in enumerate(levels)}
    return pd.DataFrame(columns), rng.random(ROWS) < expit(logits)


def cpu_seconds(call: Callable[[object], object], frame: pd.DataFrame | pl.DataFrame) -> float:
    call(frame[:1000])  # loads the kernels
    started = time.process_time()
    call(frame)
    return time.process_time() - started


def compare(banks: Banks) -> None:
    frame, is_case = make_frame()
    past, was_case = frame[:FITTED_ROWS], is_case[:FITTED_ROWS]
    past.assign(label=was_case.astype(int)).to_csv(banks.folder / "past.csv", index=False)
    processes.ccrwatch("recipe past.csv -o past.json --label label", banks.folder)
    model = ccrwatch.fit(banks.folder / "past.csv", recipe=banks.folder / "past.json")
    splits = model.stored.new_learner().predictor.state()["forest"]["splits"]
    trees, leaves = len(splits), min(round(splits.mean()) + 1, LEAVES)
    settings = {"objective": "binary", "learning_rate": 0.05, "num_leaves": leaves, "verbose": -1}
    booster = lightgbm.train(settings | {"num_threads": 1}, lightgbm.Dataset(past, was_case), trees)
    theirs = cpu_seconds(partial(booster.predict, num_threads=1), frame)
    header("frame", "trees", "leaves a tree", "`Model.score`", "LightGBM on pandas", "times as fast")
    for library, own in (("pandas", frame), ("polars", pl.from_pandas(frame))):
        ours = cpu_seconds(model.score, own)
        row(library, trees, leaves, f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.1f}")
