"""librdkafka's embedded mock cluster. It carries messages, but keeps none of Kafka's guarantees."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from confluent_kafka import Producer

from ccrwatch.worker.kafka.cluster import REQUEST_TIMEOUT_S, Cluster, Shape
from ccrwatch.worker.kafka.topics import topics_in_use
from ccrwatch.worker.monitoring.monitor import Monitor
from ccrwatch.worker.run import run_worker
from ccrwatch.worker.settings import Settings


class _StandIn(Cluster):
    has_raw_events = False

    def find(self, topic: str) -> Shape | None:
        """The mock cannot describe a topic, but makes any that is asked for."""
        if topic == self.topics.warm and not self.has_raw_events:
            return None
        listed = self.admin.list_topics(topic, timeout=REQUEST_TIMEOUT_S)
        return Shape(topic, len(listed.topics[topic].partitions))


@contextmanager
def stand_in_cluster(has_raw_events: bool = False) -> Iterator[Cluster]:
    """Each partition keeps only its last 5 MiB."""
    with Producer({"test.mock.num.brokers": 1, "log_level": 0}) as host:
        broker = next(iter(host.list_topics(timeout=REQUEST_TIMEOUT_S).brokers.values()))
        kafka = {"allow.auto.create.topics": "true", "fetch.wait.max.ms": "10"}
        cluster = _StandIn(Settings(bootstrap=f"{broker.host}:{broker.port}", kafka=kafka))
        cluster.has_raw_events = has_raw_events
        for topic in topics_in_use(cluster).values():
            cluster.shape(topic)
        yield cluster


@contextmanager
def worker_thread(cluster: Cluster, monitor: Monitor) -> Iterator[Future[None]]:
    stopping = Event()
    with ThreadPoolExecutor(1) as thread:
        worker = thread.submit(run_worker, cluster, monitor, stopping)
        try:
            yield worker
        finally:
            stopping.set()
    worker.result()
