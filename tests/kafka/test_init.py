"""The topics that `init` makes, and the clients' fit to them."""

import os
import signal
from contextlib import closing

import pytest
from confluent_kafka.admin import NewTopic

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.worker.kafka.clients import new_member, new_producer, new_reader
from ccrwatch.worker.kafka.topics import PLANS, topic_config, topics_in_use
from ccrwatch.worker.kafka.writer import send_alike, transaction
from ccrwatch.worker.settings import Settings
from tests.kafka.broker import Broker
from tests.kafka.deployment import Deployment, wait_for
from tests.kafka.faults import actions


def days_kept(deployment, *topics):
    return [int(topic_config(deployment.cluster, topic)["retention.ms"]) / DAY_MS for topic in topics]


def make(deployment, topic, **config):
    config = {name.replace("_", "."): str(value) for name, value in config.items()}
    deployment.cluster.admin.create_topics([NewTopic(topic, 1, config=config)])[topic].result()
    wait_for(lambda: deployment.cluster.find(topic), topic)


def test_records_and_events_outlast_a_chargeback_and_init_says_what_that_costs(deploy):
    deployment = deploy(partitions=0)
    topics = deployment.topics
    result = deployment.ccrwatch("init", "--partitions", 1)
    assert days_kept(deployment, topics.transactions, topics.alerts, topics.updates) == [130] * 3
    assert "about 52.0 GB of disk for each million records a day" in result.stdout
    assert not result.stderr
    assert "needs as many brokers" in deployment.ccrwatch("init", "--replicas", 2, fails=True).stderr


def test_topics_that_exist_keep_their_retention_until_init_is_told_otherwise(deploy):
    deployment = deploy(partitions=0)
    topics, theirs = deployment.topics, f"{deployment.name}.theirs"
    make(deployment, topics.transactions)
    make(deployment, theirs)
    make(deployment, topics.alerts, retention_ms=30 * DAY_MS)
    assert deployment.ccrwatch("init").stderr.count("run `ccrwatch init --retention 130d --name") == 2
    assert days_kept(deployment, topics.transactions, topics.alerts, topics.updates) == [7, 30, 30]
    assert not deployment.ccrwatch("init", "--retention", "130d").stderr
    assert days_kept(deployment, topics.transactions, topics.alerts, topics.updates) == [130] * 3
    result = deployment.ccrwatch("init", "--retention", "200d", "--rename", f"transactions={theirs}")
    assert "ask its owner" in result.stderr
    assert days_kept(deployment, theirs, topics.alerts) == [7, 200]


def test_init_leaves_off_the_optional_settings_that_a_cluster_refuses(deploy, monkeypatch):
    # This broker refuses these two, as a managed one refuses a value or a whole key.
    optional = {"segment.bytes": "1", "unheard.of": "1", "segment.ms": "86400000"}
    monkeypatch.setitem(PLANS, "snapshots", PLANS["snapshots"]._replace(optional=optional))
    deployment = deploy(partitions=0)
    said = deployment.ccrwatch("init", "--partitions", 1).stdout
    assert "the cluster refused segment.bytes=1, unheard.of=1\n" in said
    config = topic_config(deployment.cluster, deployment.topics.snapshots)
    assert (config["cleanup.policy"], config["segment.ms"]) == ("compact", "86400000")
    assert int(topic_config(deployment.cluster, deployment.topics.learner)["segment.bytes"]) >= 50 * 2**20


def test_a_topic_that_passes_the_size_check_takes_our_fullest_batches(deploy):
    deployment = deploy(partitions=0)
    topic = deployment.topics.alerts
    make(deployment, topic, max_message_bytes=909_999)
    assert f"{topic} has a max.message.bytes under 910000" in deployment.ccrwatch("init", fails=True).stderr
    actions.configure(deployment, topic, {"max.message.bytes": 910_000})
    wait_for(lambda: topic_config(deployment.cluster, topic)["max.message.bytes"] == "910000", "the change")
    deployment.ccrwatch("init")
    assert "or lower batch.size" in deployment.ccrwatch("init", "-Xbatch.size=1000000", fails=True).stderr
    values = [os.urandom(5000) for _ in range(1000)]
    with transaction(deployment.settings, "test") as producer:
        send_alike(producer, topic, [None] * len(values), values)
    assert [message.value() for message in deployment.read(topic)] == values


def test_a_producer_writes_at_once_to_a_partition_that_is_newer_than_its_metadata(deploy):
    deployment = deploy(1)
    topic, producer = deployment.topics.transactions, new_producer(deployment.settings)
    send_alike(producer, topic, [None], [b"old"], 0)
    producer.flush()
    actions.add_partitions(deployment, 2)
    send_alike(producer, topic, [None, None], [b"new", b"newer"], 1)
    producer.flush()
    written = [(message.partition(), message.value()) for message in deployment.read(topic)]
    assert sorted(written) == [(0, b"old"), (1, b"new"), (1, b"newer")]


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_every_consumer_accepts_a_short_poll_interval(bootstrap, protocol):
    settings = Settings(bootstrap, kafka={"max.poll.interval.ms": "10000", "group.protocol": protocol})
    for new in (new_member, new_reader):
        with closing(new(settings)) as consumer:
            assert consumer.list_topics(timeout=20).brokers


@pytest.mark.slow
def test_on_a_stock_cluster_of_three_what_was_written_outlives_a_broker(kafka_installed, tmp_path):
    with Broker(3) as broker, closing(Deployment(broker.bootstrap, tmp_path)) as deployment:
        cluster = deployment.cluster

        def copies(topic):
            partitions = cluster.admin.list_topics(topic, timeout=20).topics[topic].partitions.values()
            return {len(each.replicas) for each in partitions}, topic_config(cluster, topic)[
                "min.insync.replicas"
            ]

        make(deployment, "stock")
        assert copies("stock") == ({1}, "1")
        deployment.ccrwatch("init", "--partitions", 3)
        topics = topics_in_use(cluster).values()
        assert [copies(topic) for topic in topics] == [({3}, "2")] * len(topics)
        deployment.ccrwatch("init", "--replicas", 2, "--rename", "cases=two")
        wait_for(lambda: cluster.find("two"), "every broker to know of it")
        assert copies("two") == ({2}, "1")
        assert "only replica of stock;" in deployment.ccrwatch("init", "--rename", "alerts=stock").stderr

        written = [{"value": b"kept", "partition": each} for each in range(3)]
        deployment.produce(deployment.topics.journal, written)
        broker.stop(3, signal.SIGTERM)
        deployment.produce(deployment.topics.journal, written)
        assert len(deployment.read(deployment.topics.journal)) == 6
