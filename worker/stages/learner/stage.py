"""The learner belongs to the worker that owns the samples topic's one partition."""

from prometheus_client import CollectorRegistry

from ccrwatch.worker.kafka.feeds import Feeds, Lineup
from ccrwatch.worker.kafka.view import View
from ccrwatch.worker.runtime.stage import Stage
from ccrwatch.worker.stages.learner.metrics import LearnerMetrics
from ccrwatch.worker.stages.learner.restore import restore_learner_state
from ccrwatch.worker.stages.learner.snapshots import SHADOW
from ccrwatch.worker.stages.learner.succession import earlier_learner, inheritance
from ccrwatch.worker.stages.learner.task import LearnerTask, RestoredStage


class LearnerStage(Stage):
    name, role, is_single = "learner", "samples", True

    def __init__(self, registry: CollectorRegistry) -> None:
        self._metrics = LearnerMetrics(registry)
        self._lineup = Lineup()

    def restore(self, partition: int, feeds: Feeds) -> LearnerTask:
        live, lineup = restore_learner_state(feeds), feeds.lineup()
        restored = RestoredStage(
            live,
            lineup,
            lineup.live and inheritance(feeds, lineup.live, live.position),
            lineup.shadow and earlier_learner(feeds, lineup.shadow, (SHADOW,)),
        )
        return LearnerTask(restored, feeds.cluster, lambda: self._lineup, self._metrics)

    def follow(self, feeds: Feeds, view: View) -> None:
        self._lineup = feeds.lineup(view.end("models"))

    def close(self) -> None:
        self._lineup = Lineup()
