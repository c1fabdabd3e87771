"""Create a deployment's topics, and point out what is risky about those that exist."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import (
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
    ResourceType,
)

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.kafka.cluster import REQUEST_TIMEOUT_S, Cluster
from ccrwatch.worker.kafka.topics import EVENTS_PLAN, PLANS, Plan, topic_config, topics_in_use

DEFAULT_PARTITIONS = 12
USUAL_REPLICAS = 3
LATEST_LABEL_MS = 120 * DAY_MS  # a card's chargeback

_TIME_TO_LABEL_MS = 10 * DAY_MS
_RECORD_AND_EVENT_BYTES = 400  # with 100 features and ids of 36 bytes, keys and framing included
_REFUSALS = (KafkaError.INVALID_CONFIG, KafkaError.POLICY_VIOLATION, KafkaError.INVALID_REQUEST)
_DONE_BY_ANOTHER = (KafkaError.TOPIC_ALREADY_EXISTS, KafkaError.INVALID_PARTITIONS)


def create_topics(
    cluster: Cluster,
    partitions: int | None,
    replicas: int | None = None,
    retention_ms: int | None = None,
    label_delay_ms: int = LATEST_LABEL_MS,
    events: str | None = None,
) -> Iterator[str]:
    """Make what is missing, and yield a line on each thing done. Another team's input is never changed."""
    topics = topics_in_use(cluster, with_history=events is not None)
    if events in cluster.topics:
        raise InputError(f"{events} is one of the deployment's own topics; raw events need another")
    found = {role: cluster.find(topic) for role, topic in topics.items()}
    if source := found["transactions"]:
        if partitions not in (None, source.partitions):
            raise InputError(
                f"{topics['transactions']} exists with {source.partitions} partitions, not {partitions}; "
                "leave out --partitions"
            )
        partitions = source.partitions
    if retention_ms is not None and retention_ms < DAY_MS:
        raise InputError("--retention must be a day or more, or records could expire before they are scored")
    partitions, replicas = partitions or DEFAULT_PARTITIONS, _choose_replicas(cluster, replicas)
    kept_ms = retention_ms or max(label_delay_ms, LATEST_LABEL_MS) + _TIME_TO_LABEL_MS
    costs_more = False
    if events and not cluster.find(events):
        yield _create(cluster, events, EVENTS_PLAN, partitions, replicas, kept_ms)
    for role, topic in topics.items():
        plan, shape = PLANS[role], found[role]
        count = partitions if plan.partitions in ("input", "any") else 1
        if shape is None:
            # These live as long as the events: an audit needs the updates that scored them.
            is_like_events = role in ("updates", "flagged") and not retention_ms
            own_ms = _retention_ms(cluster, topics["alerts"]) if is_like_events else None
            yield _create(cluster, topic, plan, count, replicas, own_ms or kept_ms)
        elif plan.partitions == "input" and shape.partitions < count:
            _unless_done(cluster.admin.create_partitions([NewPartitions(topic, count)])[topic].exception())
            _await(cluster, topic, count)
            yield f"extended {topic} to {count} partitions"
        elif plan.awaits_labels and retention_ms and not _is_anothers(cluster, role):
            _set_retention(cluster, topic, retention_ms)
            yield f"{topic} is now kept for {_days(retention_ms)}"
        else:
            continue
        costs_more |= role in ("transactions", "alerts")
    if costs_more:
        gigabytes = _RECORD_AND_EVENT_BYTES * 1e6 * kept_ms / DAY_MS * replicas / 1e9
        yield (
            f"keeping records and events for {_days(kept_ms)}, so that late labels find them, takes about "
            f"{gigabytes:,.1f} GB of disk for each million records a day ({_counted(replicas, 'replica')}, "
            "100 features, no compression); --retention changes it"
        )


def topic_warnings(cluster: Cluster, label_delay_ms: int) -> Iterator[str]:
    topics = cluster.topics
    config = topic_config(cluster, topics.transactions)
    if config is None:
        yield f"this user may not see the configs of {topics.transactions}, so its retention was not checked"
    elif "compact" in config.get("cleanup.policy", ""):
        yield f"{topics.transactions} is compacted: labels and audits cannot find what it has removed"
    for role, loss in (("transactions", "cases that raised no alert"), ("alerts", "events")):
        topic = getattr(topics, role)
        if 0 <= (retention_ms := _retention_ms(cluster, topic) or -1) < label_delay_ms:
            needed = f"{(label_delay_ms + _TIME_TO_LABEL_MS) // DAY_MS}d"
            cure = f"run `ccrwatch init --retention {needed}{cluster.settings.flags}`"
            yield (
                f"{topic} keeps records for {_days(retention_ms)}, less than the label delay of "
                f"{_days(label_delay_ms)}: {loss} will be gone before their labels; "
                f"{'ask its owner to keep them longer' if _is_anothers(cluster, role) else cure}"
            )
    listed = cluster.admin.list_topics(timeout=REQUEST_TIMEOUT_S)
    lone = [
        topic
        for topic in topics
        if topic in listed.topics
        and any(len(each.replicas) == 1 for each in listed.topics[topic].partitions.values())
    ]
    if lone and len(listed.brokers) > 1:
        yield f"one disk holds the only replica of {', '.join(lone)}; add more with kafka-reassign-partitions"


