"""The partitions that a worker owns, and the moves between their states.

| from      | on                                            | to                            |
|-----------|-----------------------------------------------|-------------------------------|
| (none)    | assigned                                      | restoring                     |
| restoring | restored                                      | running                       |
| restoring | a `StopError`                                 | stopped                       |
| running   | unknown outcome, lost input, dead-letter run  | restoring, which finds out why |
| running   | non-finite learner                            | stopped                       |
| stopped   | a new model or journal entry, or after a while | restoring                     |
| any       | revoked or lost                               | (none)                        |

Only a running partition is fetched. Leaving that state discards whatever it has not committed.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from threading import Event
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import CancelledError, Reader
from ccrwatch.worker.runtime.stop import Cause, StopError, stopping_on_failure
from ccrwatch.worker.runtime.watcher import View
from ccrwatch.worker.stages.scorer.recovery import restore_or_recover
from ccrwatch.worker.stages.scorer.stored import Stored
from ccrwatch.worker.stages.scorer.task import Task

# Until a stopped partition is looked at again though nothing seems to have changed.
_RETRY_S = {Cause.UNREACHABLE: 1.0, Cause.TOO_FEW_PARTITIONS: 2.0, Cause.NON_FINITE: float("inf")}
_USUAL_RETRY_S = 60.0
_log = logging.getLogger("ccrwatch")


class DeadFetcherError(Exception):
    """After an offset out of range, the client will not seek in that partition. Join with a new consumer."""


class _Restoring(NamedTuple):
    result: Future[Task]
    cancelled: Event
    since: float
    view: View


class Stopped(NamedTuple):
    error: StopError
    since: float
    view: View


class Partitions:
    def __init__(self, cluster: Cluster, member: Consumer) -> None:
        self.running: dict[int, Task] = {}
        self.stopped: dict[int, Stopped] = {}  # one stays here while it is looked at again
        self.restoring: dict[int, _Restoring] = {}
        self._cluster, self._member = cluster, member
        self._feeds = Feeds(Reader(cluster))
        self._restorer = ThreadPoolExecutor(1, "restore")

    @property
    def owned(self) -> set[int]:
        return {*self.running, *self.stopped, *self.restoring}

    def assign(self, partitions: list[int], view: View) -> None:
        # Were the later seek ever lost, reading from the beginning would skip nothing.
        self._member.incremental_assign(self._places(partitions))
        self.restore(partitions, view)

    def restore(self, partitions: Iterable[int], view: View) -> None:
        for partition in list(partitions):
            self._halt(partition)
            cancelled = Event()
            result = self._restorer.submit(self._restore, partition, cancelled)
            self.restoring[partition] = _Restoring(result, cancelled, time.monotonic(), view)

    @contextmanager
    def guarding(self, partition: int, view: View) -> Iterator[None]:
        try:
            with stopping_on_failure(partial(self._stop, partition, view)):
                yield
        except CancelledError:  # the worker is stopping, and this step was left halfway
            self._halt(partition)

    def _stop(self, partition: int, view: View, error: StopError) -> None:
        self._halt(partition)
        before = self.stopped.get(partition)
        self.stopped[partition] = Stopped(error, time.monotonic(), view)
        if before is None or before.error.what != error.what:
            level = logging.WARNING if error.cause in (Cause.NO_MODEL, Cause.UNREACHABLE) else logging.ERROR
            advice = error.advice(partition, self._cluster.settings.flags)
            _log.log(level, advice, extra={"partition": partition, "cause": error.cause})

    def release(self, partitions: Iterable[int]) -> None:
        for partition in list(partitions):
            self._forget(partition)
            self.stopped.pop(partition, None)

    def forget_topics(self) -> None:
        """What was read from topics that have since been made again no longer holds."""
        self._feeds = Feeds(self._feeds.reader)

    def advance(self, view: View) -> list[tuple[Task, float]]:
        """Make the moves that are due. Returns the tasks that now run, and how long each took to restore."""
        self.restore([each for each in self.stopped if self._deserves_a_look(each, view)], view)
        started = []
        for partition, restoring in list(self.restoring.items()):
            if not restoring.result.done():
                continue
            with self.guarding(partition, restoring.view):
                task = restoring.result.result()
                self._fetch_from(partition, task.position.next_offset)
                self.release([partition])
                self.running[partition] = task
                started.append((task, time.monotonic() - restoring.since))
        return started

    def close(self) -> None:
        self.release(self.owned)
        self._restorer.shutdown(cancel_futures=True)
        self._feeds.reader.close()

    def _deserves_a_look(self, partition: int, view: View) -> bool:
        error, since, then = self.stopped[partition]
        return partition not in self.restoring and (
            view.end("models") != then.end("models")
            or (error.needs_recover and view.end("journal", partition) != then.end("journal", partition))
            or time.monotonic() - since > _RETRY_S.get(error.cause, _USUAL_RETRY_S)
        )

    def _restore(self, partition: int, cancelled: Event) -> Task:
        self._feeds.reader.cancelled = cancelled
        return restore_or_recover(Stored(partition, self._feeds))

    def _fetch_from(self, partition: int, offset: int) -> None:
        # In this order, or the position from before the pause could be fetched and found out of range.
        try:
            self._member.seek(self._places([partition], offset)[0])
        except KafkaException as failure:
            if failure.args[0].code() == KafkaError._STATE:
                raise DeadFetcherError(f"partition {partition} can no longer be fetched") from failure
            raise
        self._member.resume(self._places([partition]))

    def _halt(self, partition: int) -> None:
        self._forget(partition)
        self._member.pause(self._places([partition]))

    def _forget(self, partition: int) -> None:
        self.running.pop(partition, None)
        if restoring := self.restoring.pop(partition, None):
            restoring.result.cancel()
            restoring.cancelled.set()

    def _places(self, partitions: list[int], offset: int = OFFSET_BEGINNING) -> list[TopicPartition]:
        return [TopicPartition(self._cluster.topics.transactions, each, offset) for each in partitions]
