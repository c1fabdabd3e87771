"""Drive a shard as its owners do. Run as a module, it prints a digest of every model's scores."""

import hashlib
import sys
from collections import deque
from itertools import pairwise
from pathlib import Path

import numpy as np
from ccrwatch.model.scoring.shard import Shard, due_ms

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.labels import read_labels
from ccrwatch.ingest.verdict import Finding
from ccrwatch.model.core.envelope import seal, unseal
from ccrwatch.worker.jobs.model_files import read_model
from tests.bank import Bank


class Queue:
    def __init__(self, verdicts):
        self.waiting = deque(sorted(verdicts, key=due_ms))
        self.rows = []

    def next_due_ms(self):
        return due_ms(self.waiting[0]) if self.waiting else None

    def pop(self, row):
        self.rows.append(row)
        return self.waiting.popleft()


def mixed_verdicts(bank, batch):
    """The bank's labels, with some withdrawn or cleared a day later."""
    verdicts = [verdict for _, verdict in read_labels([bank.labels]).verdicts(batch, 0)]
    later = [each._replace(labelled_at_ms=each.labelled_at_ms + DAY_MS) for each in verdicts]
    withdrawn = [each._replace(finding=Finding.WITHDRAWN, codes=None) for each in later[::7]]
    return verdicts + withdrawn + [each._replace(finding=Finding.CLEARED) for each in later[3::7]]


def restored(shard):
    return Shard.restore(shard.model, unseal("snapshot", seal("snapshot", shard.state())))


def drive(model, batch, verdicts, cuts=(), restore_at=(), partitions=3):
    """Scores, alerts, and the final state's bytes."""
    shard, queue, parts = Shard.start(model, partitions), Queue(verdicts), []
    for start, stop in pairwise(sorted({0, *cuts, *restore_at, len(batch)})):
        shard = restored(shard) if start in restore_at else shard
        parts.append(shard.step(batch[start:stop], queue, explain=start % 2 == 0))
    scores, alerts = (np.concatenate([part[field] for part in parts]) for field in (0, 1))
    return scores.tobytes(), alerts.tobytes(), seal("snapshot", shard.state())


def digests(folder, model_paths):
    bank = Bank(Path(folder))
    verdicts = mixed_verdicts(bank, bank.records)
    runs = (drive(read_model(Path(path)), bank.records, verdicts) for path in model_paths)
    return [hashlib.sha256(b"".join(run)).hexdigest() for run in runs]


if __name__ == "__main__":
    print(*digests(sys.argv[1], sys.argv[2:]))
