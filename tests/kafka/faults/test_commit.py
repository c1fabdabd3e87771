"""Crashes, freezes and failures at each step of a commit."""

import signal
import time

import pytest

from ccrwatch.worker.kafka.topics import topic_config
from tests.kafka.deployment import TIMEOUT_S, wait_for
from tests.kafka.faults import injections
from tests.kafka.faults.actions import PROTOCOLS, SAME_WORKER, Traffic, configure
from tests.kafka.faults.injections import STEPS, prelude


def test_a_crash_at_each_step_of_the_commit_loses_and_repeats_nothing(deploy, bank):
    deployment = deploy(2, bank.model)
    traffic = Traffic(deployment, bank)
    for number, step in enumerate(STEPS):
        traffic.send(100)
        deployment.produce(deployment.topics.transactions, [{"value": f"junk {number}".encode()}])
        deployment.ccrwatch("label", traffic.ids[-1], "--case-type", "N9")
        crash = prelude(injections.signal_at, step, "SIGKILL")
        worker = deployment.start(*SAME_WORKER, "--snapshot-records", 120, prelude=crash)
        assert worker.process.wait(TIMEOUT_S) == -signal.SIGKILL, worker.log
    traffic.send(100)
    deployment.start(*SAME_WORKER)
    traffic.assert_scored_once()
    letters = [letter.value().decode() for letter in deployment.read(deployment.topics.dead_letters)]
    assert sorted(letters) == [f"junk {number}" for number in range(len(STEPS))]
    for entries in deployment.journal().values():
        assert [entry["sequence"] for entry in entries] == list(range(len(entries)))


def test_an_abort_is_sent_again_and_an_unknown_outcome_is_asked_of_kafka(deploy, bank):
    deployment = deploy(2, bank.model)
    traffic = Traffic(deployment, bank)
    failures = [
        prelude(injections.abort_at, "half sent"),
        prelude(injections.abort_at, "all sent"),
        prelude(injections.lose_producer_at, "offsets sent"),
        prelude(injections.lose_producer_at, "committed"),
    ]
    worker = deployment.start(prelude="".join(failures))
    traffic.send(300)
    wait_for(lambda: worker.metric("ccrwatch_failed_transactions_total") >= 4, lambda: worker.log)
    traffic.send(300)
    traffic.assert_scored_once()
    assert worker.log.count("will be sent again") >= 2
    assert worker.log.count("every partition is restored") >= 2
    worker.stop()


def test_a_client_that_never_returns_from_sending_offsets_is_replaced(deploy, bank):
    deployment = deploy(2, bank.model)
    traffic = Traffic(deployment, bank)
    worker = deployment.start(prelude=prelude(injections.hang_at, "offsets sent"))
    traffic.send(300)
    traffic.assert_scored_once()
    assert "coordinator did not answer" in worker.log
    worker.stop()


@pytest.mark.parametrize(
    ("protocol", "step"),
    [
        ("classic", "scored"),
        ("kip-848", "scored"),
        pytest.param("classic", "all sent", marks=pytest.mark.slow),
        pytest.param("classic", "offsets sent", marks=pytest.mark.slow),
        pytest.param("kip-848", "offsets sent", marks=pytest.mark.slow),
    ],
)
def test_a_frozen_worker_that_wakes_after_its_partitions_moved_commits_nothing(deploy, bank, protocol, step):
    deployment = deploy(2, bank.model)
    traffic = Traffic(deployment, bank)
    traffic.send(300)
    zombie = deployment.start(*PROTOCOLS[protocol], prelude=prelude(injections.signal_at, step, "SIGSTOP"))
    zombie.wait_until_frozen()
    heir = deployment.start(*PROTOCOLS[protocol])
    traffic.send(300)
    deployment.drain()
    zombie.process.send_signal(signal.SIGCONT)
    wait_for(lambda: zombie.metric("ccrwatch_failed_transactions_total"), lambda: zombie.log)
    zombie.wait_for_log("partitions lost")
    wait_for(lambda: zombie.owns() + heir.owns() == 2 and zombie.running(), lambda: deployment.logs)
    traffic.send(300)
    traffic.assert_scored_once()
    zombie.stop()


def test_a_frozen_history_whose_offsets_went_ahead_of_its_records_is_waited_for(raw, payments):
    deployment, topic = raw()
    traffic = Traffic(deployment, payments, topic=topic)
    traffic.send(300)
    freeze = prelude(injections.signal_at, "offsets sent", "SIGSTOP", "transactions")
    zombie = deployment.start(*injections.HOLDING_BACK, prelude=freeze)
    zombie.wait_until_frozen()
    heir = deployment.start()
    heir.wait_for_log("partitions assigned")
    thaw_at = time.monotonic() + 5
    wait_for(lambda: heir.hosts("history") or time.monotonic() > thaw_at, "the heir to start or to wait")
    zombie.process.send_signal(signal.SIGCONT)
    zombie.wait_for_log("partitions lost")
    traffic.send(300)
    deployment.drain(topic=topic)
    traffic.assert_scored_once()


@pytest.mark.slow
def test_a_lone_worker_whose_transaction_timed_out_goes_on_by_itself(deploy, bank):
    deployment = deploy(1, bank.model)
    traffic = Traffic(deployment, bank)
    traffic.send(300)
    freeze = prelude(injections.signal_at, "offsets sent", "SIGSTOP")
    worker = deployment.start("-Xsession.timeout.ms=60000", prelude=freeze)
    worker.wait_until_frozen()
    assert deployment.events() == []  # returns once the broker has aborted the transaction
    worker.process.send_signal(signal.SIGCONT)
    traffic.assert_scored_once()
    worker.stop()


def test_of_two_workers_that_share_an_instance_name_one_exits_and_says_so(deploy, bank):
    deployment = deploy(2, bank.model)
    traffic = Traffic(deployment, bank)
    with traffic.flowing():
        twins = [deployment.start("--instance", "twin") for _ in range(2)]
        gone = wait_for(lambda: [each for each in twins if each.process.poll()], lambda: deployment.logs)
    assert "do two workers share an --instance?" in gone[0].log
    deployment.start()  # in case both gave up
    traffic.assert_scored_once()


def test_a_worker_that_can_commit_nothing_exits_after_its_patience(deploy, bank):
    deployment = deploy(1, bank.model)
    traffic = Traffic(deployment, bank)
    worker = deployment.start("--patience-seconds", 1).wait_until_ready()
    configure(deployment, deployment.topics.alerts, {"max.message.bytes": 100})
    wait_for(
        lambda: topic_config(deployment.cluster, deployment.topics.alerts)["max.message.bytes"] == "100", "it"
    )
    traffic.send(100)
    assert worker.process.wait(TIMEOUT_S) == 1
    assert "nothing could be committed" in worker.log
    assert "too large" in worker.log
    configure(deployment, deployment.topics.alerts, {"max.message.bytes": 2**20})
    deployment.start()
    traffic.assert_scored_once()
