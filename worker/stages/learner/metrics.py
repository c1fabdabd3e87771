"""What the learner tells Prometheus, as of its last commit. Its gauges go when it does."""

from __future__ import annotations

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram
from prometheus_client.core import GaugeMetricFamily, Metric

from ccrwatch.ingest.verdict import Finding
from ccrwatch.worker.monitoring.monitor import SCORE_BUCKETS, counter
from ccrwatch.worker.stages.learner.learning import Learning
from ccrwatch.worker.stages.learner.review_metrics import ReviewMetrics

_SUMMARY_EVERY_S = 5.0
_HELP = {
    "label_probability": "c: the chance that a case is labelled.",
    "active_weights": "Parameters of the learner that are not zero.",
    "stored_cases": "Cases in the learner's store.",
    "waiting_verdicts": "Verdicts that are not yet learned, mostly because their records are not yet scored.",
    "last_case_age_seconds": "Event time since the latest case was learned.",
    "records_per_day": "The group's measured traffic.",
}


class LearnerMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._verdicts = counter(registry, "verdicts", "Verdicts taken.", "verdict", (*Finding, "skipped"))
        text = "Scores of cases just before they were learned."
        self._case_scores = Histogram("ccrwatch_case_score", text, buckets=SCORE_BUCKETS, registry=registry)
        self._values: dict[str, float] = {}
        self._summarised_at = 0.0
        self.reviews = ReviewMetrics(registry)
        registry.register(self)

    def committed(self, learning: Learning) -> None:
        trainer, news, values = learning.trainer, learning.news, self._values.copy()
        for finding, count in news.verdicts.items():
            self._verdicts.labels(finding).inc(count)
        for score in news.case_scores:
            self._case_scores.observe(score)
        is_quiet = learning.is_settled and not trainer.clock.behind
        if (
            not values
            or (news.verdicts and is_quiet)
            or time.monotonic() - self._summarised_at > _SUMMARY_EVERY_S
        ):
            summary, self._summarised_at = trainer.learner.summary(), time.monotonic()
            values["label_probability"], values["active_weights"] = summary.c, summary.active_weights
            values["stored_cases"] = summary.stored_cases
        last_case_ms = learning.position.last_case_ms or trainer.model.training.end_ms
        self._values = values | {
            "waiting_verdicts": len(learning.waiting) + learning.unread_verdicts,
            "last_case_age_seconds": max(trainer.now_ms - last_case_ms, 0) / 1000,
            "records_per_day": trainer.traffic.records_per_day,
        }

    def forget(self) -> None:
        self._values = {}
        self.reviews.stop()

    def collect(self) -> Iterator[Metric]:
        for name, value in self._values.items():
            yield GaugeMetricFamily(f"ccrwatch_{name}", _HELP[name], value)
