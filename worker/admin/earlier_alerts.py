"""Copy the alerts of a release that had no flagged topic, so that listing them never reads every event."""

from __future__ import annotations

from collections.abc import Iterator

from confluent_kafka import KafkaException

from ccrwatch.worker.casebook.sources import AlertSource
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.messages.chunks import Outgoing
from ccrwatch.worker.kafka.messages.flagged import Copied, flagged_message
from ccrwatch.worker.kafka.reader import Reader, is_denied
from ccrwatch.worker.kafka.recipes import Recipes
from ccrwatch.worker.kafka.writer import send, transaction

_MESSAGES_A_TRANSACTION = 20_000


def copy_earlier_alerts(cluster: Cluster) -> Iterator[str]:
    """Yields a line on each step. Whatever it leaves, readers look for among the events."""
    topics = cluster.topics
    if not any(cluster.spans(topics.alerts).values()):
        return
    try:
        if not cluster.span(topics.flagged, 0, undecided=True).stop:
            _write(cluster, [Copied({}).message()])
            yield f"reading {topics.alerts} once, for the alerts from before {topics.flagged}"
        if count := _copy(cluster):
            yield f"copied {count:,} earlier alert{'s' * (count != 1)} to {topics.flagged}"
    except KafkaException as error:
        if not is_denied(error):
            raise
        yield f"this user may not copy any alerts of an earlier release to {topics.flagged}"


def _copy(cluster: Cluster) -> int:
    with Reader(cluster) as reader:
        source = AlertSource(reader, Recipes().catch_up(reader))
        known, was = {each.place for each in source.flagged()}, source.copied
        alerts = [each for each in source.earlier() if each.place not in known]
    if source.copied and source.copied != was:
        copies = [
            flagged_message(each.id.encode(), each.packed, each.recipe, each.raised_ms) for each in alerts
        ]
        _write(cluster, [*copies, source.copied.message()])
    return len(alerts)


def _write(cluster: Cluster, messages: list[Outgoing]) -> None:
    for start in range(0, len(messages), _MESSAGES_A_TRANSACTION):
        with transaction(cluster.settings, "init") as producer:
            send(producer, cluster.topics.flagged, 0, messages[start : start + _MESSAGES_A_TRANSACTION])
