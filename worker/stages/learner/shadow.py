"""The shadow's learner. It reads its own reports and the verdicts, and its breakdown stops nothing."""

from __future__ import annotations

import logging

from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Promotion
from ccrwatch.worker.kafka.view import View
from ccrwatch.worker.stages.learner.learning import Learning, News
from ccrwatch.worker.stages.learner.restore import RestoredLearner

_log = logging.getLogger("ccrwatch")


class ShadowLearning:
    def __init__(self, restored: RestoredLearner | None, cluster: Cluster) -> None:
        self.learning = restored and Learning(restored, cluster, is_shadow=True)
        self._cluster = cluster
        self._broken_position: int | None = None

    def follow(self, promotion: Promotion | None, live: Learning) -> None:
        """A new shadow starts as a copy of the live learner, and is then promoted like it."""
        if promotion is None or promotion.position == self._broken_position:
            self.close()
            return
        own = self.learning and self.learning.position
        if own and own.model_position == promotion.position:
            return
        if not own or own.lineage != promotion.lineage or live.position.lineage == promotion.lineage:
            self.close()
            self.learning = Learning(live.copy(), self._cluster, is_shadow=True)
            self.learning.position.records, self.learning.position.role_since = 0, promotion.position
        assert self.learning
        self.learning.promote(promotion)
        _log.info(f"model {promotion.model.id} is now the shadow")

    def advance(self, view: View, live: Learning) -> None:
        if self.learning:
            self.learning.trainer.borrowed_budget = live.trainer.model.policy.alerts_per_day
            self.learning.advance(view)
            self.learning.news = News()  # the metrics are the live model's

    def drop_if_broken(self) -> None:
        if self.learning and not self.learning.is_finite:
            model = self.learning.trainer.model
            _log.error(f"the shadow, model {model.id}, no longer gives finite scores, so it rests")
            self._broken_position = self.learning.position.model_position
            self.close()

    def close(self) -> None:
        if self.learning:
            self.learning.close()
        self.learning = None
