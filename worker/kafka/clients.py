"""How each Kafka client is configured. The user's properties override all but the reserved ones."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.settings import Settings

Client = TypeVar("Client")

TRANSACTION_TIMEOUT_MS = 20_000

_PRODUCER = {
    "enable.idempotence": True,
    "partitioner": "murmur2_random",  # as Java's clients place keys
    "compression.type": "lz4",
    "linger.ms": 5,
    "queue.buffering.max.kbytes": 65_536,
    "retry.backoff.ms": 10,
    "delivery.report.only.error": True,
}
_CONSUMER = {
    "enable.partition.eof": True,
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",  # the alternatives skip or repeat records in silence
    "isolation.level": "read_committed",
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 16_384,
    "fetch.max.bytes": 8 * 2**20,
    "retry.backoff.ms": 20,
}
_CLASSIC_GROUP = {
    "group.protocol": "classic",
    "partition.assignment.strategy": "cooperative-sticky",
    "session.timeout.ms": 20_000,
    "heartbeat.interval.ms": 500,  # also how soon a member learns of a rebalance
}
_CLASSIC_ONLY = ("partition.assignment.strategy", "session.timeout.ms", "heartbeat.interval.ms")


class _SharedProperties(logging.Filter):
    """One set of properties serves all clients, so a consumer is told the producer's too."""

    def filter(self, record: logging.LogRecord) -> bool:
        return "CONFWARN" not in record.getMessage()


_log = logging.getLogger("ccrwatch.librdkafka")
_log.addFilter(_SharedProperties())
_log.addHandler(logging.NullHandler())


def new_admin(settings: Settings, on_error: Callable[[KafkaError], None]) -> AdminClient:
    return _create(AdminClient, settings, {"error_cb": on_error})


def new_producer(settings: Settings, transactional_id: str | None = None, **own: Any) -> Producer:
    if transactional_id:
        own |= {"transactional.id": transactional_id, "transaction.timeout.ms": TRANSACTION_TIMEOUT_MS}
    return _create(Producer, settings, _PRODUCER | own)


def new_member(settings: Settings) -> Consumer:
    """The one consumer of a worker that joins the group."""
    own = _CONSUMER | {"group.id": settings.name, "fetch.wait.max.ms": 200}
    own |= {"topic.metadata.refresh.interval.ms": 10_000}  # how soon new partitions are seen
    if settings.instance:
        own["client.id"] = f"{settings.name}-{settings.instance}"
    if settings.kafka.get("group.protocol") == "consumer":
        return _create(Consumer, settings, own, without=_CLASSIC_ONLY)
    return _create(Consumer, settings, own | _CLASSIC_GROUP)


def new_reader(settings: Settings) -> Consumer:
    """A consumer that only ever assigns itself partitions: it neither joins the group nor commits."""
    own = _CONSUMER | {"group.id": settings.name, "fetch.wait.max.ms": 10}
    group_only = (*_CLASSIC_ONLY, "group.protocol", "group.instance.id", "group.remote.assignor")
    return _create(Consumer, settings, own, without=group_only)


def transaction_timeout_s(settings: Settings) -> float:
    return int(settings.kafka.get("transaction.timeout.ms", TRANSACTION_TIMEOUT_MS)) / 1000


def _create(
    kind: Callable[[dict[str, Any]], Client],
    settings: Settings,
    own: dict[str, Any],
    without: tuple[str, ...] = (),
) -> Client:
    common = {
        "bootstrap.servers": settings.bootstrap,
        "client.id": settings.name,
        "allow.auto.create.topics": False,
        "socket.nagle.disable": True,
        "reconnect.backoff.max.ms": 2000,
        "logger": _log,
    }
    given = {name: value for name, value in settings.kafka.items() if name not in without}
    try:
        return kind(common | own | given)
    except KafkaException as error:
        raise InputError(f"Kafka settings: {error.args[0].str()}") from error
