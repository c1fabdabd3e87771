"""A released model, frozen, gives the same bits for ever. No version number excuses a change."""

import json

import numpy as np
import pytest

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.model.core.envelope import unseal
from ccrwatch.model.core.learner import Lesson, restore_learner
from ccrwatch.model.core.objective import CASE
from ccrwatch.model.scoring.fitted import pack_learner, unpack_learner
from ccrwatch.worker.jobs.model_files import read_model
from tests.model.teaching import catch_up, every_record
from tests.worker.released.samples import (
    CODES,
    FOLDER,
    METHODS,
    digest_of_frozen_scores,
    from_payments,
    logits,
)

RELEASES = sorted(path.parent for path in FOLDER.glob("*/results.json"))

every_model = pytest.mark.parametrize(
    "path",
    [release / f"{method}.model" for release in RELEASES for method in METHODS],
    ids=lambda path: "/".join(path.parts[-2:]),
)


def recorded(path, name):
    return json.loads((path.parent / name).read_text())[path.stem]


@every_model
def test_a_released_model_gives_its_recorded_scores_exactly(path):
    model = read_model(path)
    assert logits(model.new_learner()) == recorded(path, "results.json")["model"]
    assert digest_of_frozen_scores(model) == recorded(path, "scores.json")


@every_model
def test_a_released_model_is_stored_anew_without_a_change_and_goes_on_learning(path):
    model, then = read_model(path), recorded(path, "results.json")["model"]
    learner, now_ms = unpack_learner(pack_learner(model.new_learner())), model.training.end_ms
    assert logits(learner) == then
    learner.observe(every_record(CODES, now_ms))
    for key in range(30):
        learner.learn(Lesson(key, CASE, "", now_ms, CODES[0], now_ms + DAY_MS, False))
    now = logits(catch_up(learner, now_ms + DAY_MS))
    assert np.isfinite(now).all()
    assert now[0] > then[0]


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/payments.json")), ids=lambda path: path.parent.name)
def test_a_released_model_of_payments_keeps_its_rules_and_its_states_go_on(path):
    assert from_payments(path.parent) == json.loads(path.read_text())


def test_the_first_feature_learner_keeps_every_stored_record():
    snapshot = unseal("snapshot", (FOLDER / "0.1.0" / "features.snapshot").read_bytes())
    old = snapshot["shard"]["learner"]["state"]
    new = restore_learner("features", old).state()
    for name in ("traffic", "verdicts"):
        keys, _, status, backlog, masses, _, _, inputs = old[name]["rows"]
        assert new[name]["keys"].tolist() == keys[~backlog].tolist() != []
        assert (new[name]["status"] == status[~backlog]).all()
        assert (new[name]["weights"] == masses[~backlog]).all()  # neither sample had filled
        assert (new[name]["codes"].view(np.float32) == inputs[~backlog]).all()
    assert new["backlog"]["keys"].tolist() == keys[backlog].tolist()
