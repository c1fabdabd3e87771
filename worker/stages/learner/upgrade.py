"""Release 0.1 kept a learner in each partition's snapshots. The group's first learner takes one over."""

from __future__ import annotations

import logging
from collections import Counter
from typing import Any, NamedTuple

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.core.envelope import unseal
from ccrwatch.model.core.learner import restore_learner
from ccrwatch.model.scoring.fitted import Model, check_learner, refusing_nonsense
from ccrwatch.model.scoring.ledger import Ledger
from ccrwatch.model.scoring.traffic import UNKNOWN_MS
from ccrwatch.model.scoring.trainer import Trainer
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.messages.chunks import Whole
from ccrwatch.worker.kafka.snapshot_log import SnapshotLog
from ccrwatch.worker.kafka.view import View
from ccrwatch.worker.stages.learner.snapshots import RESTS_ON, LearnerPosition

_log = logging.getLogger("ccrwatch")


class ShardSnapshot(NamedTuple):
    rank: tuple[int, int, int]  # the best has the latest model, the most verdicts and the most records
    spent: tuple[str, int]  # a day, and its alerts
    position: dict[str, Any]
    shard: dict[str, Any]

    @staticmethod
    def parse(whole: Whole) -> ShardSnapshot:
        content = unseal("snapshot", whole.content or b"")
        with refusing_nonsense("snapshot"):
            position, shard = content["position"], content["shard"]
            rank = (
                int(position["model_position"]),
                int(position["cases_offset"]),
                int(shard["event_time"]["seen"]),
            )
            return ShardSnapshot(
                rank, (str(shard["budget"]["day"]), int(shard["budget"]["alerts_today"])), position, shard
            )

    def trainer(self, model: Model, partitions: int) -> Trainer:
        """A shard learned every verdict, and weighted its records to stand for the group's."""
        with refusing_nonsense("snapshot"):
            trainer, histogram = Trainer.start(model, partitions), self.shard["budget"]["histogram"]
            trainer.learner = restore_learner(**self.shard["learner"])
            check_learner(trainer.learner, model)
            trainer.ledger = Ledger.restore(self.shard["ledger"])
            trainer.learning_since_ms = int(self.shard["learning_since_ms"] or UNKNOWN_MS)
            trainer.expect_scores(histogram / histogram.sum())
        return trainer


def take_over_shards(feeds: Feeds, view: View, samples_offset: int) -> tuple[Trainer, LearnerPosition] | None:
    best, spent = None, Counter[str]()
    for partition in range(view.shapes["snapshots"].partitions):
        log = SnapshotLog(feeds.reader, feeds.topics.snapshots, partition)
        if view.end("snapshots", partition) and (found := next(log.sound(ShardSnapshot.parse, None), None)):
            spent[found.spent[0]] += found.spent[1]
            best = found if best is None or found.rank > best.rank else best
    if best is None:
        return None
    model_position, cases_offset, _ = best.rank
    try:
        trainer = best.trainer(feeds.promotion_at(model_position).model, view.partitions)
    except InputError as error:
        _log.error(f"the snapshots of release 0.1 cannot be taken over: {error}")
        return None
    trainer.budget.alerts_by_day = dict(sorted(spent.items()))
    topic_ids = view.topic_ids | best.position["topic_ids"]
    position = LearnerPosition(
        {role: topic_ids[role] for role in RESTS_ON}, model_position, samples_offset, cases_offset
    )
    position.lineage = position.role_since = model_position
    position.last_case_ms = best.position["last_case_ms"]
    _log.info("the learner takes over what the partitions had learned under release 0.1")
    return trainer, position
