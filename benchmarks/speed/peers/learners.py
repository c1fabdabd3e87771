"""Other online learners. Each function gives the CPU seconds to score a record and learn from it.

`share` is the part of the records that are learned from; all are scored.
"""

import tempfile
import time
from pathlib import Path

import river.linear_model
import vowpalwabbit

from benchmarks.speed.peers.sgd import BatchedSgd
from ccrwatch.ingest.jit import Bytes, Flags

_BATCH_SIZES = (256, 1024, 4096)
_VW_BYTES, _RIVER_BYTES = 6_000_000, 300_000  # of codes; both are slow to feed


def scikit_learn(codes: Bytes, is_case: Flags, share: float = 1.0, penalty: str | None = None) -> float:
    """At the best of several batch sizes."""
    costs = []
    for size in _BATCH_SIZES:
        model, started = BatchedSgd(codes[:size], penalty), time.process_time()
        for first in range(0, len(codes), size):
            model.step(codes[first : first + size], is_case[first : first + size], share)
        costs.append((time.process_time() - started) / len(codes))
    return min(costs)


def vowpal_wabbit(codes: Bytes, is_case: Flags, share: float = 1.0) -> float:
    """Its native loop over its own cache, with plain SGD. Making the cache is not counted."""
    codes = codes[: _VW_BYTES // codes.shape[1]]
    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder, "records.vw")
        with text.open("w") as lines:
            for row, record in enumerate(codes.tolist()):
                label = "" if row % round(1 / share) else "1" if is_case[row] else "-1"
                values = " ".join(f"{slot}:{code / 100 - 1:.2f}" for slot, code in enumerate(record))
                print(label, "|", values, file=lines)
        options = f"-d {text} --cache --quiet --sgd --loss_function logistic --holdout_off"
        for _ in ("writes the cache", "reads it"):
            started = time.process_time()
            workspace = vowpalwabbit.Workspace(options)
            seen = workspace.get_weighted_examples()
            workspace.finish()
        assert seen == len(codes)
        return (time.process_time() - started) / len(codes)


def river_regression(codes: Bytes, is_case: Flags, share: float = 1.0) -> float:
    """A record at a time; making its dictionaries is not counted."""
    records = [
        dict(enumerate(values)) for values in (codes[: _RIVER_BYTES // codes.shape[1]] / 100 - 1).tolist()
    ]
    model, started = river.linear_model.LogisticRegression(), time.process_time()
    for row, record in enumerate(records):
        model.predict_proba_one(record)
        if row % round(1 / share) == 0:
            model.learn_one(record, bool(is_case[row]))
    return (time.process_time() - started) / len(records)


def each_peer(codes: Bytes, is_case: Flags, share: float = 1.0) -> dict[str, float]:
    return {
        "scikit-learn": scikit_learn(codes, is_case, share),
        "scikit-learn, L1": scikit_learn(codes, is_case, share, "l1"),
        "Vowpal Wabbit": vowpal_wabbit(codes, is_case, share),
        "River": river_regression(codes, is_case, share),
    }
