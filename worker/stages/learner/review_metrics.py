"""Precision and the open queue, for Prometheus. Only the learner's owner reports them."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from threading import Thread

from confluent_kafka import KafkaException
from prometheus_client import CollectorRegistry
from prometheus_client.core import GaugeMetricFamily, Metric

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.casebook.tally import Tally
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.reader import CancelledError, Reader

_EVERY_S = 5.0
_PARTING_S = 0.5  # a thread that waits for Kafka ends later, by itself
_HELP = {
    "open_reviews": "Reviews that await a verdict.",
    "oldest_open_review_age_seconds": "Time since the alert of the oldest open review was raised.",
    "decided_reviews": "Reviews of the last 30 days that have a verdict.",
    "precision_ratio": "The share of those that are fraud.",
}
_log = logging.getLogger("ccrwatch")


class ReviewMetrics:
    """Reads in a thread of its own, so neither a scrape nor a commit waits for it."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self._watch: _Watch | None = None
        registry.register(self)

    def start(self, cluster: Cluster) -> None:
        """Unless it has started."""
        self._watch = self._watch or _Watch(cluster)

    def stop(self) -> None:
        if watch := self._watch:
            self._watch = None
            watch.reader.cancelled.set()
            watch.thread.join(_PARTING_S)

    def collect(self) -> Iterator[Metric]:
        watch = self._watch
        for name, value in (watch.values if watch else {}).items():
            yield GaugeMetricFamily(f"ccrwatch_{name}", _HELP[name], value)


class _Watch:
    def __init__(self, cluster: Cluster) -> None:
        self.reader = Reader(cluster)
        self.values: dict[str, float] = {}
        self.thread = Thread(target=self._run, name="ccrwatch-reviews", daemon=True)
        self.thread.start()

    def _run(self) -> None:
        tally, failure = None, ""
        with self.reader, suppress(CancelledError):
            while not self.reader.cancelled.is_set():
                try:
                    tally = tally or Tally(self.reader)
                    self.values, failure = _values(tally), ""
                except (KafkaException, InputError, TimeoutError) as error:
                    if str(error) != failure:
                        _log.warning(f"the metrics of reviews are left out: {error}")
                    tally, self.values, failure = None, {}, str(error)
                self.reader.cancelled.wait(_EVERY_S)


def _values(tally: Tally) -> dict[str, float]:
    now_ms = int(time.time() * 1000)
    counts = tally.catch_up().counts(now_ms)
    decided = counts.fraud + counts.genuine
    return {
        "open_reviews": counts.open,
        "oldest_open_review_age_seconds": (now_ms - counts.oldest_open_ms) / 1000,
        "decided_reviews": decided,
        "precision_ratio": counts.fraud / decided if decided else float("nan"),
    }
