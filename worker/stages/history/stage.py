"""The history belongs to the worker that owns its changelog's one partition."""

from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.messages.updates import PublishedUpdate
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
        self._live: PublishedUpdate | None = None  # of the latest model that the learner has taken up

    def restore(self, partition: int, feeds: Feeds) -> HistoryTask:
        return HistoryTask(restore_history(feeds), feeds.cluster, lambda: self._live, self._metrics)

    def follow(self, feeds: Feeds, view: View) -> None:
        promotion = feeds.latest_promotion(view.end("models"))
        if promotion and (self._live is None or promotion.position > self._live.model_position):
            self._live = UpdateLog(feeds).latest()

    def close(self) -> None:
        self._live = None
