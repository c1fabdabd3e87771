"""The topics' ids, sizes and ends at one moment."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

from ccrwatch.worker.kafka.cluster import Cluster, Shape

STATEFUL = ("transactions", "cases", "models", "snapshots", "journal", "samples", "updates", "learner")

_NO_TOPIC_ID = "A" * 22  # a broker from before topic ids reports sixteen zero bytes


def is_same_topic(topic_id: str, other_id: str) -> bool:
    """A topic that gains an id when its broker is upgraded has not been made again."""
    return topic_id == other_id or _NO_TOPIC_ID in (topic_id, other_id)


class View(NamedTuple):
    seen_at: float
    shapes: dict[str, Shape]  # by role, as are the ends
    ends: dict[str, dict[int, int]]

    @staticmethod
    def of(cluster: Cluster, roles: Sequence[str] = STATEFUL) -> View:
        topics = cluster.topics._asdict()
        shapes = {role: cluster.shape(topics[role]) for role in roles}
        ends = {role: cluster.ends(topics[role], range(shape.partitions)) for role, shape in shapes.items()}
        return View(time.monotonic(), shapes, ends)

    def renewed(self, cluster: Cluster) -> View:
        """A quick look. Any change brings a full one, so that new ends never go with an old topic's id."""
        topics = cluster.topics
        is_unchanged = cluster.shape(topics.transactions) == self.shapes["transactions"] and cluster.ends(
            topics.models, [0]
        )[0] == self.end("models")
        return self._replace(seen_at=time.monotonic()) if is_unchanged else View.of(cluster, [*self.shapes])

    @property
    def topic_ids(self) -> dict[str, str]:
        return {role: shape.topic_id for role, shape in self.shapes.items()}

    def recreated(self, remembered: dict[str, str]) -> list[str]:
        """The roles whose topics are no longer those of the remembered ids."""
        return [
            role for role, was in remembered.items() if not is_same_topic(was, self.shapes[role].topic_id)
        ]

    @property
    def partitions(self) -> int:
        return self.shapes["transactions"].partitions

    def end(self, role: str, partition: int = 0) -> int:
        return self.ends[role].get(partition, 0)
