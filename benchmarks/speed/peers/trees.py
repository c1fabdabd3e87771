"""LightGBM's trees, as many and as large as a model's own."""

import time

import lightgbm
import numpy as np

from benchmarks.speed.banks import Bank
from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.ccr.files import CcrFile
from ccrwatch.ingest.jit import Bytes, Flags
from ccrwatch.ingest.labels import read_labels
from ccrwatch.model.scoring.fitted import Model

_SETTINGS = {"objective": "binary", "learning_rate": 0.05, "num_threads": 1, "verbose": -1}
_SETTINGS |= {"max_bin": 63, "lambda_l2": 10, "min_sum_hessian_in_leaf": 0}  # so that rare cases fill a tree
_MOST_FITTED_BYTES = 30_000_000


def as_many_trees(model: Model, records: object, is_case: Flags) -> lightgbm.Booster:
    splits = model.new_learner().predictor.state()["forest"]["splits"]
    splits = splits[splits > 0]
    settings = _SETTINGS | {"num_leaves": round(splits.mean()) + 1}
    return lightgbm.train(settings, lightgbm.Dataset(records, is_case), len(splits))


def fitted_beside(bank: Bank) -> lightgbm.Booster:
    """On the history's labelled cases and, to save time on a wide one, a share of the rest."""
    history = Batch.join(list(CcrFile(bank.folder / "history.ccr").batches()))
    is_case = np.isin(
        history.ids, [each.encode() for each in read_labels([bank.folder / "labels.csv"]).by_id]
    )
    is_kept = is_case | (np.arange(len(history)) % (history.codes.size // _MOST_FITTED_BYTES + 1) == 0)
    return as_many_trees(bank.model(), history.codes[is_kept], is_case[is_kept])


def size_of(booster: lightgbm.Booster) -> str:
    leaves = [tree["num_leaves"] for tree in booster.dump_model()["tree_info"]]
    return f"{len(leaves)} of {np.mean(leaves):.0f} leaves"


def predict_seconds(booster: lightgbm.Booster, codes: Bytes) -> float:
    """For each record. Making floats of the codes is not counted."""
    values, started = codes.astype(np.float32), time.process_time()
    booster.predict(values, num_threads=1)
    return (time.process_time() - started) / len(codes)
