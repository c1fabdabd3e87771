"""Read fixed ranges of a topic to their true end, outside the consumer group."""

from __future__ import annotations

import gc
import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import compress, groupby
from threading import Event
from typing import Any, Self, cast

import numpy as np
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Ints
from ccrwatch.worker.kafka.clients import new_reader, transaction_timeout_s
from ccrwatch.worker.kafka.cluster import Cluster

MESSAGES_A_CALL = 512  # more, and the allocator hands their memory back to the system between calls
_WAIT_S = 0.005
_BROKER_SWEEP_S = 30  # how long a broker may take to abort a transaction that has timed out


class ExpiredError(InputError):
    """The range asked for is no longer, or not yet, in the topic."""


class CancelledError(Exception):
    pass


class Reader:
    """For one thread, in which reads may nest. Setting `cancelled` ends them from another."""

    def __init__(self, cluster: Cluster, properties: Mapping[str, str] | None = None) -> None:
        """`properties` are librdkafka's, for this reader's consumers alone."""
        self.cluster = cluster
        self._settings = replace(cluster.settings, kafka={**cluster.settings.kafka, **(properties or {})})
        self.cancelled = Event()
        self._consumers: list[Consumer] = []
        self._idle: list[Consumer] = []
        self._stall_s = transaction_timeout_s(cluster.settings) + _BROKER_SWEEP_S

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while self._consumers:
            self._consumers.pop().close()

    def messages(self, topic: str, partition: int, span: range) -> Generator[Message, None, None]:
        for _, messages in self.read(topic, {partition: span}):
            yield from messages

    def decided_spans(self, topic: str) -> dict[int, range]:
        """Reading these waits for the open transactions, behind which committed messages may hide."""
        partitions = self.cluster.partitions(topic)
        starts, ends = self.cluster.starts(topic, partitions), self.cluster.ends(topic, partitions, True)
        return {partition: range(starts[partition], ends[partition]) for partition in partitions}

    def everything(self, topic: str, since_ms: int | None = None) -> Generator[Message, None, None]:
        """All that has been committed so far, or all of it that was published since a time."""
        spans = self.decided_spans(topic)
        if since_ms is not None:
            starts = self.cluster.offsets_at(topic, spans, since_ms)
            spans = {partition: range(starts[partition], span.stop) for partition, span in spans.items()}
        for _, messages in self.read(topic, spans):
            yield from messages

    def read(
        self, topic: str, spans: Mapping[int, range]
    ) -> Generator[tuple[int, list[Message]], None, None]:
        """Runs of committed messages with their partition, in order within each partition.

        Markers, aborted messages and compaction leave gaps, so a range may end with no message
        at its last offset: the broker's end-of-partition event then says that it is complete.
        """
        stops = {partition: span.stop for partition, span in spans.items() if span}
        if not stops:
            return
        with self._borrowed() as consumer:
            consumer.assign([TopicPartition(topic, each, spans[each].start) for each in stops])
            with suppress(KafkaException):  # unasked, the client takes up to a second to find the leaders
                consumer.list_topics(topic, timeout=1)
            deadline = time.monotonic() + self._stall_s
            while stops:
                self._check_cancelled()
                runs, events = by_partition(consumer.consume(MESSAGES_A_CALL, _WAIT_S))
                for partition, messages in runs.items():
                    if partition in stops:
                        stop = stops[partition]
                        if offset_of(messages[-1]) >= stop - 1:
                            messages = [message for message in messages if offset_of(message) < stop]
                            _finish(consumer, topic, partition, stops)
                        if messages:
                            yield partition, messages
                for event in events:
                    _handle(consumer, topic, event, stops)
                if runs:
                    deadline = time.monotonic() + self._stall_s
                elif time.monotonic() > deadline:
                    raise TimeoutError(
                        f"{topic}[{min(stops)}]: nothing came for {self._stall_s:.0f} s; "
                        "the broker is down, or a transaction on this partition is still open"
                    )

    def committed(self, partitions: Iterable[int], topic: str = "") -> dict[int, TopicPartition]:
        """The group's offsets, by default of the input, once no transaction that holds them is undecided."""
        wanted = [
            TopicPartition(topic or self.cluster.topics.transactions, partition) for partition in partitions
        ]
        deadline = time.monotonic() + self._stall_s
        while True:
            self._check_cancelled()
            try:
                with self._borrowed() as consumer:
                    found = consumer.committed(wanted, timeout=2)
                for place in found:
                    if place.error:
                        raise KafkaException(place.error)
                return {place.partition: place for place in found}
            except KafkaException as error:
                if is_denied(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.05)

    def _check_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise CancelledError

    @contextmanager
    def _borrowed(self) -> Iterator[Consumer]:
        if not self._idle:
            self._consumers.append(new_reader(self._settings))
            self._idle.append(self._consumers[-1])
        consumer = self._idle.pop()
        try:
            yield consumer
        finally:
            if consumer in self._consumers:  # an abandoned read may end after `close`
                consumer.unassign()
                self._idle.append(consumer)


