"""Where a new group begins: fixed as offsets now, so that every worker agrees, however late it comes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.times import parse_time_ms
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.instructions import event_source
from ccrwatch.worker.kafka.messages.instructions import EventSource
from ccrwatch.worker.kafka.messages.journal import REQUEST, Entry, Kind, parse_entries
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.kafka.writer import send, transaction

Start = str | int  # "earliest", "latest", or a time of publication


def parse_start(text: str) -> Start:
    word = text.strip().lower()
    return word if word in ("earliest", "latest") else parse_time_ms(word)


def start_scorers_at(cluster: Cluster, start: Start) -> Iterator[str]:
    """Yields warnings."""
    topics, offsets = cluster.topics, _offsets(cluster, cluster.topics.transactions, start)
    with Reader(cluster) as reader:
        begun = {
            each
            for each, span in cluster.spans(topics.journal).items()
            if any(
                entry.sequence != REQUEST
                for entry in parse_entries(reader.messages(topics.journal, each, span))
            )
        }
    if begun:
        yield f"--start does not move the {len(begun)} partitions that have begun"
    if fresh := offsets.keys() - begun:
        with transaction(cluster.settings, "init") as producer:
            for partition in fresh:
                send(producer, topics.journal, partition, [Entry(Kind.START, offsets[partition]).message()])


def name_event_source(
    cluster: Cluster, topic: str | None, start: Start | None, may_start_empty: bool
) -> Iterator[str]:
    """What is not given stays as it was. Yields warnings."""
    known, registry = None, cluster.settings.schema_registry
    with Reader(cluster) as reader, suppress(*[InputError] if topic else []):
        known = event_source(reader)
    source = known or EventSource(topic or "", [], False, "")
    has_begun = bool(cluster.span(cluster.topics.history, 0))
    if topic and topic != source.topic:
        if has_begun:
            raise InputError(f"this deployment reads {source.topic}; another raw topic needs another --name")
        source = source._replace(topic=topic, start_offsets=[])
    if start is not None and has_begun:
        yield "--start does not move a history that has begun"
    elif start is not None:
        source = source._replace(
            start_offsets=[offset for _, offset in sorted(_offsets(cluster, source.topic, start).items())]
        )
    if registry and "@" not in registry:  # a password stays in the workers' own settings
        source = source._replace(schema_registry=registry)
    source = source._replace(may_start_empty=source.may_start_empty or may_start_empty)
    if source != known:
        with transaction(cluster.settings, "init") as producer:
            send(producer, cluster.topics.warm, 0, [source.message()])


def _offsets(cluster: Cluster, topic: str, start: Start) -> dict[int, int]:
    spans = cluster.spans(topic)
    if isinstance(start, int):
        return cluster.offsets_at(topic, spans, start)
    return {each: span.start if start == "earliest" else span.stop for each, span in spans.items()}
