"""The worker's loop: advance, consume, commit. No transaction is ever open while the consumer is served."""

from __future__ import annotations

import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from threading import Event
from typing import cast

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.kafka.clients import new_member
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import DENIED, MESSAGES_A_CALL, Reader, by_partition, offset_of
from ccrwatch.worker.monitoring.monitor import Monitor, PlaceState
from ccrwatch.worker.runtime.commit import AbortedError, Committer, FencedError, OutcomeUnknownError
from ccrwatch.worker.runtime.partitions import DeadFetcherError, Partitions
from ccrwatch.worker.runtime.stage import Outbox, Place, Stage, Task
from ccrwatch.worker.runtime.watcher import Watcher

_MOST_UNCOMMITTED = 65_536  # messages
_MOST_UNCOMMITTED_BYTES = 32 * 2**20  # of dead letters and the like
_BEHIND_FACTOR = 4  # while behind, a commit covers this many times `commit_ms`
_BEHIND_WAIT_S = 0.01  # a call that does not fill in this time shows that the worker has caught up
_ACTIVE_WAIT_S, _ACTIVE_WAIT_S_A_TASK = 0.005, 0.0003  # whichever is more, since a turn visits every task
_RECOMMIT_S = 3600  # brokers forget an offset a week after its last commit
_MOST_FENCINGS = 5  # within `patience_seconds`
_log = logging.getLogger("ccrwatch")


def run_stages(stages: Sequence[Stage], cluster: Cluster, monitor: Monitor, stopping: Event) -> None:
    """Until `stopping` is set. Raises InputError when Kafka cannot be made to take commits."""
    while not stopping.is_set():
        _Member(stages, cluster, monitor, stopping).run()


