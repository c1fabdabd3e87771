"""A model and a snapshot of each learner, as a release stores them, from simulated records.

python -m tests.worker.released.samples VERSION   adds a folder for a release. Never change an old one.

results.json has the first few logits of each, and scores.json a digest of all the model's scores.
payments.model has entities and rules. The other files of that name are its rules, an update, and the states
of a history and a scorer, and payments.json has what they give.
"""

import hashlib
import json
import shutil
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import ccrwatch
from ccrwatch.ingest.batch import DAY_MS, Batch
from ccrwatch.ingest.history import Events, History, Verdicts
from ccrwatch.ingest.labels import read_labels
from ccrwatch.model.core.arithmetic import uniforms
from ccrwatch.model.scoring.scorer import Scorer
from ccrwatch.model.scoring.trainer import Trainer
from ccrwatch.worker.jobs.model_files import read_model
from ccrwatch.worker.kafka.messages.chunks import Whole
from ccrwatch.worker.kafka.messages.updates import parse_update, update_messages
from ccrwatch.worker.stages.learner.snapshots import RESTS_ON, LearnerPosition, snapshot_messages
from ccrwatch.worker.stages.scorer import snapshots as scorer_snapshots
from ccrwatch.worker.stages.scorer.snapshots import Position, parse_snapshot
from tests import commands
from tests.bank import Bank
from tests.payments import Payments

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


def events(start, stop):
    rows = np.arange(start, stop, dtype=np.uint64)
    times_ms = 1_740_000_000_000 + 600_000 * rows.astype(np.int64)
    return Events(rows + 1, times_ms, np.stack([rows % 17 + 1, rows % 5 + 1]), rows % 97 + 1.0)


def on_stolen_cards(release, model, start):
    """A payment with each, all of one day."""
    cards = (release / "stolen.txt").read_text().split()
    rows, details = np.arange(start, start + len(cards)), model.columns.empty(len(cards))
    details.hashes[:, 0] = model.columns.hash_texts(cards)
    noon_ms = (model.training.end_ms // DAY_MS + 1) * DAY_MS + DAY_MS // 2
    return Batch(rows.astype("S4"), noon_ms + rows, CODES[rows, :1].repeat(model.features, 1), details)


def from_stored_scorer(release, model):
    update, snapshot = (
        Whole(0, {}, 0, (release / f"payments.{kind}").read_bytes()) for kind in ("update", "scorer")
    )
    scorer = parse_snapshot(snapshot).restore_scorer(parse_update(update, lambda _: model).update, 0)
    scored = scorer.step(on_stolen_cards(release, model, 100))
    return {"scores": scored.scores.tolist(), "reviews": [each.decode() for each in scored.reviews.values()]}


def from_payments(release):
    """What the model of payments decides, and how its stored states go on."""
    model, rows = read_model(release / "payments.model"), np.arange(200)
    history = History(model.recipe.history)
    history.load((release / "payments.history").read_bytes())
    columns = {"id": rows, "time": events(0, 200).times_ms, "card": rows % 17, "terminal": rows % 5}
    columns |= {
        "amount": rows * 3.0,
        "merchant": "M1",
        "category": "fuel",
        "country": "NL",
        "channel": "online",
    }
    frame = pl.DataFrame(columns).with_columns(pl.col("time").cast(pl.Datetime("ms", "UTC")))
    replay = partial(
        ccrwatch.backtest, frame, release / "payments.model", labels=pl.DataFrame({"id": [3]}), frozen=True
    )
    result, by_file = replay(), replay(rules=release / "payments.rules.toml")
    return {
        "features": hashlib.sha256(np.nan_to_num(history.update(events(290, 400))[0]).tobytes()).hexdigest(),
        "scores": hashlib.sha256(result.scores["score"].to_numpy().tobytes()).hexdigest(),
        "rules": dict(result.rules.select("name", "hits").rows()),
        "rules file": dict(by_file.rules.select("name", "hits").rows()),
        "scorer": from_stored_scorer(release, model),
    }


def store_scorer(release, model):
    """With a review open on each stolen card."""
    scorer = Scorer(Trainer.start(model, 1).update, range(1))
    scorer.step(on_stolen_cards(release, model, 0))
    position = Position(dict.fromkeys(scorer_snapshots.RESTS_ON, "id"), 0, 0)
    (snapshot,) = scorer_snapshots.snapshot_messages(position, scorer.state(), "recent-0")[1]
    (update,) = update_messages((scorer.update, 0))
    (release / "payments.scorer").write_bytes(snapshot.value)
    (release / "payments.update").write_bytes(update.value)


def store_payments(release, payments):
    past = [payments.folder / "history.csv", "--labels", payments.labels, "--to", "60%"]
    flags = ["--recipe", payments.recipe, "--rules", payments.rules, "--rank", "loss"]
    commands.ccrwatch("fit", *past, *flags, "-o", release / "payments.model")
    shutil.copy(payments.rules, release / "payments.rules.toml")
    shutil.copy(payments.folder / "stolen.txt", release)
    model = read_model(release / "payments.model")
    store_scorer(release, model)
    history, cases = History(model.recipe.history), events(0, 20)
    history.update(events(0, 300))
    history.update(events(300, 300), Verdicts(cases, events(280, 300).times_ms, np.ones(20, np.bool_)))
    (release / "payments.history").write_bytes(history.take_slice(0, 1))
    (release / "payments.json").write_text(json.dumps(from_payments(release), indent=1) + "\n")


if __name__ == "__main__":
    (folder := FOLDER / sys.argv[1]).mkdir()
    with TemporaryDirectory() as scratch:
        store(folder, Bank.simulate(Path(scratch), 1600, FEATURES, "--days", 16, "--case-rate", 0.1))
        store_payments(folder, Payments.simulate(Path(scratch, "payments")))
