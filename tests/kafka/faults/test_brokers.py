"""Brokers that die under a running worker."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from confluent_kafka import ElectionType

from tests.kafka.broker import Broker
from tests.kafka.deployment import Deployment, wait_for
from tests.kafka.faults.actions import Traffic


@contextmanager
def under_load(nodes, bank, folder):
    with Broker(nodes) as broker, closing(Deployment(broker.bootstrap, folder)) as deployment:
        deployment.ccrwatch("init", "--partitions", 3)
        deployment.ccrwatch("promote", bank.model)
        traffic, worker = Traffic(deployment, bank), deployment.start()
        with traffic.flowing():
            scores_more(worker)
            yield broker, deployment, worker
        traffic.assert_scored_once()
        worker.stop()


def scores_more(worker):
    before = worker.metric("ccrwatch_records_total")
    wait_for(lambda: worker.metric("ccrwatch_records_total") > before + 60, lambda: worker.log)


def test_a_worker_outlasts_a_broker_that_is_killed_and_restarted(kafka_installed, bank, tmp_path):
    with under_load(1, bank, tmp_path) as (broker, _, worker):
        broker.stop()
        worker.wait_for_log("Connect")
        broker.start()
        scores_more(worker)


@pytest.mark.slow
def test_a_question_is_asked_again_when_its_broker_dies_before_answering(kafka_installed, tmp_path):
    with Broker() as broker, closing(Deployment(broker.bootstrap, tmp_path)) as deployment:
        deployment.ccrwatch("init", "--partitions", 3)
        cluster = deployment.cluster
        broker.freeze()
        with ThreadPoolExecutor() as pool:
            answer = pool.submit(cluster.partitions, deployment.topics.transactions)
            time.sleep(0.5)
            broker.stop()
            broker.start()
            assert answer.result() == range(3)


@pytest.mark.slow
def test_a_worker_goes_on_when_one_of_three_brokers_is_lost_and_later_leads_again(
    kafka_installed, bank, tmp_path
):
    with under_load(3, bank, tmp_path) as (broker, deployment, worker):
        source = deployment.topics.transactions
        partitions = deployment.cluster.admin.list_topics(source).topics[source].partitions.values()
        node = max(partition.leader for partition in partitions)  # never node 1, the controller
        broker.stop(node)
        scores_more(worker)
        broker.start(node)
        broker.wait_until_in_sync()
        ends = deployment.cluster.ends(source, range(3))

        # Leadership moves back with no connection lost, so nothing tells a client to look again.
        deployment.cluster.admin.elect_leaders(ElectionType.PREFERRED).result()
        scores_more(worker)
        deployment.ccrwatch("label", bank.ids()[0])
        wait_for(lambda: worker.metric("ccrwatch_verdicts_total") == 1, lambda: worker.log, timeout_s=30)
        assert sum(deployment.cluster.ends(source, range(3)).values()) > sum(ends.values())
