"""The running learner: when it publishes updates, heartbeats and snapshots."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable

from ccrwatch.model.scoring.exchange import NonFiniteError, Update
from ccrwatch.model.scoring.fitted import gives_finite_scores
from ccrwatch.model.scoring.traffic import UNKNOWN_MS
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Promotion
from ccrwatch.worker.kafka.messages.updates import Heartbeat, update_messages
from ccrwatch.worker.kafka.view import View
from ccrwatch.worker.runtime.stage import Bookmark, Outbox, Task
from ccrwatch.worker.stages.learner.learning import Learning, News
from ccrwatch.worker.stages.learner.metrics import LearnerMetrics
from ccrwatch.worker.stages.learner.restore import RestoredLearner
from ccrwatch.worker.stages.learner.snapshots import LearnerNote, snapshot_messages

# The least time between two updates.
_NEWS_S = 0.4
_DRIFT_S = 60.0  # for parameters that move a little with every sample
_RENEWAL_S = 600.0  # for an unchanged one, so that it never expires or lies far back
_HEARTBEAT_S = 5.0
_MESSAGES_A_SNAPSHOT = 50_000
_log = logging.getLogger("ccrwatch")


class LearnerTask(Task):
    def __init__(
        self,
        restored: RestoredLearner,
        cluster: Cluster,
        promoted: Callable[[], Promotion | None],
        metrics: LearnerMetrics,
    ) -> None:
        self.outbox, self.is_active = Outbox(), True
        self._learning, self._trainer = Learning(restored, cluster), restored.trainer
        self._settings, self._topics = cluster.settings, cluster.topics
        self._promoted, self._metrics = promoted, metrics
        self._catching_up_to, self._cases_reached = restored.bookmark, restored.cases_reached
        self._published: Update | None = None
        self._published_at = self._beat_at = -math.inf
        self._saved_at = time.monotonic()
        self._learned_until_ms = self._announced_ms = UNKNOWN_MS

    def advance(self, view: View) -> None:
        learning, position = self._learning, self._learning.position
        if (promotion := self._promoted()) and promotion.position > position.model_position:
            learning.promote(promotion)
            self._published, self._cases_reached = None, 0
            _log.info(f"the learner now starts from model {promotion.model.id}")
        learning.advance(view)
        if learning.is_settled:
            self._learned_until_ms = self._trainer.clock.now_ms
        if self._catching_up_to:
            learning.news = News()  # the last owner has counted it
            has_read = (
                position.samples_offset >= self._catching_up_to.offset
                and position.cases_offset >= self._cases_reached
            )
            if has_read and (
                learning.is_settled
                or learning.unread_verdicts
                or time.monotonic() - self._saved_at > _HEARTBEAT_S
            ):
                self._catching_up_to = None
        self.is_active = not learning.is_settled or bool(self._catching_up_to or self._trainer.clock.behind)

    def prepare(self, view: View, is_leaving: bool) -> None:
        if self._catching_up_to or self.outbox:
            return
        learning, now = self._learning, time.monotonic()
        is_saving = learning.wants_snapshot or self._is_snapshot_due(is_leaving)
        is_awaited = bool(self._trainer.clock.behind) and self._learned_until_ms != self._announced_ms
        is_publishing = self._is_update_due(is_saving or is_awaited)
        if (is_saving or is_publishing) and not gives_finite_scores(
            self._trainer.learner.predictor, self._trainer.model.features
        ):
            raise NonFiniteError
        if is_saving:
            learning.mark_saved()
            self.outbox.add(self._topics.learner, 0, snapshot_messages(learning.position, self._trainer))
            self._saved_at = now
        if is_publishing:
            self._published, self._published_at, learning.has_learned = self._trainer.update, now, False
            self.outbox.add(
                self._topics.updates, 0, update_messages(self._published, learning.position.model_position)
            )
        if is_publishing or is_awaited or now - self._beat_at >= _HEARTBEAT_S:
            self.outbox.add(self._topics.updates, 0, [Heartbeat(self._learned_until_ms).message()])
            self._announced_ms, self._beat_at = self._learned_until_ms, now

    def bookmark(self) -> Bookmark:
        learning, position = self._learning, self._learning.position
        waiting = len(learning.waiting) + learning.unread_verdicts
        note = LearnerNote(
            self._trainer.model.id, position.cases_offset, position.records, position.verdicts, waiting
        )
        return self._catching_up_to or Bookmark(position.samples_offset, note.text())

    def committed(self) -> None:
        self._metrics.committed(self._learning)
        self._learning.news = News()

    def close(self) -> None:
        self._learning.close()
        self._metrics.forget()

    def _is_snapshot_due(self, is_leaving: bool) -> bool:
        is_old = time.monotonic() - self._saved_at >= self._settings.snapshot_seconds
        return self._learning.unsaved_messages >= (1 if is_old or is_leaving else _MESSAGES_A_SNAPSHOT)

    def _is_update_due(self, at_once: bool) -> bool:
        last, update, age_s = self._published, self._trainer.update, time.monotonic() - self._published_at
        if last is None or age_s >= _RENEWAL_S:
            return True
        if update is last or (self._trainer.clock.behind and not at_once and age_s < _HEARTBEAT_S):
            return False
        was, now = (each.sampling_rule.threshold if each.sampling_rule else 0.0 for each in (last, update))
        is_news = (
            self._learning.has_learned
            or (update.cut, update.capped_days, len(update.shares))
            != (last.cut, last.capped_days, len(last.shares))
            or not math.isclose(was, now, rel_tol=0.2)
        )
        return at_once or age_s >= (_NEWS_S if is_news else _DRIFT_S)
