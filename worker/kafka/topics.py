"""What each topic must be like, and a check that it is."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, ResourceType

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.kafka.clients import BATCH_BYTES, whole_number
from ccrwatch.worker.kafka.cluster import REQUEST_TIMEOUT_S, Cluster
from ccrwatch.worker.kafka.messages.chunks import CHUNK_BYTES

_BATCH_OVERHEAD_BYTES = 10_000
_CLIENTS_MOST_BYTES = 1_000_000  # librdkafka's message.max.bytes
_FOREVER = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_COMPACTED = {"cleanup.policy": "compact"}
_ANY_SIZE = {"retention.bytes": "-1"}
# The open segment is never compacted, so it is small. Confluent Cloud allows none under 50 MiB.
_SMALL_SEGMENTS = {"segment.bytes": str(64 * 2**20)}


class Plan(NamedTuple):
    partitions: str  # "one" and "input" are needs; "any" starts like the input, and "few" with one
    needed: dict[str, str]  # checked before every run
    optional: dict[str, str]  # asked for at creation, but a cluster may refuse these
    holds_chunks: bool = False
    awaits_labels: bool = False  # kept until the last label has come


PLANS = {
    "transactions": Plan("any", {}, _ANY_SIZE, awaits_labels=True),
    "alerts": Plan("any", {}, _ANY_SIZE, awaits_labels=True),
    "flagged": Plan("one", {}, _ANY_SIZE, awaits_labels=True),
    "cases": Plan("one", _FOREVER, _ANY_SIZE),
    "models": Plan("one", _FOREVER, _ANY_SIZE, holds_chunks=True),
    "snapshots": Plan("input", _COMPACTED, _SMALL_SEGMENTS, holds_chunks=True),
    "journal": Plan("input", _FOREVER, _ANY_SIZE),
    "dead_letters": Plan("few", {}, {"retention.ms": str(30 * DAY_MS)}, holds_chunks=True),
    "samples": Plan("one", {}, {"retention.ms": str(7 * DAY_MS)}, holds_chunks=True),
    "updates": Plan("one", {}, _ANY_SIZE, holds_chunks=True, awaits_labels=True),
    "learner": Plan("one", _COMPACTED, _SMALL_SEGMENTS, holds_chunks=True),
    "shadow": Plan("one", {}, _ANY_SIZE, awaits_labels=True),
    "history": Plan("one", _COMPACTED, _SMALL_SEGMENTS, holds_chunks=True),
    "warm": Plan("one", _COMPACTED, _SMALL_SEGMENTS, holds_chunks=True),
}
EVENTS_PLAN = PLANS["transactions"]  # for a raw topic that `init` has to create
_HISTORY_ROLES = ("history", "warm")


def has_history(cluster: Cluster) -> bool:
    """Whether the deployment is fed raw events. Without them it needs no right to the topics for that."""
    try:
        return cluster.find(cluster.topics.warm) is not None
    except KafkaException as error:
        if error.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            return False
        raise


def topics_in_use(cluster: Cluster, with_history: bool = False) -> dict[str, str]:
    """By role."""
    unused = () if with_history or has_history(cluster) else _HISTORY_ROLES
    return {role: topic for role, topic in cluster.topics._asdict().items() if role not in unused}


def check_topics(cluster: Cluster) -> None:
    """Refuse a topic on which state could be lost, or that would refuse what is written to it."""
    settings = cluster.settings
    clients_bytes = whole_number(settings, "message.max.bytes", _CLIENTS_MOST_BYTES)
    if clients_bytes < CHUNK_BYTES + _BATCH_OVERHEAD_BYTES:
        raise InputError(f"message.max.bytes must be {CHUNK_BYTES + _BATCH_OVERHEAD_BYTES} or more")
    batch_bytes = min(whole_number(settings, "batch.size", BATCH_BYTES), clients_bytes)
    for role, topic in topics_in_use(cluster).items():
        plan, shape = PLANS[role], cluster.shape(topic)
        if plan.partitions == "one" and shape.partitions != 1:
            raise InputError(f"{topic} has {shape.partitions} partitions; it needs exactly 1, to keep order")
        if role == "transactions":
            continue
        config = topic_config(cluster, topic)
        if config is None and plan.needed:
            raise InputError(f"{topic}: this user is not authorized to describe its configs")
        config = config or {}  # a managed service also leaves out what it does not let be set
        for name, value in plan.needed.items():
            if config.get(name, value) != value:
                raise InputError(f"{topic} has {name}={config[name]}; it needs {value}, or state is lost")
        least = max(batch_bytes, CHUNK_BYTES * plan.holds_chunks) + _BATCH_OVERHEAD_BYTES
        if int(config.get("max.message.bytes", least)) < least:
            other_way = ", or lower batch.size" * (not plan.holds_chunks or batch_bytes > CHUNK_BYTES)
            raise InputError(f"{topic} has a max.message.bytes under {least}; raise it{other_way}")


def topic_config(cluster: Cluster, topic: str) -> dict[str, str] | None:
    """None if this user may not see it."""
    resource = ConfigResource(ResourceType.TOPIC, topic)
    describe = partial(cluster.admin.describe_configs, request_timeout=REQUEST_TIMEOUT_S)
    try:
        entries = cluster.ask(topic, lambda: describe([resource])[resource].result())
        return {name: each.value for name, each in entries.items() if each.value is not None}
    except KafkaException as error:
        if error.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            return None
        raise
