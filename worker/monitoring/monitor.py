"""What the loop tells the outside: its Prometheus metrics, liveness and readiness."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric

from ccrwatch.worker.kafka.messages.records import REASONS
from ccrwatch.worker.kafka.view import View

SCORE_BUCKETS = (1e-7, 1e-6, 1e-5, 1e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)

_STALE_VIEW_S = 15.0
_LONGEST_COMMIT_S = 5.0  # with its repeats; a rebalance costs less
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
# Any other stop follows its partition from worker to worker, so it says nothing about this one.
_OWN_FAULTS = ("newer_format", "unreachable")


def counter(
    registry: CollectorRegistry, name: str, text: str, label: str = "", values: Sequence[str] = ()
) -> Counter:
    made = Counter(f"ccrwatch_{name}", text, [label] if label else [], registry=registry)
    for value in values:  # a counter that first appears at 1 has no increase for Prometheus to see
        made.labels(value)
    return made


class PlaceState(NamedTuple):
    stage: str
    partition: int | None  # None for a stage that exists once
    state: str
    cause: str

    def __str__(self) -> str:
        who = f"the {self.stage}" if self.partition is None else f"partition {self.partition}"
        return f"{who} is {self.state}" + (self.cause and f" for {self.cause}")


class Monitor:
    def __init__(self, stuck_seconds: float) -> None:
        self.registry = registry = CollectorRegistry()
        self._stuck_s = stuck_seconds
        self._beat_at = time.monotonic()
        self._outside: str | None = "starting"
        self._states: list[PlaceState] = []
        self._view: View | None = None
        self._failing_since: float | None = None
        self._committing_since: float | None = None

        def seconds(name: str, text: str) -> Histogram:
            return Histogram(f"ccrwatch_{name}_duration_seconds", text, buckets=_SECONDS, registry=registry)

        self.aborts = counter(registry, "failed_transactions", "Transactions that were aborted or lost.")
        self.dead_letters = counter(registry, "dead_letters", "Messages refused.", "reason", REASONS)
        self.skipped_models = counter(registry, "skipped_models", "Damaged models that were skipped.")
        self.rebalances = counter(
            registry, "rebalances", "Changes of assignment.", "event", ("assigned", "revoked", "lost")
        )
        self.batch_seconds = seconds("batch", "Time to decode and score a batch.")
        self.restore_seconds = seconds("restore", "Time from assignment to running.")
        self._commit_seconds = seconds("commit", "Time to send and commit a transaction.")
        ProcessCollector(registry=registry)
        registry.register(self)

    @contextmanager
    def committing(self) -> Iterator[None]:
        self._committing_since = started = time.monotonic()
        try:
            yield
            self._commit_seconds.observe(time.monotonic() - started)
        except Exception:
            self._failing_since = self._failing_since or started
            raise
        finally:
            self._committing_since = None

    def watch(self, states: list[PlaceState], view: View, is_member: bool, is_failing: bool) -> None:
        """Once each time round the loop."""
        self._states, self._outside = states, None if is_member else "not in the group"
        self._beat_at, self._view = time.monotonic(), view
        if not is_failing:
            self._failing_since = None

    def why_not_alive(self) -> str | None:
        quiet_s = time.monotonic() - self._beat_at
        return f"the loop has been stuck for {quiet_s:.0f} s" if quiet_s > self._stuck_s else None

    def why_not_ready(self, exclude_stopped: bool = False) -> str | None:
        """A rollout excludes stopped partitions: no new worker would ever be ready while it has one."""
        if trouble := self.why_not_alive() or self._outside:
            return trouble
        now = time.monotonic()
        if self._view and now - self._view.seen_at > _STALE_VIEW_S:
            return "Kafka does not answer"
        if (
            uncommitted_s := now - (self._failing_since or self._committing_since or now)
        ) > _LONGEST_COMMIT_S:
            return f"nothing could be committed for {uncommitted_s:.0f} s"
        waiting = [
            each
            for each in self._states
            if each.state == "restoring"
            or (each.cause and (each.cause in _OWN_FAULTS or not exclude_stopped))
        ]
        return "; ".join(map(str, sorted(waiting, key=lambda each: (each.stage, each.partition)))) or None

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("ccrwatch_ready", "1 if the worker is ready.", self.why_not_ready() is None)
        if self._view is None:
            return
        yield GaugeMetricFamily(
            "ccrwatch_input_partitions", "Partitions of the input topic.", self._view.partitions
        )
        partitions = GaugeMetricFamily(
            "ccrwatch_partition_state", "1 for each owned partition.", labels=["partition", "state", "cause"]
        )
        stages = GaugeMetricFamily(
            "ccrwatch_stage_state",
            "1 for each owned stage that exists once.",
            labels=["stage", "state", "cause"],
        )
        for stage, partition, state, cause in self._states:
            if partition is None:
                stages.add_metric([stage, state, cause], 1)
            else:
                partitions.add_metric([str(partition), state, cause], 1)
        yield from (partitions, stages)
