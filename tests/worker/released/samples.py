"""A model and a snapshot of each learner, as a release stores them, from simulated records.

python -m tests.worker.released.samples VERSION   adds a folder for a release. Never change an old one.

results.json has the first few logits of each, and scores.json a digest of all the model's scores.
"""

import hashlib
import json
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.labels import read_labels
from ccrwatch.model.core.arithmetic import uniforms
from ccrwatch.model.scoring.scorer import Scorer
from ccrwatch.model.scoring.trainer import Trainer
from ccrwatch.worker.jobs.model_files import read_model
from ccrwatch.worker.stages.learner.snapshots import RESTS_ON, LearnerPosition, snapshot_messages
from tests.bank import Bank

FOLDER = Path(__file__).parent
METHODS = ("default", "thesis", "features")
FEATURES, RECORDS = 20, 2000
CODES = (uniforms(np.arange(RECORDS * FEATURES, dtype=np.uint64)) * 256).astype(np.uint8).reshape(RECORDS, -1)


def logits(learner):
    return learner.predictor.score(CODES[:5]).tolist()


def digest_of_frozen_scores(model):
    scorer = Scorer(Trainer.start(replace(model, frozen=True), 1).update, range(1))
    rows = np.arange(RECORDS)
    scored = scorer.step(Batch(rows.astype("S4"), model.training.end_ms + 300_000 * rows, CODES))
    return hashlib.sha256(scored.scores.tobytes()).hexdigest()


def trained(model, bank):
    trainer = Trainer.start(model, 1)
    scorer = Scorer(trainer.update, range(1))
    scorer.step(bank.records)
    trainer.take(scorer.report())
    trainer.advance()
    for _, verdict in read_labels([bank.labels]).verdicts(bank.records, 0):
        trainer.apply(verdict)
    while trainer.work():
        pass
    return trainer


def store(release, bank):
    results, scores = {}, {}
    for method in METHODS:
        model = read_model(bank.model_by(method))
        trainer = trained(model, bank)
        (chunk,) = snapshot_messages(LearnerPosition(dict.fromkeys(RESTS_ON, "id"), 0, 1, 7), trainer)
        (release / f"{method}.model").write_bytes(model.sealed)
        (release / f"{method}.snapshot").write_bytes(chunk.value)
        results[method] = {"model": logits(model.new_learner()), "snapshot": logits(trainer.learner)}
        scores[method] = digest_of_frozen_scores(model)
    for name, content in (("results.json", results), ("scores.json", scores)):
        (release / name).write_text(json.dumps(content, indent=1) + "\n")


if __name__ == "__main__":
    (folder := FOLDER / sys.argv[1]).mkdir()
    with TemporaryDirectory() as scratch:
        store(folder, Bank.simulate(Path(scratch), 1600, FEATURES, "--days", 16, "--case-rate", 0.1))
