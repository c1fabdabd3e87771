"""What the scorers tell Prometheus. Nothing is counted until its commit holds."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric

from ccrwatch.ingest.jit import Bytes, Floats
from ccrwatch.model.scoring.exchange import Update
from ccrwatch.model.scoring.policy import Policy
from ccrwatch.model.scoring.scorer import Scored
from ccrwatch.worker.kafka.messages.records import Parsed
from ccrwatch.worker.kafka.view import View
from ccrwatch.worker.monitoring.monitor import SCORE_BUCKETS, Monitor, counter
from ccrwatch.worker.stages.scorer.inputs import InputWatch
from ccrwatch.worker.stages.scorer.scoring import Scoring
from ccrwatch.worker.stages.scorer.snapshots import SnapshotNote

_SAMPLED_A_BATCH, _SAMPLED_BATCHES = 64, 4
_BUCKETS = np.array(SCORE_BUCKETS)
_BY_PARTITION = {
    "lag_records": "Input offsets that are not yet committed.",
    "lag_seconds": "How long the oldest uncommitted record has waited, at most.",
    "snapshot_age_seconds": "Time since the latest snapshot, or 0 if nothing has happened since.",
    "snapshot_size_bytes": "Size of the latest snapshot.",
    "update_offset": "The update that it scores with, by its offset in the updates topic.",
    "alert_threshold": "The score, or the expected loss, from which a record is an alert.",
    "alert_budget": "Its part of the alerts a day that were asked for; absent with a fixed threshold.",
    "traffic_ratio": "Its measured share of the group's records.",
}


@dataclass
class Tally:
    """What a partition did since its last commit."""

    scores: list[Floats] = field(default_factory=list)
    reviews: int = 0
    repeats: int = 0
    rules: Counter[str] = field(default_factory=Counter)  # the events that name each
    dead_letters: Counter[str] = field(default_factory=Counter)
    sample: list[Bytes] = field(default_factory=list)
    last_published_ms: int = 0

    def add(self, parsed: Parsed, scored: Scored, policy: Policy) -> None:
        for refused in parsed.refused:
            self.dead_letters[refused.reason] += 1
        if parsed.messages:
            self.scores.append(scored.scores)
            self.reviews += int(np.count_nonzero(scored.alerts)) - len(scored.reviews)
            self.repeats += len(scored.reviews)
            if policy.rules:
                named = scored.ruling.rule[scored.alerts | scored.held].tolist()
                self.rules.update(filter(None, map(policy.rule_name, named)))
            self.last_published_ms = parsed.messages.published_ms
            if len(self.sample) < _SAMPLED_BATCHES:
                self.sample.append(parsed.batch.codes[:: 1 + len(parsed.batch) // _SAMPLED_A_BATCH].copy())


class _Committed(NamedTuple):
    update: Update
    update_offset: int
    next_offset: int
    waiting_since_s: float  # no uncommitted record is older
    snapshot: SnapshotNote
    has_unsaved_records: bool


class ScorerMetrics:
    """Written by the loop and read by scrapes; each partition's entry is replaced whole."""

    def __init__(self, monitor: Monitor) -> None:
        registry = monitor.registry
        self._records = counter(registry, "records", "Records scored and committed.")
        self._alerts = counter(registry, "alerts", "Alerts committed that opened a review.")
        self._repeats = counter(registry, "repeats", "Alerts committed that joined a review.")
        self._rules = counter(registry, "rule_decisions", "Alerts that a rule raised or held back.", "rule")
        self._dead_letters, self.batch_seconds = monitor.dead_letters, monitor.batch_seconds
        self._score_counts, self._score_sum = np.zeros(len(SCORE_BUCKETS) + 1, np.int64), 0.0
        self._committed: dict[int, _Committed] = {}
        self._caught_up_s: dict[int, float] = {}
        self._view: View | None = None
        self._heard_ms = 0
        self._inputs = InputWatch()
        registry.register(self)
        registry.register(self._inputs)

    def committed(
        self, scoring: Scoring, tally: Tally, snapshot: SnapshotNote, has_unsaved_records: bool
    ) -> None:
        if tally.scores:
            self._count_scores(np.concatenate(tally.scores))
            self._alerts.inc(tally.reviews)
            self._repeats.inc(tally.repeats)
            for rule, count in tally.rules.items():
                self._rules.labels(rule).inc(count)
            self._inputs.add(scoring.model, tally.sample)
        for reason, count in tally.dead_letters.items():
            self._dead_letters.labels(reason).inc(count)
        before, position = self._committed.get(scoring.partition), scoring.position
        since_s = before.waiting_since_s if before else time.time()
        if tally.last_published_ms > 0:  # a message need not have a timestamp
            since_s = tally.last_published_ms / 1000
        self._committed[scoring.partition] = _Committed(
            scoring.scorer.update,
            position.update_offset,
            position.next_offset,
            since_s,
            snapshot,
            has_unsaved_records,
        )

    def follow(self, view: View, heard_ms: int) -> None:
        if view is not self._view:
            for partition, committed in self._committed.items():
                if committed.next_offset >= view.end("transactions", partition):
                    self._caught_up_s[partition] = time.time()
        self._view, self._heard_ms = view, heard_ms

    def forget(self, partition: int) -> None:
        self._committed.pop(partition, None)
        self._caught_up_s.pop(partition, None)
        if not self._committed:
            self._inputs.clear()

    def collect(self) -> Iterator[Metric]:
        buckets = list(
            zip([*map(str, SCORE_BUCKETS), "+Inf"], self._score_counts.cumsum().tolist(), strict=True)
        )
        yield HistogramMetricFamily("ccrwatch_score", "Scores committed.", buckets, self._score_sum)
        if not (owned := self._committed.copy()) or self._view is None:
            return
        text = "Time since the learner published the latest update, or confirmed it."
        yield GaugeMetricFamily(
            "ccrwatch_update_age_seconds",
            text,
            max(time.time() - self._heard_ms / 1000, 0) if self._heard_ms else 0,
        )
        models = GaugeMetricFamily(
            "ccrwatch_model_info", "The live model.", labels=["partition", "model", "method"]
        )
        gauges = {
            name: GaugeMetricFamily(f"ccrwatch_{name}", text, labels=["partition"])
            for name, text in _BY_PARTITION.items()
        }
        for partition, committed in owned.items():
            model = committed.update.model
            models.add_metric([str(partition), model.id, model.training.method], 1)
            for name, value in self._gauges(partition, committed, self._view).items():
                gauges[name].add_metric([str(partition)], value)
        yield from (models, *gauges.values())

    def _gauges(self, partition: int, committed: _Committed, view: View) -> dict[str, float]:
        update, snapshot, now = committed.update, committed.snapshot, time.time()
        lag = max(view.end("transactions", partition) - committed.next_offset, 0)
        # After a quiet spell, the last scored record is far older than the one that waits.
        since_s = max(committed.waiting_since_s, self._caught_up_s.get(partition, 0))
        values = {
            "lag_records": lag,
            "lag_seconds": max(now - since_s, 0) if lag else 0,
            "snapshot_age_seconds": now - snapshot.taken_ms / 1000 if committed.has_unsaved_records else 0,
            "snapshot_size_bytes": snapshot.size_bytes,
            "update_offset": committed.update_offset,
            "alert_threshold": update.threshold,
            "traffic_ratio": update.share(partition),
        }
        if update.model.policy.threshold is None:
            values["alert_budget"] = update.alerts_per_day * update.share(partition)
        return values

    def _count_scores(self, scores: Floats) -> None:
        self._records.inc(len(scores))
        self._score_counts += np.bincount(_BUCKETS.searchsorted(scores), minlength=len(SCORE_BUCKETS) + 1)
        self._score_sum += float(scores.sum())
