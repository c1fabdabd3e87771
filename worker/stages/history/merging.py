"""Events of the raw partitions, merged in order of time while several have a backlog."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.jit import Ints
from ccrwatch.worker.kafka.time_order import NEVER_MS, PartitionClock


class _Run(NamedTuple):
    events: Batch
    offsets: Ints
    places_ms: Ints

    def part(self, rows: slice) -> _Run:
        return _Run(self.events[rows], self.offsets[rows], self.places_ms[rows])


class Merge:
    def __init__(self) -> None:
        self._runs: dict[int, deque[_Run]] = {}  # only of the partitions that hold any
        self._clocks: dict[int, PartitionClock] = {}

    def __bool__(self) -> bool:
        return bool(self._runs)

    def add(self, partition: int, events: Batch, offsets: Ints) -> None:
        places_ms = self._clocks.setdefault(partition, PartitionClock()).places_ms(events.times_ms)
        self._runs.setdefault(partition, deque()).append(_Run(events, offsets, places_ms))

    def held(self, partition: int) -> int:
        return sum(len(run.offsets) for run in self._runs.get(partition, ()))

    def first_offset(self, partition: int) -> int | None:
        return int(self._runs[partition][0].offsets[0]) if partition in self._runs else None

    def take(self, unread: Collection[int]) -> tuple[Batch, Ints] | None:
        """The events that none can come before, and their partitions. Those in `unread` have more."""
        if not self._runs or any(partition not in self._runs for partition in unread):
            return None
        goes_on = [runs for partition, runs in self._runs.items() if len(runs) > 1 or partition in unread]
        until_ms = min((runs[0].places_ms[-1] for runs in goes_on), default=NEVER_MS)
        taken = {}
        for partition, runs in sorted(self._runs.items()):
            if count := int(runs[0].places_ms.searchsorted(until_ms, "right")):
                run = runs.popleft()
                taken[partition] = run.part(slice(count))
                if count < len(run.offsets):
                    runs.appendleft(run.part(slice(count, None)))
            if not runs:
                del self._runs[partition]
        partitions = np.repeat(list(taken), [len(run.offsets) for run in taken.values()])
        if len(taken) == 1:
            return taken.popitem()[1].events, partitions
        order = np.argsort(np.concatenate([run.places_ms for run in taken.values()]), kind="stable")
        return Batch.join([run.events for run in taken.values()])[order], partitions[order]
