"""Seeded runs that must give the same bits on every CPU. Their inputs use only exact arithmetic.

python -m tests.arm.runs   records their digests anew, after a deliberate change. Then run `make arm`.
"""

import hashlib
import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import msgpack
import numpy as np
import zstandard

from ccrwatch.ingest.batch import DAY_MS, HOUR_MS, Batch
from ccrwatch.ingest.ccr.files import CcrWriter
from ccrwatch.ingest.history import Events, History, Specification, Verdicts, hash_texts
from ccrwatch.ingest.labels import read_labels
from ccrwatch.model.core.arithmetic import uniforms
from ccrwatch.model.scoring.fitted import pack_learner
from ccrwatch.model.scoring.scorer import Scorer
from ccrwatch.model.scoring.trainer import Trainer
from ccrwatch.worker.jobs.model_files import read_model
from tests.commands import ccrwatch
from tests.worker.released import samples

DIGESTS = Path(__file__).with_name("digests.json")
RELEASE = samples.FOLDER / "0.1.0"
ROWS, START_MS = 6000, 1_735_689_600_000
# A NaN's sign, and what an overflow gives, are where CPUs differ.
ODD_AMOUNTS = (np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, -25.0, 1e300, 1e-300, 5e-324)


def draws(seed, count=ROWS):
    return uniforms(np.arange(count, dtype=np.uint64) + np.uint64(seed << 32))


def below(limit, seed, count=ROWS):
    return (draws(seed, count) * limit).astype(np.int64)


def digest(*parts):
    return hashlib.sha256(b"".join(map(bytes, parts))).hexdigest()


def history():
    """With late and resent events, empty cells, a long gap, and cases that repeat and are withdrawn."""
    rows = np.arange(ROWS)
    times_ms = START_MS + rows * 600_000 - (draws(1) < 0.1) * below(3 * HOUR_MS, 2)
    times_ms[5000:] += 200 * DAY_MS
    amounts = draws(3) * 40 / (draws(4) + 0.01)
    amounts[::13] = np.resize(ODD_AMOUNTS, len(amounts[::13]))
    ids = hash_texts([f"payment {row - 7 * (row % 50 == 49)}" for row in rows])
    entities = [
        hash_texts([str(each or "") for each in below(count, seed)]) for seed, count in ((5, 300), (6, 20))
    ]
    events, about = Events(ids, times_ms, np.stack(entities), amounts), below(ROWS // 10, 7, 900) * 10
    labelled_at_ms = times_ms[about] + below(3 * DAY_MS, 8, 900)
    verdicts = Verdicts(events[about], labelled_at_ms, draws(9, 900) < 0.7)
    verdicts = verdicts[np.argsort(labelled_at_ms, kind="stable")]
    before, state = verdicts.due(times_ms), History(Specification(("card", "shop"), "amount"))
    features, is_resent = state.update(events, verdicts[: len(before)], before)
    assert np.isfinite(features).any(axis=0).all()
    return {
        "features": digest(features.tobytes(), is_resent.tobytes()),
        "state": digest(state.take_changes(), state.take_slice(0, 1)),
    }


def labelled_records(start_ms, folder):
    """Twenty days of them. Cases are mostly where two features are high."""
    codes = below(256, 10, ROWS * samples.FEATURES).astype(np.uint8).reshape(ROWS, -1)
    batch = Batch(np.arange(ROWS).astype("S4"), start_ms + np.arange(ROWS) * 288_000, codes)
    cases = np.flatnonzero(draws(11) < np.where((codes[:, 2] > 190) & (codes[:, 7] > 150), 0.5, 0.005))
    (folder / "labels.csv").write_text("\n".join(["id", *map(str, cases)]))
    return batch, folder / "labels.csv"


def digests_of(learner, scores):
    stored = zstandard.decompress(msgpack.unpackb(pack_learner(learner))["body"])  # whatever zstd's version
    return {"scores": digest(*(each.tobytes() for each in scores)), "state": digest(stored)}


def learning(method):
    """A released model scores, and learns from each day's samples and cases."""
    model, scores = read_model(RELEASE / f"{method}.model"), []
    with TemporaryDirectory() as scratch:
        records, path = labelled_records(model.training.end_ms, Path(scratch))
        labels = read_labels([path])
    trainer = Trainer.start(model, 1)
    scorer = Scorer(trainer.update, range(1))
    for day in (records[start : start + 300] for start in range(0, ROWS, 300)):
        scores.append(scorer.step(day).scores)
        trainer.take(scorer.report())
        trainer.advance()
        for _, verdict in labels.verdicts(day, 0):
            trainer.apply(verdict)
        while trainer.work():
            pass
        scorer.update = trainer.update
    assert samples.logits(trainer.learner) != samples.logits(model.new_learner())
    return digests_of(trainer.learner, scores)


def fit():
    """Of the default learner. The others' fits call BLAS, whose last bits depend on the CPU."""
    with TemporaryDirectory() as scratch:
        history, model = Path(scratch, "history.ccr"), Path(scratch, "model")
        records, labels = labelled_records(START_MS, Path(scratch))
        with history.open("wb") as stream:
            CcrWriter(stream, read_model(RELEASE / "default.model").layout).write(records)
        ccrwatch("fit", history, "--labels", labels, "-o", model)
        learner = read_model(model).new_learner()
    return digests_of(learner, [learner.predictor.score(samples.CODES)])


RUNS = {
    "history": history,
    **{f"learning, {method}": partial(learning, method) for method in samples.METHODS},
    "fit": fit,
}

if __name__ == "__main__":
    DIGESTS.write_text(json.dumps({name: run() for name, run in RUNS.items()}, indent=1) + "\n")