class _Member:
    """One stay in the group."""

    def __init__(self, stages: Sequence[Stage], cluster: Cluster, monitor: Monitor, stopping: Event) -> None:
        self._settings, self._monitor, self._stopping = cluster.settings, monitor, stopping
        self._stages = {getattr(cluster.topics, stage.role): stage for stage in stages}
        self._fed = next(stage for stage in stages if not stage.is_single)  # by the group's consumer
        self._watcher = Watcher(cluster)
        self._view = self._watcher.view
        self._feeds = Feeds(Reader(cluster))
        self._feeds.reader.cancelled = stopping
        self._member = new_member(cluster.settings, self._view.partitions)
        self._committer = Committer(cluster.settings, self._member)
        self._partitions = Partitions(cluster, self._member)
        self._is_member = False
        self._failing_since: float | None = None
        self._fenced_at: deque[float] = deque(maxlen=_MOST_FENCINGS)
        self._callback_error: Exception | None = None

    def run(self) -> None:
        with ExitStack() as cleanup:
            closers = [
                self._watcher.stop,
                self._feeds.reader.close,
                self._member.close,
                self._partitions.close,
            ]
            for close in [*(stage.close for stage in self._stages.values()), *closers]:
                cleanup.callback(close)
            self._committer.connect()
            self._member.subscribe(
                list(self._stages),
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
                self._follow_the_stages()
                if self._failing_since is None:
                    self._advance()
                    self._consume()
                else:  # serve the rebalance, but do not pile up more output
                    self._dispatch(self._poll(1, self._settings.commit_ms / 1000))
                self._commit()
                self._monitor.watch(self._states(), self._view, self._is_member, bool(self._failing_since))
            self._hand_over(list(self._partitions.running))

    def _follow_the_cluster(self) -> None:
        partitions, view = self._partitions, self._watcher.view
        if view.topic_ids != self._view.topic_ids:
            self._feeds = Feeds(self._feeds.reader)
            partitions.forget_topics()
            partitions.restore(partitions.owned, view)
            for stage in self._stages.values():
                stage.close()
        self._view = view
        for place, offset, seconds in partitions.advance(view):
            self._monitor.restore_seconds.observe(seconds)
            details = {"stage": place.stage.name, "partition": place.partition, "offset": offset}
            _log.info(
                f"{place} is running from offset {offset}", extra=details | {"seconds": round(seconds, 3)}
            )

    def _follow_the_stages(self) -> None:
        for place in {place.stage: place for place in self._partitions.running}.values():
            try:
                place.stage.follow(self._feeds, self._view)
            except Exception as error:
                self._partitions.fail(place, self._view, error)
        self._monitor.skipped_models.inc(self._feeds.take_bad_models())

    def _advance(self) -> None:
        self._partitions.step_all(self._view, lambda _, task: task.advance(self._view))
        self._partitions.fetch_for_those_with_room()

    def _consume(self) -> None:
        """Take what arrives within `commit_ms` of the first message, or for longer while behind."""
        commit_s = self._settings.commit_ms / 1000
        is_active = self._partitions.restoring or any(task.is_active or task.outbox for task in self._tasks())
        active_wait_s = min(
            max(_ACTIVE_WAIT_S, _ACTIVE_WAIT_S_A_TASK * len(self._partitions.running)), commit_s
        )
        consumed = self._poll(1, active_wait_s if is_active else commit_s)
        if not consumed or not any(task.wants_input for task in self._tasks()):
            self._dispatch(consumed)
            if is_active and consumed:
                time.sleep(active_wait_s)
            return
        started, uncommitted = time.monotonic(), 0
        while consumed:
            self._dispatch(consumed)
            uncommitted += len(consumed)
            spent_s, is_behind = time.monotonic() - started, len(consumed) == MESSAGES_A_CALL
            is_due = spent_s >= commit_s * (_BEHIND_FACTOR if is_behind else 1)
            if is_due or uncommitted >= _MOST_UNCOMMITTED or not self._has_room():
                break
            wait_s = _BEHIND_WAIT_S if is_active else max(commit_s - spent_s, _BEHIND_WAIT_S)
            consumed = self._poll(MESSAGES_A_CALL, wait_s)

    def _poll(self, count: int, timeout_s: float) -> list[Message]:
        consumed = self._member.consume(count, timeout_s)
        if self._callback_error:
            raise self._callback_error
        return consumed

    def _dispatch(self, consumed: list[Message]) -> None:
        partitions = self._partitions
        runs, events = by_partition(consumed)
        for partition, messages in runs.items():
            if running := partitions.running.get(place := Place(self._fed, partition)):
                try:
                    running.task.take(
                        messages, self._member.get_watermark_offsets(running.source, cached=True)[1]
                    )
                except Exception as failure:
                    partitions.fail(place, self._view, failure)
                if running.task.is_full:
                    partitions.fetch_for_those_with_room()
        for event in events:
            error = cast(KafkaError, event.error())
            place = Place(self._fed, cast(int, event.partition()))
            running = partitions.running.get(place) if self._stages.get(event.topic()) is self._fed else None
            if error.code() == KafkaError._PARTITION_EOF:
                if running:
                    running.task.reach(offset_of(event))
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                partitions.restore([place] if running else [], self._view)
            elif error.fatal() or error.code() in DENIED:
                raise KafkaException(error)
            else:
                _log.warning(f"the consumer reports: {error.str()}")

    def _has_room(self) -> bool:
        tasks = self._tasks()
        is_small = sum([task.outbox.size_bytes for task in tasks]) < _MOST_UNCOMMITTED_BYTES
        return is_small and any(task.wants_input for task in tasks)

    def _commit(self, leaving: Sequence[Place] = ()) -> None:
        partitions, started = self._partitions, time.monotonic()
        partitions.step_all(self._view, lambda place, task: task.prepare(self._view, place in leaving))
        due = {
            place: running
            for place, running in partitions.running.items()
            if running.task.outbox
            or running.task.must_restore
            or running.task.bookmark() != running.committed
            or started - running.committed_at > _RECOMMIT_S
        }
        try:
            if due:
                with self._monitor.committing():
                    self._committer.commit(list(due.values()))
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
        if due or not partitions.restoring:
            self._failing_since = None
        for running in due.values():
            running.task.committed()
            running.committed, running.committed_at = running.task.bookmark(), started
            running.task.outbox = Outbox()
        partitions.restore([place for place, running in due.items() if running.task.must_restore], self._view)

    def _note_failure(self, what: str) -> None:
        self._monitor.aborts.inc()
        _log.warning(what)
        self._failing_since = self._failing_since or time.monotonic()
        if time.monotonic() - self._failing_since > self._settings.patience_seconds:
            raise InputError(f"nothing could be committed for {self._settings.patience_seconds} s: {what}")

    def _note_lost_producer(self, error: OutcomeUnknownError) -> None:
        self._note_failure(f"the producer failed, so every partition is restored from Kafka: {error}")
        if isinstance(error, FencedError):
            times = self._fenced_at
            times.append(time.monotonic())
            if len(times) == times.maxlen and times[-1] - times[0] < self._settings.patience_seconds:
                raise InputError(f"fenced again and again; do two workers share an --instance? {error}")

    def _tasks(self) -> list[Task]:
        return [running.task for running in self._partitions.running.values()]

    def _states(self) -> list[PlaceState]:
        partitions = self._partitions
        states = dict.fromkeys(partitions.running, ("running", ""))
        states |= dict.fromkeys(partitions.restoring, ("restoring", ""))
        states |= {place: ("stopped", each.error.cause.value) for place, each in partitions.stopped.items()}
        return [
            PlaceState(place.stage.name, None if place.stage.is_single else place.partition, *state)
            for place, state in states.items()
        ]

    def _assigned(self, places: list[Place]) -> None:
        self._is_member = True
        self._partitions.assign(places, self._view)
        self._note_rebalance("assigned", places)

    def _revoked(self, places: list[Place]) -> None:
        self._hand_over(places)
        self._note_rebalance("revoked", places)

    def _lost(self, places: list[Place]) -> None:
        self._is_member = False
        self._partitions.release(places)
        self._note_rebalance("lost", places)

    def _note_rebalance(self, event: str, places: list[Place]) -> None:
        if places:
            self._monitor.rebalances.labels(event).inc()
            partitions = sorted(place.partition for place in places if not place.stage.is_single)
            stages = sorted({place.stage.name for place in places if place.stage.is_single})
            _log.info(f"partitions {event}", extra={"partitions": partitions, "stages": stages})

    def _hand_over(self, places: list[Place]) -> None:
        """A last snapshot spares the next owner a replay. If the commit fails, it replays."""
        self._commit(leaving=places)
        self._partitions.release(places)

    def _callback(
        self, handle: Callable[[list[Place]], None]
    ) -> Callable[[Consumer, list[TopicPartition]], None]:
        """An exception that left a rebalance callback would not stop the rebalance, so it is raised later."""

        def callback(_: Consumer, sources: list[TopicPartition]) -> None:
            try:
                handle([Place(self._stages[source.topic], source.partition) for source in sources])
            except Exception as error:
                self._partitions.release(self._partitions.owned)
                self._callback_error = error

        return callback
