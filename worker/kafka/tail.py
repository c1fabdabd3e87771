"""Follow a topic's first partition as it grows, outside the consumer group and without waiting."""

from __future__ import annotations

from typing import cast

from confluent_kafka import KafkaError, Message, TopicPartition

from ccrwatch.worker.kafka.clients import new_reader
from ccrwatch.worker.kafka.reader import MESSAGES_A_CALL, by_partition, offset_of, raise_if_unreadable
from ccrwatch.worker.settings import Settings

_FETCH_WAIT_MS = 500  # the broker answers as soon as there is a message


class Tail:
    def __init__(self, settings: Settings, topic: str, offset: int) -> None:
        self.next_offset = offset
        self._topic = topic
        self._consumer = new_reader(settings, _FETCH_WAIT_MS)
        self._consumer.assign([TopicPartition(topic, 0, offset)])

    def poll(self, most: int = MESSAGES_A_CALL) -> list[Message]:
        """The committed messages that have come. Raises ExpiredError if the topic has lost the next one."""
        runs, events = by_partition(self._consumer.consume(most, 0))
        messages = [message for message in runs.get(0, []) if offset_of(message) >= self.next_offset]
        if messages:
            self.next_offset = offset_of(messages[-1]) + 1
        for event in events:
            raise_if_unreadable(self._topic, event)
            if cast(KafkaError, event.error()).code() == KafkaError._PARTITION_EOF:
                self.next_offset = max(self.next_offset, offset_of(event))
        return messages

    def close(self) -> None:
        self._consumer.close()
