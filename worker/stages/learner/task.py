"""The running learner: which models it follows, and when it publishes updates, heartbeats and snapshots."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from typing import NamedTuple

from ccrwatch.model.scoring.exchange import NonFiniteError, Update
from ccrwatch.model.scoring.stride import horizon_ms
from ccrwatch.model.scoring.traffic import UNKNOWN_MS
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Lineup, Promotion
from ccrwatch.worker.kafka.messages.chunks import Outgoing
from ccrwatch.worker.kafka.messages.updates import Heartbeat, update_messages
from ccrwatch.worker.kafka.view import View
from ccrwatch.worker.runtime.stage import Bookmark, Outbox, Task
from ccrwatch.worker.stages.learner.learning import Learning, News
from ccrwatch.worker.stages.learner.metrics import LearnerMetrics
from ccrwatch.worker.stages.learner.restore import RestoredLearner
from ccrwatch.worker.stages.learner.shadow import ShadowLearning
from ccrwatch.worker.stages.learner.snapshots import RETIRED, LearnerNote
from ccrwatch.worker.stages.learner.succession import takes_up_another

# The least time between two updates.
_NEWS_S = 0.4
_DRIFT_S = 60.0  # for parameters that move a little with every sample
_RENEWAL_S = 600.0  # for an unchanged one, so that it never expires or lies far back
_HEARTBEAT_S = 5.0
_MESSAGES_A_SNAPSHOT = 50_000
_log = logging.getLogger("ccrwatch")


class RestoredStage(NamedTuple):
    live: RestoredLearner
    lineup: Lineup
    heir: RestoredLearner | None  # the earlier learner that the lineup's live model takes up
    shadow: RestoredLearner | None


class LearnerTask(Task):
    def __init__(
        self, restored: RestoredStage, cluster: Cluster, lineup: Callable[[], Lineup], metrics: LearnerMetrics
    ) -> None:
        self.outbox, self.is_active = Outbox(), True
        self._live, self._shadow = Learning(restored.live, cluster), ShadowLearning(restored.shadow, cluster)
        self._cluster, self._settings, self._topics = cluster, cluster.settings, cluster.topics
        self._lineup, self._latest_lineup, self._metrics = restored.lineup, lineup, metrics
        self._catching_up_to, self._cases_reached = restored.live.bookmark, restored.live.cases_reached
        self._needs_heir = False  # a restore finds it, in the background
        self._retired: list[Outgoing] = []
        self._published: dict[int, Update] = {}  # by model position
        self._published_at = self._beat_at = -math.inf
        self._saved_at = time.monotonic()
        self._learned_until_ms = self._announced_ms = UNKNOWN_MS
        self._take_promotion(restored.lineup.live, restored.heir)

    def advance(self, view: View) -> None:
        live = self._live
        self._follow_lineup()
        live.advance(view)
        self._shadow.advance(view, live)
        is_settled = all(each.is_settled for each in self._learnings)
        if is_settled:
            self._learned_until_ms = live.trainer.clock.now_ms
        if self._catching_up_to:
            live.news = News()  # the last owner has counted it
            has_read = live.position.cases_offset >= self._cases_reached and all(
                each.position.samples_offset >= self._catching_up_to.offset for each in self._learnings
            )
            is_late = time.monotonic() - self._saved_at > _HEARTBEAT_S
            if has_read and (is_settled or live.unread_verdicts or is_late):
                self._catching_up_to = None
        self.is_active = not is_settled or bool(self._catching_up_to or live.trainer.clock.behind)

    def prepare(self, view: View, is_leaving: bool) -> None:
        if self._catching_up_to or self.outbox:
            return
        trainer, now = self._live.trainer, time.monotonic()
        is_saving = self._needs_heir or self._is_snapshot_due(is_leaving)
        is_awaited = bool(trainer.clock.behind) and self._learned_until_ms != self._announced_ms
        is_publishing = self._is_update_due(is_saving or is_awaited)
        if is_saving or is_publishing:
            if not self._live.is_finite:
                raise NonFiniteError
            self._shadow.drop_if_broken()
        if is_saving:
            self._save()
        if is_publishing:
            self._publish()
        if is_publishing or is_awaited or now - self._beat_at >= _HEARTBEAT_S:
            self.outbox.add(self._topics.updates, 0, [self._heartbeat().message()])
            self._announced_ms, self._beat_at = self._learned_until_ms, now
        self.must_restore = self._needs_heir

    def bookmark(self) -> Bookmark:
        live, position, shadow = self._live, self._live.position, self._shadow.learning
        waiting = len(live.waiting) + live.unread_verdicts
        note = LearnerNote(
            live.trainer.model.id, position.cases_offset, position.records, position.verdicts, waiting
        )
        if shadow:
            note = note._replace(
                shadow=shadow.trainer.model.id,
                shadow_records=shadow.position.records,
                shadow_verdicts=shadow.position.verdicts,
            )
        return self._catching_up_to or Bookmark(position.samples_offset, note.text())

    def committed(self) -> None:
        self._metrics.committed(self._live)
        self._metrics.reviews.start(self._cluster)
        self._live.news = News()

    def close(self) -> None:
        self._live.close()
        self._shadow.close()
        self._metrics.forget()

    @property
    def _learnings(self) -> list[Learning]:
        return [self._live, self._shadow.learning] if self._shadow.learning else [self._live]

    def _follow_lineup(self) -> None:
        if (latest := self._latest_lineup()).read_to > self._lineup.read_to:
            self._lineup = latest
            self._needs_heir |= bool(latest.live and takes_up_another(latest.live, self._live.position))
        if not self._needs_heir:
            self._take_promotion(self._lineup.live)
            self._shadow.follow(self._lineup.shadow, self._live)

    def _take_promotion(self, promotion: Promotion | None, heir: RestoredLearner | None = None) -> None:
        live = self._live
        if promotion is None or promotion.position <= live.position.model_position:
            return
        is_kept = promotion.lineage == live.position.lineage
        if not is_kept:
            self._retired += live.snapshot(RETIRED)
            self._cases_reached = 0
        live.promote(promotion, heir)
        how = "goes on with" if is_kept or heir else "now starts from"
        _log.info(f"the learner {how} model {promotion.model.id}")

    def _heartbeat(self) -> Heartbeat:
        until_ms, trainer = self._learned_until_ms, self._live.trainer
        if until_ms == UNKNOWN_MS:
            return Heartbeat(until_ms, until_ms)
        since_ms = until_ms if trainer.learning_since_ms == UNKNOWN_MS else trainer.learning_since_ms
        return Heartbeat(until_ms, horizon_ms(until_ms, since_ms, trainer.model))

    def _save(self) -> None:
        snapshots = [message for each in self._learnings for message in each.snapshot()]
        self.outbox.add(self._topics.learner, 0, self._retired + snapshots)
        self._retired, self._saved_at = [], time.monotonic()

    def _publish(self) -> None:
        updates = [(each.trainer.update, each.position.model_position) for each in self._learnings]
        self.outbox.add(self._topics.updates, 0, update_messages(*updates))
        self._published = {position: update for update, position in updates}
        self._published_at = time.monotonic()
        for each in self._learnings:
            each.has_learned = False

    def _is_snapshot_due(self, is_leaving: bool) -> bool:
        is_old = time.monotonic() - self._saved_at >= self._settings.snapshot_seconds
        least = 1 if is_old or is_leaving else _MESSAGES_A_SNAPSHOT
        return any(each.wants_snapshot or each.unsaved_messages >= least for each in self._learnings)

    def _is_update_due(self, at_once: bool) -> bool:
        learnings = {each.position.model_position: each for each in self._learnings}
        age_s = time.monotonic() - self._published_at
        if learnings.keys() != self._published.keys() or age_s >= _RENEWAL_S:
            return True
        changed = [
            (each, last)
            for position, each in learnings.items()
            if each.trainer.update is not (last := self._published[position])
        ]
        if not changed:
            return False
        is_news = any(each.has_learned or _differ(last, each.trainer.update) for each, last in changed)
        return at_once or age_s >= (_NEWS_S if is_news else _DRIFT_S)


def _differ(last: Update, update: Update) -> bool:
    """In more than the drift of their parameters."""
    was, now = (each.sampling_rule.threshold if each.sampling_rule else 0.0 for each in (last, update))
    budgets = {(each.cut, each.capped_days, len(each.shares)) for each in (last, update)}
    return len(budgets) > 1 or not math.isclose(was, now, rel_tol=0.2)
