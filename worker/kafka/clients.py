"""How each Kafka client is configured. The user's properties override all but the reserved ones."""

import logging
import re
from collections.abc import Callable
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.kafka.tokens import TokenSource
from ccrwatch.worker.redaction import HIDDEN, redact
from ccrwatch.worker.settings import Settings

Client = TypeVar("Client")

TRANSACTION_TIMEOUT_MS = 20_000
BATCH_BYTES = 900_000  # a topic's size limit applies to a whole batch

_FETCH_BYTES = 2 * 2**20
_PRODUCER = {
    "enable.idempotence": True,
    "partitioner": "murmur2_random",  # as Java's clients place keys
    "compression.type": "lz4",
    "linger.ms": 5,
    "batch.size": BATCH_BYTES,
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
    "queued.max.messages.kbytes": 4096,
    "fetch.max.bytes": _FETCH_BYTES,
    "retry.backoff.ms": 20,
}
_SESSION_TIMEOUT_MS = 20_000
_CLASSIC_GROUP = {
    "group.protocol": "classic",
    "partition.assignment.strategy": "cooperative-sticky",
    "heartbeat.interval.ms": 500,  # also how soon a member learns of a rebalance
}
_CLASSIC_ONLY = ("partition.assignment.strategy", "session.timeout.ms", "heartbeat.interval.ms")
_GROUP_ONLY = (
    *_CLASSIC_ONLY,
    "group.protocol",
    "group.instance.id",
    "group.remote.assignor",
    "max.poll.interval.ms",
)
_KEYWORD = re.compile(r"true|false|classic|consumer|oidc|(sasl_)?(ssl|plaintext)|plain|oauthbearer", re.I)
_NO_KERBEROS = (
    "sasl.mechanism is GSSAPI (Kerberos), which is its default, and this confluent-kafka was built "
    "without it, as its wheels are; set another mechanism, or build it on a librdkafka with Kerberos"
)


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


def partition_fetch_bytes(partitions: int) -> int:
    """Each fetch takes a little of every partition, so that none runs far ahead of the others."""
    return min(max(_FETCH_BYTES // partitions, 2**16), 2**20)


def new_member(settings: Settings, partitions: int = 1) -> Consumer:
    """The one consumer of a worker that joins the group."""
    own = _CONSUMER | {"group.id": settings.name, "fetch.wait.max.ms": 200}
    own["max.partition.fetch.bytes"] = partition_fetch_bytes(partitions)
    if settings.instance:
        own["client.id"] = f"{settings.name}-{settings.instance}"
    if settings.kafka.get("group.protocol") == "consumer":
        return _create(Consumer, settings, own, without=_CLASSIC_ONLY)
    # The client refuses a session that is longer than the poll interval.
    poll_interval_ms = whole_number(settings, "max.poll.interval.ms", _SESSION_TIMEOUT_MS)
    own["session.timeout.ms"] = min(_SESSION_TIMEOUT_MS, poll_interval_ms)
    return _create(Consumer, settings, own | _CLASSIC_GROUP)


def new_reader(settings: Settings, fetch_wait_ms: int = 10) -> Consumer:
    """A consumer that only ever assigns itself partitions: it neither joins the group nor commits."""
    own = _CONSUMER | {"group.id": settings.name, "fetch.wait.max.ms": fetch_wait_ms}
    return _create(Consumer, settings, own, without=_GROUP_ONLY)


def transaction_timeout_s(settings: Settings) -> float:
    return whole_number(settings, "transaction.timeout.ms", TRANSACTION_TIMEOUT_MS) / 1000


def whole_number(settings: Settings, name: str, default: int) -> int:
    try:
        return int(settings.kafka.get(name, default))
    except ValueError:
        raise InputError(f"Kafka settings: {name} must be a whole number") from None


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
        "topic.metadata.refresh.interval.ms": 10_000,  # how soon new partitions are seen
        "socket.nagle.disable": True,
        "reconnect.backoff.max.ms": 2000,
        "logger": _log,
    }
    given: dict[str, Any] = {name: value for name, value in settings.kafka.items() if name not in without}
    tokens = TokenSource(given["oauth_cb"]) if "oauth_cb" in given else None
    try:
        return kind(common | own | given | ({"oauth_cb": tokens} if tokens else {}))
    except KafkaException as error:
        cause = (tokens and tokens.failure) or _without_secrets(error.args[0].str(), settings)
        raise InputError(f"Kafka settings: {cause}") from None


def _without_secrets(refusal: str, settings: Settings) -> str:
    """librdkafka quotes what it refuses, which may be a secret under the wrong name."""
    if "No provider for SASL mechanism GSSAPI" in refusal:
        return _NO_KERBEROS
    refusal = re.sub(r'Invalid value ".*" for', "Invalid value for", refusal, flags=re.S)
    refusal = re.sub(r'(No such configuration property: )"(?![a-z]+(\.[a-z]+)+").*', rf"\1{HIDDEN}", refusal)
    return redact(refusal, [value for value in settings.kafka.values() if not _KEYWORD.fullmatch(value)])
