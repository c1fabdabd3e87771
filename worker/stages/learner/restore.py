"""From what Kafka holds to a learner.

A snapshot names the offsets that it has taken, so reading on from there learns each sample and
each verdict once, whatever an earlier owner did after it.
"""

from __future__ import annotations

import logging
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.scoring.trainer import Trainer
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.messages.chunks import Whole
from ccrwatch.worker.kafka.snapshot_log import SnapshotLog
from ccrwatch.worker.kafka.view import View
from ccrwatch.worker.runtime.stage import Bookmark
from ccrwatch.worker.runtime.stop import no_model_error
from ccrwatch.worker.stages.learner.snapshots import (
    RESTS_ON,
    STAGE,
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
    is_saved: bool  # a snapshot holds it
    # Where the last owner had come. Nothing is published before that is reached again.
    bookmark: Bookmark | None
    cases_reached: int


def restore_learner_state(feeds: Feeds) -> RestoredLearner:
    topics, cluster = feeds.topics, feeds.cluster
    committed = feeds.reader.committed([0], topics.samples)[0]
    view, promotion = View.of(cluster), feeds.latest_promotion()
    if promotion is None:
        raise no_model_error()
    samples, cases = (cluster.span(topic, 0, undecided=True) for topic in (topics.samples, topics.cases))
    saved = _latest_snapshot(feeds, view)
    found = saved or (take_over_shards(feeds, view, samples.start) if committed.offset < 0 else None)
    if found is None and committed.offset >= 0:
        _log.error(
            "the learner has no sound snapshot, so it learns anew from the promoted model and the topics"
        )
    topic_ids = {role: view.topic_ids[role] for role in RESTS_ON}
    trainer, position = found or (
        Trainer.start(promotion.model, view.partitions),
        LearnerPosition(topic_ids, promotion.position, samples.start, promotion.cases_offset),
    )
    recreated, position.topic_ids = view.recreated(position.topic_ids), topic_ids
    if "cases" in recreated:
        position.waiting = position.waiting[:0]
    position.samples_offset = _within(
        samples, 0 if "samples" in recreated else position.samples_offset, topics.samples
    )
    position.cases_offset = _within(cases, 0 if "cases" in recreated else position.cases_offset, topics.cases)
    note = LearnerNote.on(committed) if saved and not recreated and committed.offset <= samples.stop else None
    return RestoredLearner(
        trainer,
        position,
        _waiting_verdicts(feeds, trainer, position),
        saved is not None and not recreated,
        note and Bookmark(committed.offset, note.text()),
        min(note.cases_offset, cases.stop) if note else 0,
    )


def _latest_snapshot(feeds: Feeds, view: View) -> tuple[Trainer, LearnerPosition] | None:
    def parse(whole: Whole) -> tuple[Trainer, LearnerPosition]:
        snapshot = parse_snapshot(whole)
        if "models" in view.recreated(snapshot.position.topic_ids):
            raise InputError(f"{feeds.topics.models} was deleted and made again")
        model = feeds.promotion_at(snapshot.position.model_position).model
        return snapshot.restore_trainer(model), snapshot.position

    return next(SnapshotLog(feeds.reader, feeds.topics.learner, 0).sound(parse, STAGE), None)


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
