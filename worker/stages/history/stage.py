"""The history belongs to the worker that owns its changelog's one partition."""

from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.update_log import UpdateLog
from ccrwatch.worker.kafka.view import View
from ccrwatch.worker.monitoring.monitor import Monitor
from ccrwatch.worker.runtime.stage import Stage
from ccrwatch.worker.stages.history.metrics import HistoryMetrics
from ccrwatch.worker.stages.history.restore import restore_history
from ccrwatch.worker.stages.history.task import HistoryTask


class HistoryStage(Stage):
    name, role, is_single = "history", "history", True

    def __init__(self, monitor: Monitor) -> None:
        self._metrics = HistoryMetrics(monitor)
        self._live: Model | None = None  # the latest model that the learner has taken up
        self._live_position = -1

    def restore(self, partition: int, feeds: Feeds) -> HistoryTask:
        restored = restore_history(feeds)
        position = restored.writer.position.model_position
        return HistoryTask(
            restored,
            feeds.cluster,
            lambda: self._live if self._live_position > position else None,
            self._metrics,
        )

    def follow(self, feeds: Feeds, view: View) -> None:
        promotion = feeds.latest_promotion(view.end("models"))
        if promotion and promotion.position > self._live_position and (latest := UpdateLog(feeds).latest()):
            self._live, self._live_position = latest.update.model, latest.model_position

    def close(self) -> None:
        self._live, self._live_position = None, -1
