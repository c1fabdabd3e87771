"""Scoring and learning in memory, and `backtest` as a whole process, beside other learners."""

import time
from statistics import median

import numpy as np

from benchmarks.markdown import header, row
from benchmarks.processes import Cost, ccrwatch
from benchmarks.speed.banks import Bank, Banks, Shape
from benchmarks.speed.peers.learners import each_peer, scikit_learn
from benchmarks.speed.peers.trees import fitted_beside, predict_seconds, size_of
from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.jit import Bytes, Flags
from ccrwatch.worker.replay.labelling import Arrival, Marks
from ccrwatch.worker.replay.lockstep import Lockstep

NARROW, LONG = Shape(features=15), Shape(records=2_000_000)
SHAPES = (Shape(), Shape(records=200_000, case_rate=0.005), NARROW, Shape(features=10_000, records=400_000))
TURNS = 3
_PEER_BYTES, _MOST_PEER_RECORDS = 60_000_000, 400_000


def learning_seconds(bank: Bank) -> tuple[float, float]:
    """CPU seconds a record, with labels, event time and the budget; and the share that is learned from."""
    run = Lockstep(bank.model(), 1, sampled=1.0, explains=False)
    run.expect((Arrival(each.labelled_at_ms, 0, each.time_ms, each.id), each) for each in bank.labels)
    spent_s, sampled, observe = 0.0, [], run.trainer.learner.observe
    run.trainer.learner.observe = lambda samples: sampled.append(len(samples.keys)) or observe(samples)
    for batch in bank.batches():
        started = time.process_time()
        run.run(batch, np.zeros(len(batch), np.int64), Marks([], {}, []))
        spent_s += time.process_time() - started
    return spent_s / bank.shape.records, sum(sampled) / bank.shape.records


def peer_records(bank: Bank) -> tuple[Bytes, Flags]:
    batch = Batch.join(list(bank.batches(min(_PEER_BYTES // bank.shape.features, _MOST_PEER_RECORDS))))
    return batch.codes, np.isin(batch.ids, [each.id.encode() for each in bank.labels])


def compare(banks: Banks) -> None:
    learning_seconds(banks[SHAPES[1]])  # loads the kernels
    for shape in SHAPES:
        records = peer_records(banks[shape])
        ours_s, share = sorted(learning_seconds(banks[shape]) for _ in range(TURNS))[TURNS // 2]
        rows = {str(shape): each_peer(*records)}
        if shape == SHAPES[0]:
            header("µs a record", "ccrwatch", *rows[str(shape)], "times the fastest", "share learned from")
            rows["the same, and the peers learn from that share"] = each_peer(*records, share)
        for title, theirs in rows.items():
            costs = (f"{seconds * 1e6:,.2f}" for seconds in (ours_s, *theirs.values()))
            row(title, *costs, f"{min(theirs.values()) / ours_s:.1f}", f"{share:.1%}")
    beside_lightgbm(banks[NARROW])


def beside_lightgbm(bank: Bank) -> None:
    booster, (codes, _) = fitted_beside(bank), peer_records(bank)
    turns = [(learning_seconds(bank)[0], predict_seconds(booster, codes)) for _ in range(TURNS)]
    ours_s, theirs_s = map(median, zip(*turns, strict=True))
    header("µs a record", "trees", "ccrwatch scores and learns", "LightGBM only predicts", "times as fast")
    row(
        bank.shape,
        size_of(booster),
        f"{ours_s * 1e6:.2f}",
        f"{theirs_s * 1e6:.2f}",
        f"{theirs_s / ours_s:.1f}",
    )


def backtests(banks: Banks) -> None:
    bank, costs, peer_costs_s = banks[LONG], {1: [], 48: []}, []
    command = "backtest live.ccr --model model --labels labels.csv --scores scores.csv --partitions"
    ccrwatch(f"{command} 48", bank.folder)  # compiles the kernels, and reads the file into the page cache
    for _ in range(TURNS):
        peer_costs_s.append(scikit_learn(*peer_records(bank)) * LONG.records)
        for partitions, found in costs.items():
            found.append(ccrwatch(f"{command} {partitions}", bank.folder))
    peer_s = median(peer_costs_s)
    header(
        "partitions", "CPU s", "wall s", "peak MB", "scikit-learn, CPU s", "times as fast", "over 1 partition"
    )
    medians = {partitions: Cost(*np.median(found, axis=0)) for partitions, found in costs.items()}
    for partitions, (cpu_s, wall_s, peak_mb) in medians.items():
        ratios = f"{peer_s / cpu_s:.1f}", f"{medians[1].cpu_s / cpu_s:.2f}"
        row(partitions, f"{cpu_s:.1f}", f"{wall_s:.1f}", f"{peak_mb:,.0f}", f"{peer_s:.1f}", *ratios)
