"""Scoring and learning in memory, and `backtest` as a whole process, beside other online learners."""

import time

import numpy as np

from benchmarks.markdown import header, row
from benchmarks.processes import ccrwatch
from benchmarks.speed.banks import Bank, Banks, Shape
from benchmarks.speed.peers.learners import each_peer
from ccrwatch.ingest.batch import Batch
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.replay.labelling import Arrival, Marks
from ccrwatch.worker.replay.lockstep import Lockstep

SHAPES = (
    Shape(),
    Shape(records=200_000, case_rate=0.005),
    Shape(features=15),
    Shape(features=10_000, records=400_000),
)
_PEER_BYTES, _MOST_PEER_RECORDS = 60_000_000, 400_000


def learning_seconds(bank: Bank) -> tuple[float, float]:
    """CPU seconds a record, with labels, event time and the budget; and the share that is learned from."""
    run = Lockstep(Model.unseal((bank.folder / "model").read_bytes()), 1, sampled=1.0, explains=False)
    run.expect((Arrival(each.labelled_at_ms, 0, each.time_ms, each.id), each) for each in bank.labels)
    spent_s, sampled, observe = 0.0, [], run.trainer.learner.observe
    run.trainer.learner.observe = lambda samples: sampled.append(len(samples.keys)) or observe(samples)
    for batch in bank.batches():
        started = time.process_time()
        run.run(batch, np.zeros(len(batch), np.int64), Marks([], {}, []))
        spent_s += time.process_time() - started
    return spent_s / bank.shape.records, sum(sampled) / bank.shape.records


def peer_seconds(bank: Bank, share: float = 1.0) -> dict[str, float]:
    batch = Batch.join(list(bank.batches(min(_PEER_BYTES // bank.shape.features, _MOST_PEER_RECORDS))))
    return each_peer(batch.codes, np.isin(batch.ids, [each.id.encode() for each in bank.labels]), share)


def compare(banks: Banks) -> None:
    learning_seconds(banks[SHAPES[1]])  # loads the kernels
    peers = {shape: peer_seconds(banks[shape]) for shape in SHAPES}
    fastest = {shape: min(peers[shape].values()) for shape in SHAPES}
    header("µs a record", "ccrwatch", *peers[Shape()], "times the fastest", "share learned from")
    for shape in SHAPES:
        ours_s, share = learning_seconds(banks[shape])
        rows = {str(shape): peers[shape]}
        if shape == Shape():
            rows["the same, and the peers learn from that share"] = peer_seconds(banks[shape], share)
        for title, theirs in rows.items():
            costs = (f"{seconds * 1e6:,.2f}" for seconds in (ours_s, *theirs.values()))
            row(title, *costs, f"{min(theirs.values()) / ours_s:.1f}", f"{share:.1%}")

    header("`backtest`", "partitions", "CPU s", "wall s", "peak MB", "times the fastest peer")
    for shape, partitions in [*((shape, 1) for shape in SHAPES), (Shape(), 48)]:
        command = f"backtest live.ccr --model model --labels labels.csv --partitions {partitions}"
        cpu_s, wall_s, peak_mb = ccrwatch(command, banks[shape].folder)
        ratio = fastest[shape] * shape.records / cpu_s
        row(shape, partitions, f"{cpu_s:.1f}", f"{wall_s:.1f}", f"{peak_mb:,.0f}", f"{ratio:.1f}")
