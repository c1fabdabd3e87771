"""Questions about the cluster: is it there, what topics has it, where do they end."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import OffsetSpec

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.kafka.clients import new_admin
from ccrwatch.worker.settings import Settings

Answer = TypeVar("Answer")

CONNECT_TIMEOUT_S = 15
REQUEST_TIMEOUT_S = 20

_REFUSALS = (KafkaError._AUTHENTICATION, KafkaError._SSL)
# A listener that expects TLS or SASL hangs up on a client without it, and librdkafka reports nothing.
_ADVICE = "check the address, and that security.protocol is the listener's"
_LEADER_MOVING = (
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError._TRANSPORT,
    KafkaError._NOENT,  # the client has found no leader yet
)


class Shape(NamedTuple):
    topic_id: str  # changes when a topic is deleted and made again
    partitions: int


class Cluster:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.topics = settings.topics
        errors: dict[int, str] = {}
        self.admin = new_admin(settings, lambda error: errors.update({error.code(): error.str()}))
        self._connect(errors)

    def _connect(self, errors: dict[int, str]) -> None:
        deadline = time.monotonic() + CONNECT_TIMEOUT_S
        while True:
            try:
                self.admin.list_topics(self.topics.transactions, timeout=1)
                return
            except KafkaException as error:
                self.admin.poll(0)
                for code in errors.keys() & _REFUSALS:
                    raise InputError(f"{self.settings.bootstrap} refused us: {errors[code]}") from error
                if time.monotonic() > deadline:
                    cause = errors.get(KafkaError._TRANSPORT) or errors.get(KafkaError._RESOLVE)
                    what = f"no Kafka broker answers at {self.settings.bootstrap}: {cause or 'timed out'}"
                    raise InputError(f"{what}; {_ADVICE}") from error

    def ask(self, topic: str, question: Callable[[], Answer]) -> Answer:
        """Again and again while a broker goes down or a leader moves, since the admin client gives up."""
        deadline = time.monotonic() + REQUEST_TIMEOUT_S
        while True:
            try:
                return question()
            except KafkaException as error:
                if error.args[0].code() not in _LEADER_MOVING or time.monotonic() > deadline:
                    raise
                time.sleep(0.1)
                with suppress(KafkaException):  # unasked, the client would try the old leader for minutes
                    self.admin.list_topics(topic, timeout=1)

    def find(self, topic: str) -> Shape | None:
        describe = partial(self.admin.describe_topics, request_timeout=REQUEST_TIMEOUT_S)
        try:
            found = self.ask(topic, lambda: describe(TopicCollection([topic]))[topic].result())
        except KafkaException as error:
            if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return None
            if error.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                denied = KafkaError(error.args[0].code(), f"this user is not authorized to describe {topic}")
                raise KafkaException(denied) from error
            raise
        return Shape(str(found.topic_id), len(found.partitions))

    def shape(self, topic: str) -> Shape:
        if shape := self.find(topic):
            return shape
        raise InputError(f"topic {topic} does not exist: run `ccrwatch init{self.settings.flags}`")

    def partitions(self, topic: str) -> range:
        return range(self.shape(topic).partitions)

    def chosen_partitions(self, chosen: Iterable[int]) -> list[int]:
        """These input partitions, if they exist, or all of them if none is chosen."""
        partitions = self.partitions(self.topics.transactions)
        for partition in set(chosen) - set(partitions):
            raise InputError(
                f"{self.topics.transactions} has partitions 0 to {partitions[-1]}, not {partition}"
            )
        return sorted(set(chosen) or partitions)

    def starts(self, topic: str, partitions: Iterable[int]) -> dict[int, int]:
        return self._offsets(topic, partitions, OffsetSpec.earliest())

    def ends(self, topic: str, partitions: Iterable[int], undecided: bool = False) -> dict[int, int]:
        """Where each partition can be read up to now or, with `undecided`, once open transactions end."""
        return self._offsets(topic, partitions, OffsetSpec.latest(), undecided)

    def offsets_at(self, topic: str, partitions: Iterable[int], time_ms: int) -> dict[int, int]:
        """The first message of each partition that was published at or after this time, or its end."""
        ends = self.ends(topic, partitions)
        found = self._offsets(topic, ends, OffsetSpec.for_timestamp(max(time_ms, 0)))
        return {partition: ends[partition] if offset < 0 else offset for partition, offset in found.items()}

    def span(self, topic: str, partition: int, undecided: bool = False) -> range:
        start = self.starts(topic, [partition])[partition]
        return range(start, self.ends(topic, [partition], undecided)[partition])

    def spans(self, topic: str) -> dict[int, range]:
        partitions = self.partitions(topic)
        starts, ends = self.starts(topic, partitions), self.ends(topic, partitions)
        return {partition: range(starts[partition], ends[partition]) for partition in partitions}

    def _offsets(
        self, topic: str, partitions: Iterable[int], spec: OffsetSpec, undecided: bool = False
    ) -> dict[int, int]:
        wanted = {TopicPartition(topic, partition): spec for partition in partitions}
        level = IsolationLevel.READ_UNCOMMITTED if undecided else IsolationLevel.READ_COMMITTED

        def offsets() -> dict[int, int]:
            asked = self.admin.list_offsets(wanted, isolation_level=level, request_timeout=REQUEST_TIMEOUT_S)
            return {place.partition: answer.result().offset for place, answer in asked.items()}

        return self.ask(topic, offsets) if wanted else {}
