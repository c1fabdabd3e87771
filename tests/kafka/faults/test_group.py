"""Workers that come and go while records flow."""

import time
from collections import Counter

import pytest

from tests.kafka.deployment import WorkerProcess, wait_for
from tests.kafka.faults import injections
from tests.kafka.faults.actions import PROTOCOLS, SAME_WORKER, Traffic


@pytest.mark.parametrize("protocol", ["classic", pytest.param("kip-848", marks=pytest.mark.slow)])
def test_a_rolling_deploy_under_load_has_no_unplanned_exit(deploy, bank, protocol):
    deployment = deploy(4, bank.model)
    traffic = Traffic(deployment, bank)
    # Slow commits make sure that some span a rebalance, and long polls that some polls do.
    slow, flags = injections.prelude(injections.slow_transactions, 0.3), PROTOCOLS[protocol]
    with traffic.flowing(per_second=200):
        old = [deployment.start(*flags, "--commit-ms", 400, prelude=slow) for _ in range(2)]
        wait_for(lambda: sorted(worker.owns() for worker in old) in ([2, 2], [1, 3]), lambda: deployment.logs)
        new = []
        for worker in old:
            new.append(deployment.start(*flags))
            wait_for(new[-1].running, lambda: deployment.logs)
            worker.stop()
    traffic.assert_scored_once()
    for worker in new:
        worker.stop()


def test_workers_that_join_during_a_long_restore_all_come_up(deploy, bank):
    deployment = deploy(4, bank.model)
    traffic = Traffic(deployment, bank)
    traffic.send(2000)
    first = deployment.start(*SAME_WORKER)
    deployment.drain()
    first.kill()
    traffic.send(400)
    slow = injections.prelude(injections.slow_replay, 0.004)
    workers = [deployment.start(*SAME_WORKER, prelude=slow)]
    workers[0].wait_for_log("replaying slowly")
    for _ in range(3):
        workers.append(deployment.start(prelude=slow))
        time.sleep(1)
    wait_for(
        lambda: all(map(WorkerProcess.running, workers)) and sum(map(WorkerProcess.owns, workers)) == 4,
        lambda: deployment.logs,
    )
    traffic.assert_scored_once()
    assert [worker.process.poll() for worker in workers] == [None] * 4


def test_uneven_partitions_and_a_small_fetch_queue_all_drain(deploy, bank):
    deployment = deploy(3, bank.model)
    traffic = Traffic(deployment, bank)
    small = ("-Xqueued.max.messages.kbytes=8", "-Xmax.partition.fetch.bytes=4096")
    workers = [deployment.start(*small) for _ in range(2)]
    wait_for(lambda: sorted(worker.owns() for worker in workers) == [1, 2], lambda: deployment.logs)
    for _ in range(20):
        traffic.send(400, [0])
    traffic.send(5, [1, 2])
    traffic.assert_scored_once()


def test_a_group_that_started_at_the_latest_offset_goes_on_from_there(deploy, bank):
    deployment = deploy(1, bank.model)
    deployment.produce(deployment.topics.transactions, bank.messages(0, 100))
    deployment.ccrwatch("init", "--start", "latest")
    traffic = Traffic(deployment, bank, first=100)
    for _ in range(2):
        traffic.send(5)
        worker = deployment.start()
        deployment.drain()
        worker.stop()
    deployment.assert_scored_once(traffic.ids)
    assert [entry["kind"] for entry in deployment.journal()[0]][:2] == ["start", "update"]
    assert "does not move" in deployment.ccrwatch("init", "--start", "earliest").stderr


def test_a_promotion_and_a_rollback_under_load_repeat_no_event_and_refill_no_budget(deploy, bank):
    few = ("--alerts-per-day", 2)  # so the day's cap is 6
    other = bank.fit("other", "--seed", 1)
    deployment = deploy(1)
    deployment.ccrwatch("promote", bank.model, "--threshold", 0)
    traffic = Traffic(deployment, bank)
    worker = deployment.start()

    def model():
        return [sample.labels["model"] for sample in worker.samples("ccrwatch_model_info")]

    with traffic.flowing(per_second=30):
        wait_for(lambda: worker.metric("ccrwatch_alerts_total") > 20, "the budget to be spent")
        for path in (other, bank.model):
            before = model()
            deployment.ccrwatch("promote", path, *few)
            wait_for(lambda before=before: model() != before, "the new model")
    traffic.send(1000)
    traffic.assert_scored_once()
    events = deployment.events()
    first, _, last = Counter(event["model"] for event in events)
    first_day = [event for event in events if event["time"] // 86_400_000 == events[0]["time"] // 86_400_000]
    later = [event for event in first_day if event["model"] != first]
    assert {event["model"] for event in later} >= {last}
    assert max(event["score"] for event in later) > 0.5
    assert not any(event["alert"] for event in later)


def test_a_release_with_other_arithmetic_takes_over_and_starts_a_new_audit_segment(deploy, bank):
    deployment = deploy(1, bank.model)
    traffic = Traffic(deployment, bank)
    traffic.send(200)
    old = deployment.start(*SAME_WORKER, prelude=injections.prelude(injections.earlier_arithmetic))
    deployment.drain()
    old.kill()
    traffic.send(300)
    deployment.start(*SAME_WORKER)
    deployment.drain()
    assert [event["id"] for event in deployment.events()] == traffic.ids
    said = deployment.ccrwatch("audit").stdout
    assert "cannot verify offsets 0 to 199" in said
    assert "audit passed: 300 events" in said
