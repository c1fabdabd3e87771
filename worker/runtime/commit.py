"""One transaction: every task's outputs, together with the input offsets that caused them."""

from __future__ import annotations

import logging
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from functools import partial
from threading import Thread

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from ccrwatch.worker.kafka.clients import new_producer, transaction_timeout_s
from ccrwatch.worker.kafka.reader import DENIED, is_denied
from ccrwatch.worker.kafka.writer import send, send_alike
from ccrwatch.worker.runtime.partitions import Running
from ccrwatch.worker.runtime.stage import Outbox
from ccrwatch.worker.settings import Settings

_SHORTEST_WAIT_S = 1.0
_log = logging.getLogger("ccrwatch")


class AbortedError(Exception):
    """Nothing was committed. Serve the consumer, then send what is still ours again."""


class OutcomeUnknownError(Exception):
    """The producer is gone, and only Kafka knows whether the commit held. Restore every task."""


class FencedError(OutcomeUnknownError):
    """Its transaction timed out, or another producer has taken its id."""


class Committer:
    def __init__(self, settings: Settings, member: Consumer) -> None:
        self._settings, self._member = settings, member
        # A stable id lets a restarted worker abort its predecessor's open transaction at once.
        self._transactional_id = f"{settings.name}-worker-{settings.instance or uuid.uuid4().hex[:12]}"
        # The broker does not fence offsets sent by a consumer that is in no generation.
        self._unjoined = member.consumer_group_metadata()
        self._timeout_s = transaction_timeout_s(settings)
        self._producer: Producer | None = None

    def connect(self) -> Producer:
        """A new producer also settles whatever the last one with its id left open."""
        if self._producer is None:
            producer = new_producer(self._settings, self._transactional_id)
            producer.init_transactions(self._timeout_s)
            self._producer = producer
        return self._producer

    def commit(self, due: Sequence[Running]) -> None:
        try:
            producer = self.connect()
        except KafkaException as failure:
            raise (failure if is_denied(failure) else AbortedError(failure.args[0].str())) from None
        # The broker gives up then too. With no deadline, the client waits for a dead broker for ever.
        deadline = time.monotonic() + self._timeout_s
        try:
            producer.begin_transaction()
            for running in due:
                self._send_outbox(producer, running.task.outbox)
            # Offsets go even if unchanged: they are what makes the broker check that we are a member.
            offsets = [offset for running in due for offset in _offsets(running)]
            _retrying(partial(self._send_offsets, producer, offsets), deadline)
            _retrying(producer.commit_transaction, deadline)
            producer.poll(0)
        except KafkaException as failure:
            raise self._clean_up(producer, failure.args[0], deadline) from failure

    def _send_outbox(self, producer: Producer, outbox: Outbox) -> None:
        try:
            for topic, bulk in outbox.bulk.items():
                send_alike(producer, topic, bulk.keys, bulk.values, own_headers=bulk.headers)
            for (topic, partition), messages in outbox.messages.items():
                send(producer, topic, partition, messages)
        except KafkaException as failure:
            # A refused `produce` leaves the transaction able to commit without that message.
            error = failure.args[0]
            raise KafkaException(KafkaError(error.code(), error.str(), txn_requires_abort=True)) from failure

    def _send_offsets(self, producer: Producer, offsets: list[TopicPartition], timeout_s: float) -> None:
        membership = self._member.consumer_group_metadata()
        if membership == self._unjoined:
            raise KafkaException(KafkaError(KafkaError.UNKNOWN_MEMBER_ID, txn_requires_abort=True))
        # The client ignores this timeout, and can wait for ever, when the group's coordinator goes down.
        _unless_it_hangs(partial(producer.send_offsets_to_transaction, offsets, membership), timeout_s)

    def _clean_up(self, producer: Producer, error: KafkaError, deadline: float) -> Exception:
        abort_code = None
        if error.txn_requires_abort() and not error.fatal():
            try:
                _retrying(producer.abort_transaction, deadline)
            except KafkaException as failure:
                abort_code = failure.args[0].code()
                _log.warning(f"could not abort the transaction: {failure.args[0].str()}")
            else:
                return KafkaException(error) if error.code() in DENIED else AbortedError(error.str())
        self._producer = None
        producer.purge(blocking=False)
        if error.code() in DENIED:
            return KafkaException(error)
        is_fenced = KafkaError._FENCED in (error.code(), abort_code)
        return FencedError(error.str()) if is_fenced else OutcomeUnknownError(error.str())


def _offsets(running: Running) -> list[TopicPartition]:
    offset, note, others = running.task.bookmark()
    own = TopicPartition(running.source.topic, running.source.partition, offset, note)
    return [own, *(TopicPartition(*each) for each in others)]


def _unless_it_hangs(call: Callable[[float], None], timeout_s: float) -> None:
    """A call that outlasts its timeout is left to its thread, and its producer must not be used again."""
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            call(timeout_s)
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=run, name="offsets", daemon=True).start()
    if not wait([outcome], timeout_s + _SHORTEST_WAIT_S).done:
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "the group's coordinator did not answer"))
    outcome.result()


def _retrying(call: Callable[[float], None], deadline: float) -> None:
    """A call that timed out is still running and may succeed, so what follows is never an abort."""
    while True:
        try:
            return call(max(deadline - time.monotonic(), _SHORTEST_WAIT_S))
        except KafkaException as failure:
            if not failure.args[0].retriable() or time.monotonic() + _SHORTEST_WAIT_S > deadline:
                raise
            time.sleep(0.05)
