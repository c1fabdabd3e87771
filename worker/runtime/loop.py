"""The worker's loop: consume, score, commit. No transaction is ever open while the consumer is served."""

from __future__ import annotations

import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from threading import Event
from typing import cast

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.kafka.clients import new_member
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import DENIED, MESSAGES_A_CALL, Reader, by_partition, offset_of
from ccrwatch.worker.monitoring.monitor import Monitor
from ccrwatch.worker.runtime.commit import AbortedError, Committer, FencedError, OutcomeUnknownError
from ccrwatch.worker.runtime.partitions import DeadFetcherError, Partitions
from ccrwatch.worker.runtime.watcher import Watcher
from ccrwatch.worker.stages.scorer.task import Outbox, Task

_MOST_UNCOMMITTED = 65_536  # messages
_MOST_UNCOMMITTED_BYTES = 32 * 2**20  # of dead letters
_BEHIND_FACTOR = 4  # while behind, a commit covers this many times `commit_ms`
_BEHIND_WAIT_S = 0.01  # a call that does not fill in this time shows that the worker has caught up
_IDLE_WAIT_S = 0.02
_SNAPSHOTS_A_COMMIT = 2
_MOST_FENCINGS = 5  # within `patience_seconds`
_log = logging.getLogger("ccrwatch")


@dataclass
class Worker:
    cluster: Cluster
    monitor: Monitor
    stopping: Event

    def run(self) -> None:
        """Until `stopping` is set. Raises InputError when Kafka cannot be made to take commits."""
        while not self.stopping.is_set():
            _Member(self.cluster, self.monitor, self.stopping).run()


