"""A deployment of release 0.1, in which each partition had a learner, goes on under this one."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from confluent_kafka import Consumer, TopicPartition

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.ccr.records import encode
from ccrwatch.worker.jobs.model_files import read_model
from ccrwatch.worker.kafka.messages.chunks import Whole
from ccrwatch.worker.stages.learner.upgrade import ShardSnapshot
from tests.kafka.deployment import ROOT, wait_for
from tests.kafka.faults.actions import Traffic
from tests.worker.released.samples import CODES, FOLDER

RELEASE, COMMIT = FOLDER / "0.1.0", "c22f4cd"


def stored_cases(deployment, folder):
    deployment.ccrwatch("export", "-o", folder / "live.model")
    return read_model(folder / "live.model").new_learner().summary().stored_cases


def released_trainer(method):
    snapshot = ShardSnapshot.parse(Whole(0, {}, 0, (RELEASE / f"{method}.snapshot").read_bytes()))
    return snapshot.trainer(read_model(RELEASE / f"{method}.model"), partitions=2)


@pytest.mark.parametrize("method", ["default", "thesis", "features"])
def test_a_released_snapshot_becomes_a_learner_with_its_scores(method):
    then = json.loads((RELEASE / "results.json").read_text())[method]
    assert (
        released_trainer(method).update.predictor.score(CODES[:5]).tolist()
        == then["snapshot"]
        != then["model"]
    )


def test_stored_snapshots_and_offsets_are_taken_over(deploy, tmp_path):
    model, deployment = read_model(RELEASE / "default.model"), deploy(1, RELEASE / "default.model")
    topics, ids = deployment.topics, np.arange(200).astype("S4")
    rows = encode(Batch(ids, model.training.end_ms + 1000 * np.arange(200), CODES[:200]), model.layout)
    deployment.produce(topics.transactions, [{"value": row.tobytes()} for row in rows])
    chunk = {"key": b"recent-0/0", "headers": {"whole": "name", "chunk": "0/1"}}
    deployment.produce(topics.snapshots, [chunk | {"value": (RELEASE / "default.snapshot").read_bytes()}])
    note = [
        120,
        deployment.cluster.shape(topics.transactions).topic_id,
        0,
        0,
        model.id,
        0,
        False,
        ["name", 0, 0, 0, 120],
    ]
    consumer = Consumer({"bootstrap.servers": deployment.settings.bootstrap, "group.id": deployment.name})
    consumer.commit(
        offsets=[TopicPartition(topics.transactions, 0, 120, "ccrwatch1 " + json.dumps(note))],
        asynchronous=False,
    )
    consumer.close()

    worker = deployment.start()
    deployment.drain()
    worker.stop()
    assert [event["id"] for event in deployment.events()] == [str(each) for each in range(120, 200)]
    assert "audit passed: 80 events" in deployment.ccrwatch("audit", "--strict").stdout
    learned = released_trainer("default").learner.summary().stored_cases
    assert stored_cases(deployment, tmp_path) == learned > model.new_learner().summary().stored_cases

    again = deployment.start().wait_until_ready()
    assert ("takes over" in worker.log, "takes over" in again.log) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_the_release_itself_hands_over_with_no_event_lost_or_repeated(
    deploy, bank, tmp_path_factory, tmp_path, ending
):
    (source := tmp_path_factory.getbasetemp() / "release").mkdir(exist_ok=True)
    subprocess.run(f"git -C {ROOT} archive {COMMIT} | tar -x -C {source}", shell=True, check=True)
    deployment, model = deploy(0), tmp_path / "released.model"
    command = [sys.executable, "-c", "from worker.cli.main import main; main()"]
    released = {"cwd": source, "env": os.environ | {"PYTHONPATH": str(source)}}

    def run(*arguments):
        subprocess.run([*command, *map(str, arguments)], check=True, **released)

    run("fit", bank.history, "--labels", bank.labels, "--alerts-per-day", 20, "-o", model)
    run("init", "--partitions", 3, *deployment.flags)
    run("promote", model, *deployment.flags)
    traffic = Traffic(deployment, bank)
    traffic.send(3000)
    run("label", *traffic.ids[:40], *deployment.flags)
    flags = ["--metrics", "0", "--snapshot-records", "500", "-Xsession.timeout.ms=6000", *deployment.flags]
    with subprocess.Popen([*command, "run", *flags], **released) as old:
        deployment.drain()
        traffic.send(300)
        deployment.drain()
        getattr(old, ending)()
    traffic.send(3000)

    assert "created" in deployment.ccrwatch("init").stdout
    worker = deployment.start(is_impatient=False)
    deployment.drain()
    deployment.ccrwatch("label", *traffic.ids[30:50])
    assert sorted(event["id"] for event in deployment.events()) == sorted(traffic.ids)
    assert "audit passed: 3,000 events" in deployment.ccrwatch("audit").stdout
    assert "takes over" in worker.log
    fitted = read_model(model).new_learner().summary().stored_cases
    wait_for(lambda: stored_cases(deployment, tmp_path) == fitted + 50, "each case once", timeout_s=30)
