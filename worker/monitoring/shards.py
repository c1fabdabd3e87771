"""Gauges by partition, as of its last commit. They go when the partition does."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client.core import GaugeMetricFamily, Metric

from ccrwatch.model.core.learner import Summary
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.runtime.watcher import View
from ccrwatch.worker.stages.scorer.task import Task

_SUMMARY_EVERY_S = 5.0
_HELP = {
    "lag_records": "Input offsets that are not yet committed.",
    "lag_seconds": "How long the oldest uncommitted record has waited, at most.",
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
    waiting_since_s: float  # no uncommitted record is older
    snapshot_s: float | None
    values: dict[str, float]


class ShardGauges:
    """Written by the loop and read by scrapes; each partition's entry is replaced whole."""

    def __init__(self) -> None:
        self._committed: dict[int, _Committed] = {}
        self._states: dict[int, tuple[str, str]] = {}
        self._caught_up_s: dict[int, float] = {}
        self._view: View | None = None

    def record(self, task: Task) -> None:
        shard, position, now = task.shard, task.position, time.time()
        before, tally = self._committed.get(task.partition), task.outbox.tally
        is_recent = before and before.model is shard.model and now - before.summarised_at < _SUMMARY_EVERY_S
        if before and is_recent and not tally.verdicts:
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
        waiting_since_s = before.waiting_since_s if before else now
        if tally.last_published_ms > 0:  # a message need not have a timestamp
            waiting_since_s = tally.last_published_ms / 1000
        snapshot_s = snapshot.taken_ms / 1000 if task.unsaved_records else None
        self._committed[task.partition] = _Committed(
            shard.model, summary, summarised_at, position.next_offset, waiting_since_s, snapshot_s, values
        )

    def own(self, states: dict[int, tuple[str, str]], view: View) -> None:
        """The state of each partition that the worker has, and its cause if it is stopped."""
        self._states, self._view = states, view
        for partition in self._committed.keys() - states.keys():
            del self._committed[partition]
            self._caught_up_s.pop(partition, None)
        for partition, committed in self._committed.items():
            if committed.next_offset >= view.end("transactions", partition):
                self._caught_up_s[partition] = time.time()

    def collect(self) -> Iterator[Metric]:
        if self._view is None:
            return
        yield GaugeMetricFamily(
            "ccrwatch_input_partitions", "Partitions of the input topic.", self._view.partitions
        )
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
            lag = max(self._view.end("transactions", partition) - committed.next_offset, 0)
            # After a quiet spell, the last scored record is far older than the one that waits.
            since_s = max(committed.waiting_since_s, self._caught_up_s.get(partition, 0))
            ageing = {
                "lag_records": lag,
                "lag_seconds": max(now - since_s, 0) if lag else 0,
                "snapshot_age_seconds": now - committed.snapshot_s if committed.snapshot_s else 0,
            }
            for name, value in (committed.values | ageing).items():
                gauges[name].add_metric([str(partition)], value)
        yield from (states, models, *gauges.values())