class _Member:
    """One stay in the group."""

    def __init__(self, cluster: Cluster, monitor: Monitor, stopping: Event) -> None:
        self._settings, self._monitor, self._stopping = cluster.settings, monitor, stopping
        self._watcher = Watcher(cluster)
        self._view = self._watcher.view
        self._feeds = Feeds(Reader(cluster))
        self._feeds.reader.cancelled = stopping
        self._member = new_member(cluster.settings)
        self._committer = Committer(cluster.settings, self._member)
        self._partitions = Partitions(cluster, self._member)
        self._is_member = False
        self._failing_since: float | None = None
        self._fenced_at: deque[float] = deque(maxlen=_MOST_FENCINGS)
        self._callback_error: Exception | None = None

    def run(self) -> None:
        with ExitStack() as cleanup:
            for close in (
                self._watcher.stop,
                self._feeds.reader.close,
                self._member.close,
                self._partitions.close,
            ):
                cleanup.callback(close)
            self._committer.connect()
            self._member.subscribe(
                [self._settings.topics.transactions],
                on_assign=self._callback(self._assigned),
                on_revoke=self._callback(self._revoked),
                on_lost=self._callback(self._lost),
            )
            while not self._stopping.is_set():
                try:
                    self._follow_the_cluster()
                except DeadFetcherError as error:
                    _log.warning(f"joining the group anew, because {error}")
                    break
                self._consume()
                self._take_due_snapshots()
                self._commit()
                self._monitor.watch(self._partitions, self._view, self._is_member)
            self._hand_over(list(self._partitions.running))

    def _follow_the_cluster(self) -> None:
        partitions, view = self._partitions, self._watcher.view
        if view.topic_ids != self._view.topic_ids:
            self._feeds = Feeds(self._feeds.reader)
            partitions.forget_topics()
            partitions.restore(partitions.owned, view)
        self._view = view
        for task, seconds in partitions.advance(view):
            self._monitor.restored(task, seconds)
        for task in list(partitions.running.values()):
            with self._guarding(task):
                promotion = self._feeds.latest_promotion(view.end("models"))
                task.follow(promotion, self._feeds, view)
        self._monitor.skipped_models(self._feeds.take_bad_models())

    def _consume(self) -> None:
        """Score what arrives within `commit_ms` of the first message, or for longer while behind."""
        commit_s = self._settings.commit_ms / 1000
        if self._failing_since is not None:  # serve the rebalance, but do not pile up more output
            self._dispatch(self._poll(1, commit_s))
            return
        consumed = self._poll(1, _IDLE_WAIT_S if self._partitions.restoring else commit_s)
        started, uncommitted = time.monotonic(), 0
        while consumed:
            self._dispatch(consumed)
            uncommitted += len(consumed)
            spent_s, is_behind = time.monotonic() - started, len(consumed) == MESSAGES_A_CALL
            is_due = spent_s >= commit_s * (_BEHIND_FACTOR if is_behind else 1)
            if is_due or uncommitted >= _MOST_UNCOMMITTED or self._holds_many_dead_letters():
                break
            consumed = self._poll(MESSAGES_A_CALL, max(commit_s - spent_s, _BEHIND_WAIT_S))

    def _poll(self, count: int, timeout_s: float) -> list[Message]:
        consumed = self._member.consume(count, timeout_s)
        if self._callback_error:
            raise self._callback_error
        return consumed

    def _dispatch(self, consumed: list[Message]) -> None:
        started = time.monotonic()
        runs, events = by_partition(consumed)
        for partition, messages in runs.items():
            if task := self._partitions.running.get(partition):
                with self._guarding(task):
                    task.take(messages, self._feeds, self._view)
        if runs:
            self._monitor.batch_seconds.observe(time.monotonic() - started)
        for event in events:
            error = cast(KafkaError, event.error())
            task = self._partitions.running.get(cast(int, event.partition()))
            if error.code() == KafkaError._PARTITION_EOF:
                if task:
                    task.reach(offset_of(event))
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                self._partitions.restore([task.partition] if task else [], self._view)
            elif error.fatal() or error.code() in DENIED:
                raise KafkaException(error)
            else:
                _log.warning(f"the consumer reports: {error.str()}")

    def _holds_many_dead_letters(self) -> bool:
        held = sum(task.outbox.tally.dead_bytes for task in self._partitions.running.values())
        return held > _MOST_UNCOMMITTED_BYTES

    def _take_due_snapshots(self) -> None:
        due = [task for task in self._partitions.running.values() if task.wants_snapshot]
        for task in sorted(due, key=lambda task: -task.unsaved_records)[:_SNAPSHOTS_A_COMMIT]:
            with self._guarding(task):
                task.take_snapshot(self._view)

    def _commit(self) -> None:
        partitions, started = self._partitions, time.monotonic()
        tasks = [task for task in partitions.running.values() if task.checkpoint() != task.committed]
        try:
            if tasks:
                self._committer.commit(tasks)
        except AbortedError as error:
            self._note_failure(f"a transaction was aborted, and will be sent again: {error}")
            return
        except OutcomeUnknownError as error:
            self._note_lost_producer(error)
            partitions.restore(partitions.running, self._view)
            if not self._stopping.is_set():
                with suppress(KafkaException):  # or the restores wait until the old transaction times out
                    self._committer.connect()
            return
        if tasks or not partitions.restoring:
            self._failing_since = None
        for task in tasks:
            self._monitor.committed(task)
            task.committed, task.outbox = task.checkpoint(), Outbox()
        if tasks:
            self._monitor.commit_seconds.observe(time.monotonic() - started)
        partitions.restore([task.partition for task in tasks if task.is_choked], self._view)

    def _note_failure(self, what: str) -> None:
        self._monitor.aborts.inc()
        _log.warning(what)
        self._failing_since = self._failing_since or time.monotonic()
        if time.monotonic() - self._failing_since > self._settings.patience_seconds:
            raise InputError(f"nothing could be committed for {self._settings.patience_seconds} s: {what}")

    def _note_lost_producer(self, error: OutcomeUnknownError) -> None:
        self._note_failure(f"the producer failed, so every shard is restored from Kafka: {error}")
        if isinstance(error, FencedError):
            times = self._fenced_at
            times.append(time.monotonic())
            if len(times) == times.maxlen and times[-1] - times[0] < self._settings.patience_seconds:
                raise InputError(f"fenced again and again; do two workers share an --instance? {error}")

    def _guarding(self, task: Task) -> AbstractContextManager[None]:
        return self._partitions.guarding(task.partition, self._view)

    def _assigned(self, partitions: list[int]) -> None:
        self._is_member = True
        self._partitions.assign(partitions, self._view)
        self._monitor.rebalanced("assigned", partitions)

    def _revoked(self, partitions: list[int]) -> None:
        self._hand_over(partitions)
        self._monitor.rebalanced("revoked", partitions)

    def _lost(self, partitions: list[int]) -> None:
        self._is_member = False
        self._partitions.release(partitions)
        self._monitor.rebalanced("lost", partitions)

    def _hand_over(self, partitions: list[int]) -> None:
        """A last snapshot spares the next owner a replay. If the commit fails, it replays."""
        for partition in partitions:
            if (task := self._partitions.running.get(partition)) and task.unsaved_records:
                with self._guarding(task):
                    task.take_snapshot(self._view)
        self._commit()
        self._partitions.release(partitions)

    def _callback(
        self, handle: Callable[[list[int]], None]
    ) -> Callable[[Consumer, list[TopicPartition]], None]:
        """An exception that left a rebalance callback would not stop the rebalance, so it is raised later."""

        def callback(_: Consumer, places: list[TopicPartition]) -> None:
            try:
                handle([place.partition for place in places])
            except Exception as error:
                self._partitions.release(self._partitions.owned)
                self._callback_error = error

        return callback
