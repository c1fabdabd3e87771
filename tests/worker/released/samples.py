"""A model and a snapshot of each learner, as a release stores them, from simulated records.

python -m tests.worker.released.samples VERSION   adds a folder for a release. Never change an old one.
"""

import json
import sys
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from ccrwatch.model.scoring.shard import Shard
from ccrwatch.worker.kafka.messages.snapshots import STATEFUL, Position, snapshot_messages

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.verdict import Finding, Verdict
from ccrwatch.model.core.arithmetic import uniforms
from ccrwatch.worker.jobs.model_files import read_model
from tests.bank import Bank
from tests.model.scoring.driving import Queue, mixed_verdicts

FOLDER = Path(__file__).parent
FEATURES, RECORDS = 20, 2000
CODES = (uniforms(np.arange(RECORDS * FEATURES, dtype=np.uint64)) * 256).astype(np.uint8).reshape(RECORDS, -1)


def logits(learner):
    return learner.score(CODES[:5]).tolist()


def digest_of_going_on(shard):
    """Of the scores and alerts of further records, among which verdicts fall due."""
    rows = np.arange(RECORDS)
    batch = Batch(rows.astype("S4"), shard.event_time.now_ms + 300_000 * rows, CODES)
    verdicts = [
        Verdict(
            str(row),
            Finding.CASE if row % 3 else Finding.CLEARED,
            "",
            0,
            batch.times_ms.item(row),
            CODES[row],
        )
        for row in range(0, RECORDS, 50)
    ]
    scored = shard.step(batch, Queue(verdicts))
    return zlib.crc32(scored.scores.tobytes() + scored.alerts.tobytes())


def store(bank, method, folder):
    model = read_model(bank.model_by(method))
    shard, position = Shard.start(model, 2), Position(dict.fromkeys(STATEFUL, "id"), len(bank.records), 7, 0)
    shard.step(bank.records, Queue(mixed_verdicts(bank, bank.records)))
    (chunk,) = snapshot_messages(position, shard.state(), "recent-0")[1]
    (folder / f"{method}.model").write_bytes(model.sealed)
    (folder / f"{method}.snapshot").write_bytes(chunk.value)
    return {
        "model": logits(model.new_learner()),
        "snapshot": logits(shard.learner),
        "going_on": digest_of_going_on(shard),
    }


if __name__ == "__main__":
    (release := FOLDER / sys.argv[1]).mkdir()
    with TemporaryDirectory() as scratch:
        small = Bank.simulate(Path(scratch), 1600, FEATURES, "--days", 16, "--case-rate", 0.1)
        results = {method: store(small, method, release) for method in ("default", "thesis", "features")}
    (release / "results.json").write_text(json.dumps(results, indent=1) + "\n")
