"""Topics and groups that are changed, cleaned or lost under a deployment."""

import pytest

from ccrwatch.worker.jobs.model_files import read_model
from tests.kafka.deployment import wait_for
from tests.kafka.faults import actions, injections
from tests.kafka.faults.actions import SAME_WORKER, Traffic
from tests.kafka.faults.wire import produce_raw


@pytest.fixture
def started(deploy, bank):
    """A deployment of two partitions whose worker has scored 100 records of each."""

    def start(*flags, **options):
        deployment = deploy(2, bank.model)
        traffic = Traffic(deployment, bank)
        traffic.send(100, [0, 1])
        worker = deployment.start(*flags, **options)
        deployment.drain()
        return deployment, traffic, worker

    return start


def test_added_partitions_wait_for_init_and_then_share_the_budget(started):
    deployment, traffic, worker = started(is_impatient=False)
    actions.add_partitions(deployment, 3)
    traffic.send(50, [0, 1, 2])
    assert "extended" in actions.follow_advice(deployment, worker, 2, "too_few_partitions")
    traffic.assert_scored_once()
    wait_for(lambda: worker.metric("ccrwatch_alert_budget") == pytest.approx(20), "thirds of the budget")


def test_a_quiet_partition_outlives_the_retention_of_its_input(started):
    deployment, traffic, worker = started(*SAME_WORKER, "--snapshot-seconds", 1)
    source = deployment.topics.transactions
    wait_for(lambda: worker.metric("ccrwatch_snapshot_age_seconds") == 0, "a snapshot of each")
    actions.configure(deployment, source, {"retention.ms": 1})
    wait_for(lambda: deployment.cluster.starts(source, [0, 1]) == {0: 100, 1: 100}, "the input to expire")
    actions.configure(deployment, source, {"retention.ms": -1})
    worker.kill()
    deployment.start(*SAME_WORKER).wait_until_ready()
    traffic.send(50, [0, 1])
    deployment.drain()
    assert sorted(event["id"] for event in deployment.events()) == sorted(traffic.ids)
    assert "audit passed: 100 events" in deployment.ccrwatch("audit").stdout


def test_a_worker_restarts_with_no_new_input_after_its_snapshots_were_compacted(started):
    deployment, traffic, worker = started(*SAME_WORKER, "--snapshot-records", 10)
    snapshots = deployment.topics.snapshots
    eager = {"segment.ms": 100, "min.cleanable.dirty.ratio": 0, "delete.retention.ms": 0}
    actions.configure(deployment, snapshots, eager)

    def is_compacted():
        traffic.send(10, [0])
        deployment.drain()
        kept = [message for message in deployment.read(snapshots) if message.partition() == 0]
        return len(kept) < (len(traffic.ids_of[0]) - 100) // 10 - 2

    wait_for(is_compacted, "compaction")
    worker.kill()
    deployment.start(*SAME_WORKER).wait_until_ready()
    traffic.assert_scored_once()


def test_after_the_group_was_deleted_recover_finds_its_place_in_the_outputs(started):
    deployment, traffic, worker = started()
    worker.kill()
    actions.delete_group(deployment)
    traffic.send(50, [0, 1])
    worker = deployment.start()
    for partition in (0, 1):
        said = actions.follow_advice(deployment, worker, partition, "no_offset")
        assert "from offset 100; no record is skipped or repeated" in said
    traffic.assert_scored_once()


def test_a_recreated_input_stops_its_partitions_though_it_is_longer_than_before(started):
    deployment, traffic, worker = started()
    worker.stop()
    actions.recreate(deployment, deployment.topics.transactions)
    traffic.send(150, [0, 1])
    worker = deployment.start()
    for partition in (0, 1):
        wait_for(lambda each=partition: f"partition {each} is stopped" in worker.log, lambda: worker.log)
    assert len(deployment.events()) == 200
    assert deployment.ccrwatch("recover").stdout.count("goes on from offset 0;") == 2
    deployment.drain()
    assert sorted(event["id"] for event in deployment.events()) == sorted(traffic.ids)
    assert "audit passed: 300 events" in deployment.ccrwatch("audit").stdout


def test_a_run_of_dead_letters_pauses_its_partition_until_recover(started):
    deployment, traffic, worker = started("--dead-letter-run", 5)
    deployment.produce(deployment.topics.transactions, [{"value": b"junk", "partition": 0}] * 8)
    traffic.send(20, [0, 1])
    actions.advice(worker, 0, "dead_letters")
    deployment.drain([1])
    assert len(deployment.read(deployment.topics.dead_letters)) == 5
    actions.follow_advice(deployment, worker, 0, "dead_letters")
    traffic.assert_scored_once()
    assert len(deployment.read(deployment.topics.dead_letters)) == 8


def test_a_learner_that_goes_non_finite_stops_and_the_scorers_keep_its_last_update(started, bank):
    deployment, traffic, worker = started(
        prelude=injections.prelude(injections.break_learner, read_model(bank.model).id)
    )
    snapshots = len(deployment.read(deployment.topics.learner))
    deployment.ccrwatch("label", traffic.ids[0])
    worker.wait_for_log("the learner is stopped: the model no longer gives finite scores")
    traffic.send(50, [0, 1])
    deployment.drain()
    assert all(0 <= event["score"] <= 1 for event in deployment.events())
    assert len(deployment.read(deployment.topics.learner)) == snapshots
    deployment.ccrwatch("promote", bank.model, "--frozen")
    deployment.wait_for_learner(verdicts=1)
    traffic.assert_scored_once()


def test_a_broker_that_gains_topic_ids_stops_nothing(started):
    deployment, traffic, worker = started(prelude=injections.prelude(injections.without_topic_ids))
    worker.stop()
    traffic.send(50, [0, 1])
    assert "nothing to recover" in deployment.ccrwatch("recover", "--dry-run").stdout
    worker = deployment.start()
    traffic.assert_scored_once()
    assert '"error"' not in worker.log


def test_an_idle_partitions_offset_is_committed_again_before_it_could_expire(started):
    deployment, _, worker = started(prelude=injections.prelude(injections.recommit_after, 0.1))
    deployment.wait_for_learner(records=200)
    before = worker.metric("ccrwatch_commit_duration_seconds_count")
    # Heartbeats alone would take 100 seconds.
    wait_for(lambda: worker.metric("ccrwatch_commit_duration_seconds_count") > before + 20, "commits", 30)


def test_a_header_whose_name_is_not_text_does_no_harm(started):
    deployment, traffic, worker = started()
    (message,) = traffic.take(1)
    odd = [(b"\xff\xfe", b"x")]
    produce_raw(deployment, deployment.topics.transactions, 0, message["key"], message["value"], odd)
    for topic in (deployment.topics.transactions, deployment.topics.cases, deployment.topics.models):
        produce_raw(deployment, topic, 0, b"junk", b"junk", odd)
    traffic.send(10, [0, 1])
    traffic.assert_scored_once()
    worker.stop()
