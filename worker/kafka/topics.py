"""What each topic must be like; creating and checking them."""

from __future__ import annotations

import time
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, NewPartitions, NewTopic, ResourceType

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.kafka.cluster import REQUEST_TIMEOUT_S, Cluster, Shape
from ccrwatch.worker.kafka.messages.chunks import CHUNK_BYTES

DEFAULT_PARTITIONS = 12
_MONTH_MS = 30 * DAY_MS
_FOREVER = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}


class _Plan(NamedTuple):
    partitions: str  # "one" and "input" are needs; "any" starts like the input
    needed: dict[str, str]
    preferred: dict[str, str]


_PLANS = {
    "transactions": _Plan("any", {}, {}),
    # Labels come days late and find their record here, so it outlasts the brokers' default week.
    "alerts": _Plan("any", {}, {"retention.ms": str(_MONTH_MS)}),
    "cases": _Plan("one", _FOREVER, {}),
    "models": _Plan("one", _FOREVER, {}),
    # Small segments, because the open one is never compacted.
    "snapshots": _Plan("input", {"cleanup.policy": "compact"}, {"segment.bytes": str(32 * 2**20)}),
    "journal": _Plan("input", _FOREVER, {}),
    "dead_letters": _Plan("any", {}, {"retention.ms": str(_MONTH_MS)}),
    "samples": _Plan("one", {}, {"retention.ms": str(7 * DAY_MS)}),
    "updates": _Plan("one", {}, {"retention.ms": str(_MONTH_MS)}),
    "learner": _Plan("one", {"cleanup.policy": "compact"}, {"segment.bytes": str(32 * 2**20)}),
}
_HOLD_CHUNKS = ("models", "snapshots", "dead_letters", "samples", "updates", "learner")


def create_topics(cluster: Cluster, partitions: int | None) -> list[str]:
    """Make what is missing, and never change the input if it is there. Returns what was done."""
    topics = cluster.topics._asdict()
    found = {role: cluster.find(topic) for role, topic in topics.items()}
    if source := found["transactions"]:
        if partitions not in (None, source.partitions):
            raise InputError(
                f"{topics['transactions']} exists with {source.partitions} partitions, not {partitions}; "
                "leave out --partitions"
            )
        partitions = source.partitions
    partitions = partitions or DEFAULT_PARTITIONS
    done = []
    for role, topic in topics.items():
        plan, shape = _PLANS[role], found[role]
        count = 1 if plan.partitions == "one" or role == "dead_letters" else partitions
        if shape is None:
            new = NewTopic(topic, count, config=plan.needed | plan.preferred)
            _unless_done(
                cluster.admin.create_topics([new], request_timeout=REQUEST_TIMEOUT_S)[topic].exception()
            )
            done.append(f"created {topic} with {count} partition{'s' * (count > 1)}")
        elif plan.partitions == "input" and shape.partitions < count:
            grown = cluster.admin.create_partitions([NewPartitions(topic, count)])
            _unless_done(grown[topic].exception())
            done.append(f"extended {topic} to {count} partitions")
        else:
            continue
        _await(cluster, topic, count)
    return done


def check_topics(cluster: Cluster) -> None:
    """Refuse a topic on which state could be lost."""
    for role, topic in cluster.topics._asdict().items():
        plan, shape = _PLANS[role], cluster.shape(topic)
        if plan.partitions == "one" and shape.partitions != 1:
            raise InputError(f"{topic} has {shape.partitions} partitions; it needs exactly 1, to keep order")
        if not plan.needed and role not in _HOLD_CHUNKS:
            continue
        config = _config(cluster, topic)
        for name, value in plan.needed.items():
            if config[name] != value:
                raise InputError(f"{topic} has {name}={config[name]}; it needs {value}, or state is lost")
        if role in _HOLD_CHUNKS and int(config["max.message.bytes"]) < CHUNK_BYTES + 10_000:
            raise InputError(f"{topic} has a max.message.bytes under {CHUNK_BYTES + 10_000}; raise it")


def input_warnings(cluster: Cluster, label_delay_ms: int) -> list[str]:
    topic = cluster.topics.transactions
    try:
        config = _config(cluster, topic)
    except InputError as error:  # the input may be another team's
        return [f"{error}, so its retention was not checked"]
    warnings = []
    if 0 <= (retention_ms := int(config["retention.ms"])) < label_delay_ms:
        warnings.append(
            f"{topic} keeps records for {retention_ms / DAY_MS:.3g} days, less than the label delay of "
            f"{label_delay_ms / DAY_MS:.3g}: cases that raised no alert will be gone before their labels"
        )
    if "compact" in config["cleanup.policy"]:
        warnings.append(f"{topic} is compacted: a shard cannot be restored over records that were removed")
    return warnings


def _config(cluster: Cluster, topic: str) -> dict[str, str]:
    resource = ConfigResource(ResourceType.TOPIC, topic)
    try:
        entries = cluster.admin.describe_configs([resource], request_timeout=REQUEST_TIMEOUT_S)
        return {name: entry.value for name, entry in entries[resource].result().items()}
    except KafkaException as error:
        if error.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise InputError(f"{topic}: this user is not authorized to describe its configs") from error
        raise


def _unless_done(error: BaseException | None) -> None:
    """Another `init` may have been quicker."""
    if error and error.args[0].code() not in (KafkaError.TOPIC_ALREADY_EXISTS, KafkaError.INVALID_PARTITIONS):
        raise error


def _await(cluster: Cluster, topic: str, partitions: int) -> None:
    """The controller answers before the brokers know of the change."""
    deadline = time.monotonic() + REQUEST_TIMEOUT_S
    while (cluster.find(topic) or Shape("", 0)).partitions < partitions:
        if time.monotonic() > deadline:
            raise InputError(f"{topic} did not appear with {partitions} partitions")
        time.sleep(0.05)
