"""A background look at the cluster, so that the loop never waits on a question."""

from __future__ import annotations

import logging
import time
from threading import Event, Thread
from typing import NamedTuple

from confluent_kafka import KafkaException

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.kafka.cluster import Cluster, Shape
from ccrwatch.worker.kafka.messages.snapshots import STATEFUL

_FEEDS_EVERY_S = 0.25
_ALL_EVERY = 8  # looks at the feeds
_log = logging.getLogger("ccrwatch")


class View(NamedTuple):
    seen_at: float
    shapes: dict[str, Shape]  # by role, as are the ends
    ends: dict[str, dict[int, int]]

    @staticmethod
    def of(cluster: Cluster) -> View:
        topics = cluster.topics._asdict()
        shapes = {role: cluster.shape(topics[role]) for role in STATEFUL}
        ends = {role: cluster.ends(topics[role], range(shape.partitions)) for role, shape in shapes.items()}
        return View(time.monotonic(), shapes, ends)

    def renewed(self, cluster: Cluster) -> View:
        """A quick look. Any change brings a full one, so that new ends never go with an old topic's id."""
        topics = cluster.topics
        is_unchanged = (
            cluster.shape(topics.transactions) == self.shapes["transactions"]
            and cluster.ends(topics.cases, [0])[0] == self.end("cases")
            and cluster.ends(topics.models, [0])[0] == self.end("models")
        )
        return self._replace(seen_at=time.monotonic()) if is_unchanged else View.of(cluster)

    @property
    def topic_ids(self) -> dict[str, str]:
        return {role: shape.topic_id for role, shape in self.shapes.items()}

    @property
    def partitions(self) -> int:
        return self.shapes["transactions"].partitions

    def end(self, role: str, partition: int = 0) -> int:
        return self.ends[role].get(partition, 0)


class Watcher:
    def __init__(self, cluster: Cluster) -> None:
        self.view = View.of(cluster)
        self._cluster = cluster
        self._stopped = Event()
        Thread(target=self._watch, name="watcher", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        looks, trouble = 0, ""
        while not self._stopped.wait(_FEEDS_EVERY_S):
            looks += 1
            try:
                self._cluster.admin.poll(0)
                is_full = trouble or looks % _ALL_EVERY == 0
                self.view = View.of(self._cluster) if is_full else self.view.renewed(self._cluster)
                trouble = ""
            except (KafkaException, InputError) as error:
                if str(error) != trouble:
                    trouble = str(error)
                    _log.warning(f"cannot read the state of the topics: {trouble}")
