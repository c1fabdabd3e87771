"""Who owns each partition and stage, how far it has come, and what would stop it."""

from __future__ import annotations

import time
from typing import NamedTuple

from ccrwatch.worker.kafka.cluster import REQUEST_TIMEOUT_S
from ccrwatch.worker.kafka.feeds import Feeds, Promotion
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.kafka.topics import has_history
from ccrwatch.worker.kafka.update_log import UpdateLog
from ccrwatch.worker.kafka.view import View
from ccrwatch.worker.runtime.stop import StopError
from ccrwatch.worker.stages.learner.snapshots import LearnerNote
from ccrwatch.worker.stages.scorer.restore import restore
from ccrwatch.worker.stages.scorer.stored import Stored


class Member(NamedTuple):
    client: str
    host: str
    partitions: list[int]  # of the input
    stages: list[str]  # those that exist once


class PartitionStatus(NamedTuple):
    partition: int
    member: int | None  # counted from 1
    offset: int | None
    lag: int
    model: str | None
    update_offset: int | None
    snapshot_offset: int | None
    snapshot_age_s: int | None
    snapshot_bytes: int | None
    waiting_verdicts: int | None  # the group's, so that a program finds them in any format
    trouble: str  # the cause that stops it


class Status(NamedTuple):
    state: str  # of the consumer group
    members: list[Member]
    live: Promotion | None
    shadow: Promotion | None
    learner: LearnerNote | None
    partitions: list[PartitionStatus]
    history: str | None  # in words, if the deployment is fed raw events


def group_status(reader: Reader) -> Status:
    cluster, updates = reader.cluster, UpdateLog(Feeds(reader))
    offsets = reader.committed(cluster.partitions(cluster.topics.transactions))
    learner = LearnerNote.on(reader.committed([0], cluster.topics.samples)[0])
    view, lineup, (state, group) = View.of(cluster), updates.feeds.lineup(), members(reader)
    stored = (Stored(each, updates, (offsets[each], view)) for each in sorted(offsets))
    return Status(
        state,
        group,
        lineup.live,
        lineup.shadow,
        learner,
        [_partition(each, group, learner) for each in stored],
        _history(updates.feeds),
    )


def members(reader: Reader) -> tuple[str, list[Member]]:
    """The group's state, and its members."""
    cluster, topics = reader.cluster, reader.cluster.topics
    asked = cluster.admin.describe_consumer_groups([cluster.settings.name], request_timeout=REQUEST_TIMEOUT_S)
    group, single = (
        asked[cluster.settings.name].result(),
        {topics.samples: "learner", topics.history: "history"},
    )
    found = []
    for each in group.members:
        owned = each.assignment.topic_partitions
        partitions = sorted(source.partition for source in owned if source.topic == topics.transactions)
        stages = sorted(single[source.topic] for source in owned if source.topic in single)
        found.append(Member(each.client_id, each.host.lstrip("/"), partitions, stages))
    return group.state.name.lower().replace("_", " "), sorted(found)


def _history(feeds: Feeds) -> str | None:
    if not has_history(feeds.cluster):
        return None
    from ccrwatch.worker.admin.history_stops import describe_history  # it loads the table library

    return describe_history(feeds)


def _partition(stored: Stored, group: list[Member], learner: LearnerNote | None) -> PartitionStatus:
    checkpoint, trouble = stored.checkpoint, ""
    try:
        restore(stored, replays=False)
    except StopError as stop:
        trouble = stop.cause.value
    owners = (number for number, member in enumerate(group, 1) if stored.partition in member.partitions)
    end = stored.view.end("transactions", stored.partition)
    return PartitionStatus(
        stored.partition,
        next(owners, None),
        stored.offset,
        max(end - max(stored.offset or 0, stored.input.start), 0),
        checkpoint and checkpoint.model,
        checkpoint and checkpoint.update_offset,
        checkpoint and checkpoint.snapshot.next_offset,
        checkpoint and round(time.time() - checkpoint.snapshot.taken_ms / 1000),
        checkpoint and checkpoint.snapshot.size_bytes,
        learner and learner.waiting_verdicts,
        trouble,
    )
