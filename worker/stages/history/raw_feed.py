"""Every partition of the raw topic, read by the one worker that owns the history."""

from __future__ import annotations

import logging
import time
from typing import cast

from confluent_kafka import OFFSET_BEGINNING, KafkaError, Message, TopicPartition

from ccrwatch.worker.kafka.clients import new_reader
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.reader import ExpiredError, by_partition, new_ones, offset_of, raise_if_unreadable
from ccrwatch.worker.kafka.view import is_same_topic

MESSAGES_A_POLL = 4096

_FETCH_WAIT_MS = 100
_LOOK_EVERY_S = 5.0
_LONGEST_SILENCE_S = 10.0  # of a partition with a backlog, such as one without a leader
_log = logging.getLogger("ccrwatch")


class RawFeed:
    def __init__(self, cluster: Cluster, topic: str, topic_id: str, offsets: list[int]) -> None:
        self.next_offsets = list(offsets)  # all before these has been handed out
        self._cluster, self._topic, self._topic_id = cluster, topic, topic_id
        self._ends = cluster.ends(topic, range(len(offsets)))
        self._paused: set[int] = set()
        self._silent: set[int] = set()
        self._looked_at = self._heard_at = time.monotonic()
        self._consumer = new_reader(cluster.settings, _FETCH_WAIT_MS)
        self._consumer.assign([TopicPartition(topic, *each) for each in enumerate(offsets)])

    def poll(self) -> dict[int, list[Message]]:
        """What has come, by partition, without waiting."""
        self._look_for_changes()
        runs, events = by_partition(self._consumer.consume(MESSAGES_A_POLL, 0))
        runs = {each: new for each, run in runs.items() if (new := new_ones(run, self.next_offsets[each]))}
        for partition, messages in runs.items():
            self.next_offsets[partition] = offset_of(messages[-1]) + 1
            self._silent.discard(partition)
        for event in events:
            raise_if_unreadable(self._topic, event)
            if cast(KafkaError, event.error()).code() == KafkaError._PARTITION_EOF:
                partition = cast(int, event.partition())
                self.next_offsets[partition] = max(self.next_offsets[partition], offset_of(event))
        if runs:
            self._heard_at = time.monotonic()
            for partition, end in self._ends.items():
                self._ends[partition] = max(
                    end, self._consumer.get_watermark_offsets(self._source(partition), cached=True)[1]
                )
        return runs

    @property
    def lag(self) -> int:
        return sum(max(end - self.next_offsets[partition], 0) for partition, end in self._ends.items())

    def unread(self) -> set[int]:
        """The partitions that are known to hold more. One offset may be a transaction's marker."""
        behind = {each for each, end in self._ends.items() if end > self.next_offsets[each] + 1}
        if time.monotonic() - self._heard_at > _LONGEST_SILENCE_S and (
            silent := behind - self._paused - self._silent
        ):
            _log.warning(f"going on without {self._topic} partitions {sorted(silent)}, which do not answer")
            self._silent |= silent
        return behind - self._silent

    def pause(self, partition: int, is_full: bool) -> None:
        if is_full != (partition in self._paused):
            self._paused ^= {partition}
            (self._consumer.pause if is_full else self._consumer.resume)([self._source(partition)])

    def is_paused(self, partition: int) -> bool:
        return partition in self._paused

    def close(self) -> None:
        self._consumer.close()

    def _look_for_changes(self) -> None:
        if time.monotonic() - self._looked_at < _LOOK_EVERY_S:
            return
        self._looked_at, shape = time.monotonic(), self._cluster.shape(self._topic)
        if not is_same_topic(shape.topic_id, self._topic_id):
            raise ExpiredError(f"{self._topic} was deleted and made again")
        if added := range(len(self.next_offsets), shape.partitions):
            self._consumer.list_topics(self._topic, timeout=_LOOK_EVERY_S)
            self._consumer.incremental_assign([self._source(each) for each in added])
            self._ends |= dict.fromkeys(added, 0)
            self.next_offsets += [0] * len(added)

    def _source(self, partition: int) -> TopicPartition:
        return TopicPartition(self._topic, partition, OFFSET_BEGINNING)
