"""Who owns each partition, and how far it has come."""

from __future__ import annotations

from typing import NamedTuple

from ccrwatch.worker.kafka.cluster import REQUEST_TIMEOUT_S
from ccrwatch.worker.kafka.messages.snapshots import Checkpoint
from ccrwatch.worker.kafka.reader import Reader


class Member(NamedTuple):
    client: str
    host: str
    partitions: list[int]


class PartitionStatus(NamedTuple):
    partition: int
    offset: int | None
    lag: int
    checkpoint: Checkpoint | None
    trouble: str


def members(reader: Reader) -> tuple[str, list[Member]]:
    """The group's state, and its members."""
    cluster = reader.cluster
    asked = cluster.admin.describe_consumer_groups([cluster.settings.name], request_timeout=REQUEST_TIMEOUT_S)
    group = asked[cluster.settings.name].result()
    found = [
        Member(
            each.client_id,
            each.host.lstrip("/"),
            sorted(place.partition for place in each.assignment.topic_partitions),
        )
        for each in group.members
    ]
    return group.state.name.lower().replace("_", " "), sorted(found)


def partitions(reader: Reader) -> list[PartitionStatus]:
    cluster = reader.cluster
    spans, input_id = (
        cluster.spans(cluster.topics.transactions),
        cluster.shape(cluster.topics.transactions).topic_id,
    )
    found = []
    for partition, committed in sorted(reader.committed(spans).items()):
        span, checkpoint = spans[partition], Checkpoint.on(committed)
        offset = committed.offset if committed.offset >= 0 else None
        if offset is None:
            trouble = "no offset"
        elif checkpoint is None or checkpoint.next_offset != offset:
            trouble = "offset not committed by a worker"
        elif checkpoint.input_id != input_id:
            trouble = "input recreated"
        elif offset < span.start:
            trouble = "input expired"
        else:
            trouble = "paused by dead letters" if checkpoint.is_choked else ""
        found.append(
            PartitionStatus(
                partition, offset, max(span.stop - max(offset or 0, span.start), 0), checkpoint, trouble
            )
        )
    return found
