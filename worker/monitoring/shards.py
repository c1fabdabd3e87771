"""Gauges by partition, as of its last commit. They go when the partition does."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client.core import GaugeMetricFamily, Metric

from model.fitted import Model
from model.learner import Summary
from worker.kafka.group.task import Task
from worker.kafka.group.watcher import View

_SUMMARY_EVERY_S = 5.0
_HELP = {
    "lag_records": "Input offsets that are not yet committed.",
    "lag_seconds": "While records wait, the time since the last scored one was published.",
    "snapshot_age_seconds": "Time since the latest snapshot, or 0 if nothing has happened since.",
    "snapshot_size_bytes": "Size of the latest snapshot.",
    "label_probability": "c: the chance that a case is labelled.",
    "alert_threshold": "The score from which a record is an alert.",
    "alert_budget": "This shard's part of the alerts a day; absent with a fixed threshold.",
    "traffic_ratio": "The shard's estimate of its share of the group's records.",
    "active_weights": "Parameters of the learner that are not zero.",
    "stored_cases": "Cases kept for replay.",
    "waiting_verdicts": "Verdicts read and waiting for the shard's event time.",
    "last_case_age_seconds": "Event time since the latest case was labelled.",
}


@dataclass
class _Committed:
    model: Model
    summary: Summary
    summarised_at: float
    next_offset: int
    published_s: float
    snapshot_s: float | None
    values: dict[str, float]


class ShardGauges:
    """Written by the loop and read by scrapes; each partition's entry is replaced whole."""

    def __init__(self) -> None:
        self._committed: dict[int, _Committed] = {}
        self._states: dict[int, tuple[str, str]] = {}
        self._view: View | None = None

    def record(self, task: Task) -> None:
        shard, position, now = task.shard, task.position, time.time()
        before = self._committed.get(task.partition)
        if before and before.model is shard.model and now - before.summarised_at < _SUMMARY_EVERY_S:
            summary, summarised_at = before.summary, before.summarised_at
        else:
            summary, summarised_at = shard.learner.summary(), now
        snapshot = task.checkpoint().snapshot
        last_case_ms = position.last_case_ms or shard.model.training.end_ms
        values = {
            "snapshot_size_bytes": snapshot.size_bytes,
            "label_probability": summary.c,
            "alert_threshold": shard.threshold,
            "traffic_ratio": shard.share,
            "active_weights": summary.active_weights,
            "stored_cases": summary.stored_cases,
            "waiting_verdicts": task.waiting_verdicts,
            "last_case_age_seconds": max(shard.event_time.now_ms - last_case_ms, 0) / 1000,
        }
        if shard.model.policy.threshold is None:
            values["alert_budget"] = shard.budget.alerts_per_day
        published_ms = task.outbox.tally.last_published_ms
        published_s = published_ms / 1000 if published_ms else before.published_s if before else now
        snapshot_s = snapshot.taken_ms / 1000 if task.unsaved_records else None
        self._committed[task.partition] = _Committed(
            shard.model, summary, summarised_at, position.next_offset, published_s, snapshot_s, values
        )

    def own(self, states: dict[int, tuple[str, str]], view: View) -> None:
        """The state of each partition that the worker has, and its cause if it is stopped."""
        self._states, self._view = states, view
        for partition in self._committed.keys() - states.keys():
            del self._committed[partition]

    def collect(self) -> Iterator[Metric]:
        states = GaugeMetricFamily(
            "ccrwatch_partition_state", "1 for each owned partition.", labels=["partition", "state", "cause"]
        )
        for partition, state in self._states.items():
            states.add_metric([str(partition), *state], 1)
        models = GaugeMetricFamily(
            "ccrwatch_model_info", "The live model.", labels=["partition", "model", "method"]
        )
        gauges = {
            name: GaugeMetricFamily(f"ccrwatch_{name}", text, labels=["partition"])
            for name, text in _HELP.items()
        }
        now = time.time()
        for partition, committed in self._committed.copy().items():
            models.add_metric([str(partition), committed.model.id, committed.model.training.method], 1)
            end = self._view.end("transactions", partition) if self._view else 0
            lag = max(end - committed.next_offset, 0)
            ageing = {
                "lag_records": lag,
                "lag_seconds": max(now - committed.published_s, 0) if lag else 0,
                "snapshot_age_seconds": now - committed.snapshot_s if committed.snapshot_s else 0,
            }
            for name, value in (committed.values | ageing).items():
                gauges[name].add_metric([str(partition)], value)
        yield from (states, models, *gauges.values())