def _choose_replicas(cluster: Cluster, asked: int | None) -> int:
    """Three, unless there are fewer brokers or their own default is more."""
    brokers = cluster.admin.list_topics(cluster.topics.transactions, timeout=REQUEST_TIMEOUT_S).brokers
    if asked:
        if asked > len(brokers):
            raise InputError(f"--replicas {asked} needs as many brokers, and the cluster has {len(brokers)}")
        return asked
    theirs, broker = 1, ConfigResource(ResourceType.BROKER, str(min(brokers)))
    with suppress(KafkaException, KeyError, TypeError):  # few users may see it
        config = cluster.admin.describe_configs([broker], request_timeout=REQUEST_TIMEOUT_S)[broker].result()
        theirs = int(config["default.replication.factor"].value)
    return max(min(USUAL_REPLICAS, len(brokers)), theirs)


def _create(cluster: Cluster, topic: str, plan: Plan, partitions: int, replicas: int, kept_ms: int) -> str:
    def refusal(config: dict[str, str], validate_only: bool) -> BaseException | None:
        new = NewTopic(topic, partitions, replicas, config=config)
        asked = cluster.admin.create_topics(
            [new], request_timeout=REQUEST_TIMEOUT_S, validate_only=validate_only
        )
        error: BaseException | None = asked[topic].exception()
        return error

    # A majority must hold each write. Of two replicas one must do, or no broker could be restarted.
    optional = plan.optional | {"min.insync.replicas": str(replicas // 2 + 1 if replicas > 2 else 1)}
    optional |= {"retention.ms": str(kept_ms)} if plan.awaits_labels else {}
    config = plan.needed | optional
    error = refusal(config, validate_only=False)
    if error and error.args[0].code() in _REFUSALS:
        # Managed services refuse some settings, each in words of its own, so they are tried one by one.
        config = {name: value for name, value in plan.needed.items() if name not in optional}
        for name, value in optional.items():
            if not refusal(config | {name: value}, validate_only=True):
                config[name] = value
        error = refusal(config, validate_only=False)
    _unless_done(error)
    _await(cluster, topic, partitions)
    done = f"created {topic} with {_counted(partitions, 'partition')} and {_counted(replicas, 'replica')}"
    if "retention.ms" in config.keys() & optional.keys():
        done += f", kept for {_days(int(config['retention.ms']))}"
    refused = [f"{name}={value}" for name, value in optional.items() if name not in config]
    return f"{done}; the cluster refused {', '.join(refused)}" if refused else done


def _is_anothers(cluster: Cluster, role: str) -> bool:
    return role == "transactions" and role in cluster.settings.renamed_topics


def _retention_ms(cluster: Cluster, topic: str) -> int | None:
    value = (topic_config(cluster, topic) or {}).get("retention.ms")
    return int(value) if value else None


def _set_retention(cluster: Cluster, topic: str, retention_ms: int) -> None:
    entry = ConfigEntry("retention.ms", str(retention_ms), incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[entry])
    cluster.admin.incremental_alter_configs([resource], request_timeout=REQUEST_TIMEOUT_S)[resource].result()
    _wait_until(lambda: _retention_ms(cluster, topic) == retention_ms, f"{topic} did not take the retention")


def _unless_done(error: BaseException | None) -> None:
    """Another `init` may have been quicker."""
    if error and error.args[0].code() not in _DONE_BY_ANOTHER:
        raise error


def _await(cluster: Cluster, topic: str, partitions: int) -> None:
    _wait_until(
        lambda: (shape := cluster.find(topic)) is not None and shape.partitions >= partitions,
        f"{topic} did not appear with {partitions} partitions",
    )


def _wait_until(condition: Callable[[], bool], failure: str) -> None:
    """The controller answers before the brokers know of a change."""
    deadline = time.monotonic() + REQUEST_TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise InputError(failure)
        time.sleep(0.05)


def _days(duration_ms: int) -> str:
    return "ever" if duration_ms < 0 else _counted(round(duration_ms / DAY_MS, 2), "day")


def _counted(count: float, noun: str) -> str:
    return f"{count:g} {noun}{'s' * (count != 1)}"
