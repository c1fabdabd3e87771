"""librdkafka's embedded mock cluster. It carries messages, but keeps none of Kafka's guarantees."""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import Producer

from ccrwatch.worker.kafka.cluster import REQUEST_TIMEOUT_S, Cluster, Shape
from ccrwatch.worker.kafka.topics import topics_in_use
from ccrwatch.worker.settings import Settings


class _StandIn(Cluster):
    def find(self, topic: str) -> Shape | None:
        """The mock cannot describe a topic, but makes any that is asked for."""
        if topic == self.topics.warm:
            return None
        listed = self.admin.list_topics(topic, timeout=REQUEST_TIMEOUT_S)
        return Shape(topic, len(listed.topics[topic].partitions))


@contextmanager
def stand_in_cluster() -> Iterator[Cluster]:
    with Producer({"test.mock.num.brokers": 1, "log_level": 0}) as host:
        broker = next(iter(host.list_topics(timeout=REQUEST_TIMEOUT_S).brokers.values()))
        kafka = {"allow.auto.create.topics": "true", "fetch.wait.max.ms": "10"}
        cluster = _StandIn(Settings(bootstrap=f"{broker.host}:{broker.port}", kafka=kafka))
        for topic in topics_in_use(cluster).values():
            cluster.shape(topic)
        yield cluster
