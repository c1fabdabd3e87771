"""The learner belongs to the worker that owns the samples topic's one partition."""

from prometheus_client import CollectorRegistry

from ccrwatch.worker.kafka.feeds import Feeds, Promotion
from ccrwatch.worker.kafka.view import View
from ccrwatch.worker.runtime.stage import Stage
from ccrwatch.worker.stages.learner.metrics import LearnerMetrics
from ccrwatch.worker.stages.learner.restore import restore_learner_state
from ccrwatch.worker.stages.learner.task import LearnerTask


class LearnerStage(Stage):
    name, role, is_single = "learner", "samples", True

    def __init__(self, registry: CollectorRegistry) -> None:
        self._metrics = LearnerMetrics(registry)
        self._promotion: Promotion | None = None

    def restore(self, partition: int, feeds: Feeds) -> LearnerTask:
        return LearnerTask(
            restore_learner_state(feeds), feeds.cluster, lambda: self._promotion, self._metrics
        )

    def follow(self, feeds: Feeds, view: View) -> None:
        self._promotion = feeds.latest_promotion(view.end("models"))

    def close(self) -> None:
        self._promotion = None
