"""What earlier releases stored still opens."""

import json

import pytest
from ccrwatch.model.scoring.shard import STEP_VERSION
from ccrwatch.worker.kafka.messages.snapshots import parse_snapshot

from ccrwatch.worker.jobs.model_files import read_model
from ccrwatch.worker.kafka.messages.chunks import Whole
from tests.worker.released.samples import FOLDER, digest_of_going_on, logits


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/*.model")), ids=lambda path: "/".join(path.parts[-2:]))
def test_a_released_model_and_snapshot_score_as_they_did(path):
    then = json.loads((path.parent / "results.json").read_text())[path.stem]
    model = read_model(path)
    snapshot = parse_snapshot(Whole(0, {}, 0, path.with_suffix(".snapshot").read_bytes()))
    shard = snapshot.restore_shard(model)
    assert logits(model.new_learner()) == pytest.approx(then["model"])
    assert logits(shard.learner) == pytest.approx(then["snapshot"])
    is_unchanged = digest_of_going_on(shard) == then["going_on"]
    assert is_unchanged or snapshot.step_version < STEP_VERSION, "the arithmetic changed: raise STEP_VERSION"
