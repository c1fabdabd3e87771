"""`fit` beside LightGBM's 150 trees on the same file, each as a whole process on one thread."""

import sys

from benchmarks.markdown import header, row
from benchmarks.processes import ccrwatch, measure
from benchmarks.speed.banks import Banks, Shape
from ccrwatch.ingest.ccr.files import CcrFile

SHAPES = (Shape(), Shape(features=15))
PEER = """
import csv, sys
import lightgbm
import numpy as np
fields = [("id", "S36"), ("time_and_marker", "S21"), ("codes", "u1", int(sys.argv[1]))]
records = np.fromfile("history.ccr", fields, offset=256)
cases = [row["id"].encode().ljust(36) for row in csv.DictReader(open("labels.csv"))]
settings = {"objective": "binary", "learning_rate": 0.05, "num_leaves": 15, "max_bin": 63, "verbose": -1}
settings |= {"min_data_in_leaf": 40, "lambda_l2": 10, "feature_fraction": 0.5, "num_threads": 1}
lightgbm.train(settings, lightgbm.Dataset(records["codes"], np.isin(records["id"], cases)), 150)
"""


def compare(banks: Banks) -> None:
    header("features", "records", "`fit`", "LightGBM", "times as fast")
    for shape in SHAPES:
        bank = banks[shape]
        ours = ccrwatch(f"{bank.fit} -o refitted", bank.folder)
        theirs = measure([sys.executable, "-c", PEER, str(shape.features)], bank.folder)
        row(
            f"{shape.features:,}",
            f"{CcrFile(bank.folder / 'history.ccr').records:,}",
            *(f"{cost.cpu_s:.1f} s, {cost.peak_mb:,.0f} MB" for cost in (ours, theirs)),
            f"{theirs.cpu_s / ours.cpu_s:.1f}",
        )
