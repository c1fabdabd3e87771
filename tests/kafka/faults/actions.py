"""What other people and programs do to a deployment."""

import re
import shlex
import threading
import uuid
from contextlib import contextmanager, suppress

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions, NewTopic

from tests.commands import ccrwatch
from tests.kafka.deployment import TIMEOUT_S, wait_for

# A restarted worker takes over its partitions, and ends its open transaction, at once.
SAME_WORKER = ("--instance", "only", "-Xgroup.instance.id=only")
PROTOCOLS = {"classic": (), "kip-848": ("-Xgroup.protocol=consumer",)}


class Traffic:
    """The bank's live records, or the payments' events to their raw topic, each sent once."""

    def __init__(self, deployment, bank, first=0, topic=None):
        self._deployment, self._unsent = deployment, iter(bank.messages(first))
        self.topic = topic or deployment.topics.transactions
        self.ids = []
        self.delivered = []  # of those that flow
        self.ids_of = {}  # by partition, where one was chosen

    def take(self, count):
        messages = [message for _, message in zip(range(count), self._unsent, strict=False)]
        self.ids += [message["key"].decode() for message in messages]
        return messages

    def send(self, count, partitions=None):
        """So many to each of these partitions, or so many in all."""
        messages = [] if partitions else self.take(count)
        for partition in partitions or ():
            messages += [message | {"partition": partition} for message in self.take(count)]
            self.ids_of.setdefault(partition, []).extend(self.ids[-count:])
        self._deployment.produce(self.topic, messages)

    @contextmanager
    def flowing(self, per_second=60, at_a_time=3):
        ended, producer = threading.Event(), new_producer(self._deployment, {"enable.idempotence": True})

        def note(error, message):
            assert error is None, error
            self.delivered.append(message.key().decode())

        def flow():
            while not ended.wait(at_a_time / per_second):
                for message in self.take(at_a_time):
                    producer.produce(self.topic, **message, on_delivery=note)
                producer.poll(0)

        thread = threading.Thread(target=flow)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
        assert producer.flush(TIMEOUT_S) == 0

    def assert_scored_once(self):
        self._deployment.drain()
        self._deployment.assert_scored_once(self.ids)


def new_producer(deployment, own):
    patient = {"reconnect.backoff.max.ms": 1000, "topic.metadata.refresh.interval.ms": 2000, "log_level": 0}
    return Producer({"bootstrap.servers": deployment.settings.bootstrap} | patient | own)


def open_transaction(deployment, topic, messages, timeout_ms=TIMEOUT_S * 1000):
    """Its producer, for the caller to commit or abort."""
    own = {"transactional.id": f"{deployment.name}-{uuid.uuid4().hex}", "transaction.timeout.ms": timeout_ms}
    producer = new_producer(deployment, own)
    producer.init_transactions(TIMEOUT_S)
    producer.begin_transaction()
    for message in messages:
        producer.produce(topic, **message)
    producer.flush()
    return producer


def advice(worker, partition, cause):
    """Waits for the stop, and returns the words of the command that it names."""
    pattern = rf'partition {partition} is stopped: [^\n]*Run `ccrwatch ([^`]*)`[^\n]*"cause": "{cause}"'
    found = wait_for(lambda: re.search(pattern, worker.log), lambda: f"{cause} on {partition}:\n{worker.log}")
    return shlex.split(found[1])


def follow_advice(deployment, worker, partition, cause, *more, model=None):
    words = [model if word == "MODEL" else word for word in advice(worker, partition, cause)]
    return ccrwatch(*words, *more, "--bootstrap", deployment.settings.bootstrap).stdout


def expire(deployment, topic, partition, before):
    _done(deployment.cluster.admin.delete_records([TopicPartition(topic, partition, before)]))


def move_offset(deployment, partition, offset):
    place = TopicPartition(deployment.topics.transactions, partition, offset)
    request = [ConsumerGroupTopicPartitions(deployment.name, [place])]

    def moved():  # refused until the group is empty
        with suppress(KafkaException):
            (answer,) = _done(deployment.cluster.admin.alter_consumer_group_offsets(request))
            return not answer.topic_partitions[0].error

    wait_for(moved, "the group to be empty")


def delete_group(deployment):
    def deleted():
        with suppress(KafkaException):
            return _done(deployment.cluster.admin.delete_consumer_groups([deployment.name]))

    wait_for(deleted, "the group to be empty")


def recreate(deployment, topic):
    partitions = len(deployment.cluster.partitions(deployment.topics.transactions))
    _done(deployment.cluster.admin.delete_topics([topic]))
    wait_for(lambda: deployment.cluster.find(topic) is None, f"{topic} to go")
    deployment.ccrwatch("init", "--partitions", partitions)


def create_topic(deployment, topic, partitions):
    admin = deployment.cluster.admin
    _done(
        admin.create_topics([NewTopic(topic, partitions, len(admin.list_topics(timeout=TIMEOUT_S).brokers))])
    )
    wait_for(lambda: deployment.cluster.find(topic), f"{topic} to appear")


def add_partitions(deployment, count):
    _done(deployment.cluster.admin.create_partitions([NewPartitions(deployment.topics.transactions, count)]))
    wait_for(
        lambda: len(deployment.cluster.partitions(deployment.topics.transactions)) == count, "partitions"
    )


def configure(deployment, topic, settings):
    entries = [
        ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
        for name, value in settings.items()
    ]
    resource = ConfigResource("topic", topic, incremental_configs=entries)
    _done(deployment.cluster.admin.incremental_alter_configs([resource]))


def _done(futures):
    return [future.result() for future in futures.values()]
