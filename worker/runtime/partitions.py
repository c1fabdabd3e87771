"""The partitions that a worker owns, and the moves between their states.

| from      | on                                             | to                             |
|-----------|------------------------------------------------|--------------------------------|
| (none)    | assigned                                       | restoring                      |
| restoring | restored                                       | running                        |
| restoring | a `StopError`                                  | stopped                        |
| running   | unknown outcome, lost input, the task's wish   | restoring, which finds out why |
| running   | a `StopError`                                  | stopped                        |
| stopped   | a new model or journal entry, or after a while | restoring                      |
| any       | revoked or lost                                | (none)                         |

Only a running partition is fetched. Leaving that state discards whatever it has not committed.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import CancelledError, Reader
from ccrwatch.worker.kafka.view import View
from ccrwatch.worker.runtime.stage import Bookmark, Place, Task
from ccrwatch.worker.runtime.stop import Cause, StopError, stop_for

_LOG_LEVELS = {
    Cause.NO_UPDATE: logging.INFO,
    Cause.NO_MODEL: logging.WARNING,
    Cause.NOT_WARMED: logging.WARNING,
    Cause.UNREACHABLE: logging.WARNING,
}
_log = logging.getLogger("ccrwatch")


class DeadFetcherError(Exception):
    """After an offset out of range, the client will not seek in that partition. Join with a new consumer."""


@dataclass
class Running:
    task: Task
    source: TopicPartition
    committed: Bookmark | None = None
    committed_at: float = 0.0
    is_paused: bool = True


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
        self.running: dict[Place, Running] = {}
        self.stopped: dict[Place, Stopped] = {}  # one stays here while it is looked at again
        self.restoring: dict[Place, _Restoring] = {}
        self._cluster, self._member = cluster, member
        self._feeds = Feeds(Reader(cluster))
        self._restorer = ThreadPoolExecutor(1, "restore")

    @property
    def owned(self) -> set[Place]:
        return {*self.running, *self.stopped, *self.restoring}

    def assign(self, places: list[Place], view: View) -> None:
        # Were the later seek ever lost, reading from the beginning would skip nothing.
        self._member.incremental_assign(sources := [self._source(place) for place in places])
        self._member.pause(sources)
        # A single stage goes first, since the others may be waiting for it.
        wanted = [place for place in places if place.partition == 0 or not place.stage.is_single]
        self.restore(sorted(wanted, key=lambda place: not place.stage.is_single), view)

    def restore(self, places: Iterable[Place], view: View) -> None:
        for place in list(places):
            self._halt(place)
            cancelled = Event()
            result = self._restorer.submit(self._restore, place, cancelled)
            self.restoring[place] = _Restoring(result, cancelled, time.monotonic(), view)

    def fail(self, place: Place, view: View, error: Exception) -> None:
        """A step that fails halfway leaves a task that must not be used again."""
        if isinstance(error, CancelledError):  # the worker is stopping
            self._halt(place)
        elif stop := stop_for(error):
            self._stop(place, view, stop)
        else:
            raise error

    def step_all(self, view: View, step: Callable[[Place, Task], None]) -> None:
        for place, running in list(self.running.items()):
            try:
                step(place, running.task)
            except Exception as error:
                self.fail(place, view, error)

    def release(self, places: Iterable[Place]) -> None:
        for place in list(places):
            self._forget(place)
            self.stopped.pop(place, None)

    def forget_topics(self) -> None:
        """What was read from topics that have since been made again no longer holds."""
        self._feeds = Feeds(self._feeds.reader)

    def advance(self, view: View) -> list[tuple[Place, int, float]]:
        """Make the moves that are due. Returns what now runs, its offset, and its restore's seconds."""
        self.restore([each for each in self.stopped if self._deserves_a_look(each, view)], view)
        started = []
        for place, restoring in list(self.restoring.items()):
            if not restoring.result.done():
                continue
            try:
                task = restoring.result.result()
                offset = task.bookmark().offset
                if not task.is_full:
                    self._seek(place, offset)
            except Exception as error:
                self.fail(place, restoring.view, error)
                continue
            del self.restoring[place]
            self.stopped.pop(place, None)
            self.running[place] = Running(task, self._source(place))
            started.append((place, offset, time.monotonic() - restoring.since))
        return started

    def fetch_for_those_with_room(self) -> None:
        """Pausing discards what the client has fetched ahead, so a task holds some input first."""
        for running in self.running.values():
            if running.task.is_full != running.is_paused:
                running.is_paused = running.task.is_full
                (self._member.pause if running.is_paused else self._member.resume)([running.source])

    def close(self) -> None:
        self.release(self.owned)
        self._restorer.shutdown(cancel_futures=True)
        self._feeds.reader.close()

    def _stop(self, place: Place, view: View, error: StopError) -> None:
        self._halt(place)
        before = self.stopped.get(place)
        self.stopped[place] = Stopped(error, time.monotonic(), view)
        if before is None or before.error.what != error.what:
            details = {"stage": place.stage.name, "partition": place.partition, "cause": error.cause}
            advice = error.advice(str(place), place.partition, self._cluster.settings.flags)
            _log.log(_LOG_LEVELS.get(error.cause, logging.ERROR), advice, extra=details)

    def _deserves_a_look(self, place: Place, view: View) -> bool:
        error, since, then = self.stopped[place]
        has_request = view.end("journal", place.partition) != then.end("journal", place.partition)
        return place not in self.restoring and (
            view.end("models") != then.end("models")
            or (error.needs_recover and has_request)
            or time.monotonic() - since > error.retry_s
        )

    def _restore(self, place: Place, cancelled: Event) -> Task:
        self._feeds.reader.cancelled = cancelled
        return place.stage.restore(place.partition, self._feeds)

    def _seek(self, place: Place, offset: int) -> None:
        # While it is paused, or the position from before could be fetched and found out of range.
        try:
            self._member.seek(self._source(place, offset))
        except KafkaException as failure:
            if failure.args[0].code() == KafkaError._STATE:
                raise DeadFetcherError(f"{place} can no longer be fetched") from failure
            raise

    def _halt(self, place: Place) -> None:
        self._forget(place)
        self._member.pause([self._source(place)])

    def _forget(self, place: Place) -> None:
        if running := self.running.pop(place, None):
            running.task.close()
        if restoring := self.restoring.pop(place, None):
            restoring.result.cancel()
            restoring.cancelled.set()

    def _source(self, place: Place, offset: int = OFFSET_BEGINNING) -> TopicPartition:
        return TopicPartition(getattr(self._cluster.topics, place.stage.role), place.partition, offset)