def _finish(consumer: Consumer, topic: str, partition: int, stops: dict[int, int]) -> None:
    del stops[partition]
    if stops:
        consumer.incremental_unassign([TopicPartition(topic, partition)])


def _handle(consumer: Consumer, topic: str, event: Message, stops: dict[int, int]) -> None:
    error, partition = cast(KafkaError, event.error()), event.partition()
    if (
        error.code() == KafkaError._PARTITION_EOF
        and partition in stops
        and offset_of(event) >= stops[partition]
    ):
        _finish(consumer, topic, partition, stops)
    raise_if_unreadable(topic, event)


def raise_if_unreadable(topic: str, event: Message) -> None:
    error = cast(KafkaError, event.error())
    if error.code() == KafkaError._AUTO_OFFSET_RESET:
        raise ExpiredError(f"{topic}[{event.partition()}]: the offset to read has expired or does not exist")
    if error.fatal() or error.code() in DENIED:
        raise KafkaException(error)


DENIED = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
)


def is_denied(error: Exception) -> bool:
    """Trying again will not help."""
    return isinstance(error, KafkaException) and error.args[0].code() in DENIED


def by_partition(consumed: list[Message]) -> tuple[dict[int, list[Message]], list[Message]]:
    """Split what `consume` gave into each partition's messages, and the events among them."""
    events = []
    if any(map(Message.error, consumed)):
        events = [message for message in consumed if message.error() is not None]
        consumed = [message for message in consumed if message.error() is None]
    runs: dict[int, list[Message]] = {}
    for partition, run in groupby(consumed, Message.partition):
        runs.setdefault(cast(int, partition), []).extend(run)
    return runs, events


def offset_of(message: Message) -> int:
    return cast(int, message.offset())


def offsets_of(messages: list[Message]) -> Ints:
    if messages and offset_of(messages[-1]) - offset_of(messages[0]) == len(messages) - 1:
        return np.arange(offset_of(messages[0]), offset_of(messages[-1]) + 1)
    return np.fromiter(map(Message.offset, messages), np.int64, len(messages))


def new_ones(messages: list[Message], next_offset: int) -> list[Message]:
    """The client may go back a little when a partition is paused and resumed."""
    if not messages or next_offset <= offset_of(messages[0]) == offset_of(messages[-1]) - len(messages) + 1:
        return messages
    offsets = np.fromiter(map(Message.offset, messages), np.int64, len(messages))
    reached = np.maximum.accumulate(np.append(next_offset - 1, offsets[:-1]))
    return list(compress(messages, (offsets > reached).tolist()))


def headers_of(message: Message) -> dict[str, str]:
    return {name: value.decode(errors="replace") for name, value in raw_headers_of(message).items()}


def raw_headers_of(message: Message) -> dict[str, bytes]:
    """The last value of each header. One whose name is not UTF-8 is removed from the message.

    For such a name the client raises SystemError once, and from then on returns a pair with a
    null pointer in it, which ends the process if it is touched. The collector can see it safely.
    """
    try:
        found = _raw_headers(message) or []
    except SystemError:
        found = _raw_headers(message) or []
    if len(gc.get_referents(*found)) < 2 * len(found):
        found = [pair for pair in found if len(gc.get_referents(pair)) == 2]
        message.set_headers(found)
    return {name: value or b"" for name, value in found}


def _raw_headers(message: Message) -> Any:
    """Through `map`: a direct call, once the interpreter has specialised it, leaves the error pending."""
    return next(map(Message.headers, [message]))
