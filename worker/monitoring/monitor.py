"""What the loop tells the outside: Prometheus metrics, liveness and readiness."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric

from ccrwatch.ingest.jit import Floats
from ccrwatch.ingest.verdict import Finding
from ccrwatch.worker.kafka.messages.records import REASONS
from ccrwatch.worker.monitoring.inputs import InputWatch
from ccrwatch.worker.monitoring.shards import ShardGauges
from ccrwatch.worker.runtime.partitions import Partitions
from ccrwatch.worker.runtime.stop import Cause
from ccrwatch.worker.runtime.watcher import View
from ccrwatch.worker.stages.scorer.task import Task

_STALE_VIEW_S = 15.0
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_SCORES = (1e-7, 1e-6, 1e-5, 1e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
# Any other stop follows its partition from worker to worker, so it says nothing about this one.
_OWN_FAULTS = (Cause.NEWER_FORMAT, Cause.UNREACHABLE)
_log = logging.getLogger("ccrwatch")


class Monitor:
    def __init__(self, stuck_seconds: float) -> None:
        self.registry = registry = CollectorRegistry()
        self._stuck_s = stuck_seconds
        self._beat_at = time.monotonic()
        self._outside: str | None = "starting"
        self._states: dict[int, tuple[str, str]] = {}
        self._seen_cluster_at = time.monotonic()

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"ccrwatch_{name}", text, labels, registry=registry)

        def histogram(name: str, text: str, buckets: tuple[float, ...] = _SECONDS) -> Histogram:
            return Histogram(f"ccrwatch_{name}", text, buckets=buckets, registry=registry)

        self.aborts = counter("failed_transactions", "Transactions that were aborted or lost.")
        self.batch_seconds = histogram("batch_duration_seconds", "Time to decode, score and learn a batch.")
        self.commit_seconds = histogram("commit_duration_seconds", "Time to send and commit a transaction.")
        self._restore_seconds = histogram("restore_duration_seconds", "Time from assignment to scoring.")
        self._case_scores = histogram("case_score", "Scores of cases just before they were learned.", _SCORES)
        self._records = counter("records", "Records scored and committed.")
        self._alerts = counter("alerts", "Alerts committed.")
        self._dead_letters = counter("dead_letters", "Messages refused.", "reason")
        self._verdicts = counter("verdicts", "Verdicts taken, once for each shard.", "verdict")
        self._bad_models = counter("skipped_models", "Damaged models that were skipped.")
        self._rebalances = counter("rebalances", "Changes of assignment.", "event")
        # A counter that first appears at 1 has no increase for Prometheus to see.
        for labelled, values in [
            (self._dead_letters, REASONS),
            (self._verdicts, (*Finding, "skipped")),
            (self._rebalances, ("assigned", "revoked", "lost")),
        ]:
            for value in values:
                labelled.labels(value)
        self._score_counts = np.zeros(len(_SCORES) + 1, np.int64)
        self._score_sum = 0.0
        self._shards, self._inputs = ShardGauges(), InputWatch()
        ProcessCollector(registry=registry)
        for collector in (self, self._shards, self._inputs):
            registry.register(collector)

    def committed(self, task: Task) -> None:
        tally = task.outbox.tally
        if tally.scores:
            self._count_scores(np.concatenate(tally.scores))
            self._alerts.inc(tally.alerts)
            self._inputs.add(task.shard.model, tally.sample)
        for counter, counts in ((self._dead_letters, tally.dead_letters), (self._verdicts, tally.verdicts)):
            for label, count in counts.items():
                counter.labels(label).inc(count)
        for score in tally.case_scores:
            self._case_scores.observe(score)
        self._shards.record(task)

    def restored(self, task: Task, seconds: float) -> None:
        self._restore_seconds.observe(seconds)
        self._shards.record(task)
        details = {
            "partition": task.partition,
            "offset": task.position.next_offset,
            "seconds": round(seconds, 3),
        }
        _log.info(f"partition {task.partition} is running with model {task.shard.model.id}", extra=details)

    def rebalanced(self, event: str, partitions: list[int]) -> None:
        if partitions:
            self._rebalances.labels(event).inc()
            _log.info(f"partitions {event}", extra={"partitions": sorted(partitions)})

    def skipped_models(self, count: int) -> None:
        self._bad_models.inc(count)

    def watch(self, partitions: Partitions, view: View, is_member: bool) -> None:
        """Once each time round the loop."""
        states = dict.fromkeys(partitions.running, ("running", ""))
        states |= dict.fromkeys(partitions.restoring, ("restoring", ""))
        states |= {
            each: ("stopped", stopped.error.cause.value) for each, stopped in partitions.stopped.items()
        }
        self._shards.own(states, view)
        if not states:
            self._inputs.clear()
        self._states, self._outside = states, None if is_member else "not in the group"
        self._beat_at, self._seen_cluster_at = time.monotonic(), view.seen_at

    def why_not_alive(self) -> str | None:
        quiet_s = time.monotonic() - self._beat_at
        return f"the loop has been stuck for {quiet_s:.0f} s" if quiet_s > self._stuck_s else None

    def why_not_ready(self, exclude_stopped: bool = False) -> str | None:
        """A rollout excludes stopped partitions: no new worker would ever be ready while it has one."""
        if trouble := self.why_not_alive() or self._outside:
            return trouble
        if time.monotonic() - self._seen_cluster_at > _STALE_VIEW_S:
            return "Kafka does not answer"
        waiting = [
            f"partition {partition} is {state}" + (cause and f" for {cause}")
            for partition, (state, cause) in sorted(self._states.items())
            if state == "restoring" or (cause and (cause in _OWN_FAULTS or not exclude_stopped))
        ]
        return "; ".join(waiting) or None

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("ccrwatch_ready", "1 if the worker is ready.", self.why_not_ready() is None)
        bounds = [*map(str, _SCORES), "+Inf"]
        buckets = list(zip(bounds, self._score_counts.cumsum().tolist(), strict=True))
        yield HistogramMetricFamily("ccrwatch_score", "Scores committed.", buckets, self._score_sum)

    def _count_scores(self, scores: Floats) -> None:
        self._records.inc(len(scores))
        self._score_counts += np.bincount(np.searchsorted(_SCORES, scores), minlength=len(_SCORES) + 1)
        self._score_sum += float(scores.sum())
