"""One transaction: every task's outputs, together with the input offsets that caused them."""

from __future__ import annotations

import logging
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from worker.kafka.clients import new_producer, transaction_timeout_s
from worker.kafka.group.task import Task
from worker.kafka.reader import DENIED, is_denied
from worker.kafka.writer import ANY_PARTITION, send, send_alike
from worker.settings import Settings

_ATTEMPTS = 3
_log = logging.getLogger("ccrwatch")


class AbortedError(Exception):
    """Nothing was committed. Serve the consumer, then send what is still ours again."""


class OutcomeUnknownError(Exception):
    """The producer is gone, and only Kafka knows whether the commit held. Restore every shard."""


class Committer:
    def __init__(self, settings: Settings, member: Consumer) -> None:
        self._settings, self._topics, self._member = settings, settings.topics, member
        # A stable id lets a restarted worker abort its predecessor's open transaction at once.
        self._transactional_id = f"{settings.name}-worker-{settings.instance or uuid.uuid4().hex[:12]}"
        # The broker does not fence offsets sent by a consumer that is in no generation.
        self._unjoined = member.consumer_group_metadata()
        self._producer: Producer | None = None

    def connect(self) -> Producer:
        """A new producer also settles whatever the last one with its id left open."""
        if self._producer is None:
            producer = new_producer(self._settings, self._transactional_id)
            producer.init_transactions(transaction_timeout_s(self._settings))
            self._producer = producer
        return self._producer

    def commit(self, tasks: Sequence[Task]) -> None:
        try:
            producer = self.connect()
        except KafkaException as failure:
            raise (failure if is_denied(failure) else AbortedError(failure.args[0].str())) from None
        try:
            producer.begin_transaction()
            for task in tasks:
                self._send_outbox(producer, task)
            # Offsets go even if unchanged: they are what makes the broker check that we are a member.
            offsets = [self._offset(task) for task in tasks]
            _retrying(lambda: producer.send_offsets_to_transaction(offsets, self._membership()))
            _retrying(producer.commit_transaction)
        except KafkaException as failure:
            raise self._clean_up(producer, failure.args[0]) from failure
        producer.poll(0)

    def _send_outbox(self, producer: Producer, task: Task) -> None:
        outbox = task.outbox
        try:
            send_alike(producer, self._topics.alerts, outbox.event_keys, outbox.events)
            send(producer, self._topics.dead_letters, ANY_PARTITION, outbox.dead_letters)
            send(producer, self._topics.journal, task.partition, outbox.journal)
            send(producer, self._topics.snapshots, task.partition, outbox.snapshots)
        except KafkaException as failure:
            # A refused `produce` leaves the transaction able to commit without that message.
            error = failure.args[0]
            raise KafkaException(KafkaError(error.code(), error.str(), txn_requires_abort=True)) from failure

    def _offset(self, task: Task) -> TopicPartition:
        checkpoint = task.checkpoint()
        return TopicPartition(
            self._topics.transactions, task.partition, checkpoint.next_offset, checkpoint.note()
        )

    def _membership(self) -> Any:
        membership = self._member.consumer_group_metadata()
        if membership == self._unjoined:
            raise KafkaException(KafkaError(KafkaError.UNKNOWN_MEMBER_ID, txn_requires_abort=True))
        return membership

    def _clean_up(self, producer: Producer, error: KafkaError) -> Exception:
        if error.txn_requires_abort() and not error.fatal():
            try:
                _retrying(producer.abort_transaction)
            except KafkaException as failure:
                _log.warning(f"could not abort the transaction: {failure.args[0].str()}")
            else:
                return KafkaException(error) if error.code() in DENIED else AbortedError(error.str())
        self._producer = None
        producer.purge(blocking=False)
        return KafkaException(error) if error.code() in DENIED else OutcomeUnknownError(error.str())


def _retrying(call: Callable[[], None]) -> None:
    """A call that timed out is still running and may succeed, so it is repeated, never aborted."""
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            return call()
        except KafkaException as failure:
            if not failure.args[0].retriable() or not attempts_left:
                raise
