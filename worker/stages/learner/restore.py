"""From what Kafka holds to a learner.

A snapshot names the offsets that it has taken, so reading on from there learns each sample and
each verdict once, whatever an earlier owner did after it.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.scoring.trainer import Trainer
from ccrwatch.worker.kafka.feeds import Feeds, Promotion
from ccrwatch.worker.kafka.messages.chunks import Whole
from ccrwatch.worker.kafka.snapshot_log import SnapshotLog
from ccrwatch.worker.kafka.view import View
from ccrwatch.worker.runtime.stage import Bookmark
from ccrwatch.worker.runtime.stop import no_model_error
from ccrwatch.worker.stages.learner.snapshots import (
    LIVE,
    RESTS_ON,
    LearnerNote,
    LearnerPosition,
    parse_snapshot,
)
from ccrwatch.worker.stages.learner.upgrade import take_over_shards
from ccrwatch.worker.stages.learner.verdicts import WaitingVerdicts

_NEARBY = 2000  # offsets that take less time to read through than to seek past
_log = logging.getLogger("ccrwatch")


class RestoredLearner(NamedTuple):
    trainer: Trainer
    position: LearnerPosition
    waiting: WaitingVerdicts
    is_saved: bool = False  # a snapshot holds it
    # Where the last owner had come. Nothing is published before that is reached again.
    bookmark: Bookmark | None = None
    cases_reached: int = 0


def restore_learner_state(feeds: Feeds) -> RestoredLearner:
    """The live model's."""
    topics, cluster = feeds.topics, feeds.cluster
    committed = feeds.reader.committed([0], topics.samples)[0]
    view, promotion = View.of(cluster), feeds.latest_promotion()
    if promotion is None:
        raise no_model_error()
    samples, cases = (cluster.span(topic, 0, undecided=True) for topic in (topics.samples, topics.cases))
    saved = next(saved_learners(feeds, view, LIVE), None)
    found = saved or (take_over_shards(feeds, view, samples.start) if committed.offset < 0 else None)
    if found is None and committed.offset >= 0:
        _log.error(
            "the learner has no sound snapshot, so it learns anew from the promoted model and the topics"
        )
    restored = resumed(feeds, view, *(found or _first_learner(promotion, view, samples.start)))
    is_saved = saved is not None and restored.is_saved
    note = LearnerNote.on(committed) if is_saved and committed.offset <= samples.stop else None
    return restored._replace(
        is_saved=is_saved,
        bookmark=note and Bookmark(committed.offset, note.text()),
        cases_reached=min(note.cases_offset, cases.stop) if note else 0,
    )


def saved_learners(
    feeds: Feeds, view: View, stage: str, lineage: int | None = None
) -> Iterator[tuple[Trainer, LearnerPosition]]:
    """From the sound snapshots, newest first."""

    def parse(whole: Whole) -> tuple[Trainer, LearnerPosition] | None:
        snapshot = parse_snapshot(whole)
        if "models" in view.recreated(snapshot.position.topic_ids):
            raise InputError(f"{feeds.topics.models} was deleted and made again")
        if lineage not in (None, snapshot.position.lineage):
            return None
        model = feeds.promotion_at(snapshot.position.model_position).model
        return snapshot.restore_trainer(model), snapshot.position

    return filter(None, SnapshotLog(feeds.reader, feeds.topics.learner, 0).sound(parse, stage))


def resumed(feeds: Feeds, view: View, trainer: Trainer, position: LearnerPosition) -> RestoredLearner:
    """Fit a saved learner to what the topics hold now."""
    topics, recreated = feeds.topics, view.recreated(position.topic_ids)
    samples, cases = (feeds.cluster.span(each, 0, undecided=True) for each in (topics.samples, topics.cases))
    position.topic_ids = {role: view.topic_ids[role] for role in RESTS_ON}
    if "cases" in recreated:
        position.waiting, position.cases_offset = position.waiting[:0], 0
    if "samples" in recreated:
        position.samples_offset = 0
    position.samples_offset = _within(samples, position.samples_offset, topics.samples)
    position.cases_offset = _within(cases, position.cases_offset, topics.cases)
    return RestoredLearner(trainer, position, _waiting_verdicts(feeds, trainer, position), not recreated)


def _first_learner(promotion: Promotion, view: View, samples_offset: int) -> tuple[Trainer, LearnerPosition]:
    topic_ids = {role: view.topic_ids[role] for role in RESTS_ON}
    position = LearnerPosition(topic_ids, promotion.position, samples_offset, promotion.cases_offset)
    position.lineage, position.role_since = promotion.lineage, promotion.position
    return Trainer.start(promotion.model, view.partitions), position


def _within(span: range, offset: int, topic: str) -> int:
    if offset < span.start:
        _log.error(f"skipping {topic} offsets {offset} to {span.start - 1}: they were deleted")
    return min(max(offset, span.start), span.stop)


def _waiting_verdicts(feeds: Feeds, trainer: Trainer, position: LearnerPosition) -> WaitingVerdicts:
    waiting, offsets = WaitingVerdicts(), np.sort(position.waiting)
    for group in np.split(offsets, np.flatnonzero(np.diff(offsets) > _NEARBY) + 1) if len(offsets) else []:
        wanted = set(group.tolist())
        for case in feeds.cases(range(group[0], group[-1] + 1), trainer.model):
            if case.verdict and case.offset in wanted:
                waiting.add(case.offset, case.verdict)
    return waiting
