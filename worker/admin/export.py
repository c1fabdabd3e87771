"""The live learner as a model."""

from __future__ import annotations

import time
from contextlib import closing
from dataclasses import replace

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.scoring.fitted import Model, pack_learner
from ccrwatch.worker.admin.status import members
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.messages.reports import SNAPSHOT_REQUEST
from ccrwatch.worker.kafka.view import View
from ccrwatch.worker.kafka.writer import send, transaction
from ccrwatch.worker.stages.learner.learning import Learning
from ccrwatch.worker.stages.learner.restore import restore_learner_state
from ccrwatch.worker.stages.learner.succession import inheritance

_PATIENCE_S = 15.0


def export_model(feeds: Feeds) -> Model:
    """A running learner is asked for a snapshot. Otherwise its last one is taken through what followed."""
    feeds.live_model()
    is_fresh = any("learner" in member.stages for member in members(feeds.reader)[1]) and _ask_for_snapshot(
        feeds
    )
    with closing(Learning(restore_learner_state(feeds), feeds.cluster)) as learning:
        if (promotion := feeds.latest_promotion()) and promotion.position > learning.position.model_position:
            learning.promote(promotion, inheritance(feeds, promotion, learning.position))
        view = View.of(feeds.cluster)
        while not is_fresh and not (
            learning.is_settled and learning.position.samples_offset >= view.end("samples")
        ):
            learning.advance(view)
    return _as_model(learning)


def _ask_for_snapshot(feeds: Feeds) -> bool:
    cluster, deadline = feeds.cluster, time.monotonic() + _PATIENCE_S
    before = cluster.ends(feeds.topics.learner, [0], undecided=True)[0]
    with transaction(cluster.settings, "export") as producer:
        send(producer, feeds.topics.samples, 0, [SNAPSHOT_REQUEST])
    while cluster.ends(feeds.topics.learner, [0])[0] <= before + 1:  # a late marker may take one offset
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def _as_model(learning: Learning) -> Model:
    trainer, model = learning.trainer, learning.trainer.model
    if not learning.is_finite:
        raise InputError("the learner no longer gives finite scores")
    now_ms, waiting_ms = max(trainer.now_ms, model.training.end_ms), learning.waiting.earliest_label_ms
    verdicts_until_ms = now_ms if waiting_ms is None else min(waiting_ms - 1, now_ms)
    return replace(
        model.with_ranked_shares(trainer.budget.histogram / trainer.budget.histogram.sum()),
        packed_learner=pack_learner(trainer.learner),
        ledger_state=trainer.ledger.state(),
        rhythm=model.rhythm.scaled(trainer.traffic.records_per_day),
        training=replace(model.training, end_ms=now_ms, verdicts_until_ms=verdicts_until_ms),
        origin=model.origin or model.sealed,
    )
