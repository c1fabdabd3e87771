"""The scorers of one worker."""

from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.update_log import UpdateLog
from ccrwatch.worker.kafka.view import View
from ccrwatch.worker.monitoring.monitor import Monitor
from ccrwatch.worker.runtime.stage import Stage
from ccrwatch.worker.stages.scorer.following import Following
from ccrwatch.worker.stages.scorer.metrics import ScorerMetrics
from ccrwatch.worker.stages.scorer.recovery import restore_or_recover
from ccrwatch.worker.stages.scorer.stored import Stored
from ccrwatch.worker.stages.scorer.task import ScorerTask


class ScorerStage(Stage):
    name, role, is_single = "scorer", "transactions", False

    def __init__(self, monitor: Monitor) -> None:
        self._following, self._metrics = Following(), ScorerMetrics(monitor)
        self._restorers_updates: UpdateLog | None = None

    def restore(self, partition: int, feeds: Feeds) -> ScorerTask:
        if not self._restorers_updates or self._restorers_updates.feeds is not feeds:
            self._restorers_updates = UpdateLog(feeds)
        stored = Stored(partition, self._restorers_updates)
        restored = restore_or_recover(stored)
        return ScorerTask(restored, stored.view, feeds.cluster.settings, self._following, self._metrics)

    def follow(self, feeds: Feeds, view: View) -> None:
        self._following.poll(feeds)
        self._metrics.follow(view, self._following.heard_ms)

    def close(self) -> None:
        self._following.close()
