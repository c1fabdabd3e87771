"""Where a partition's records go when several partitions are merged in order of time."""

from __future__ import annotations

import numpy as np

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.jit import Ints
from ccrwatch.model.scoring.event_time import EventTime

NEVER_MS = 2**62


class PartitionClock:
    def __init__(self) -> None:
        self.reached_ms = -NEVER_MS
        self.event_time = EventTime(-NEVER_MS)

    def places_ms(self, times_ms: Ints, is_last: bool = False) -> Ints:
        """The latest time so far. One far ahead of its neighbours is ignored: it would hold them up."""
        before_ms = self.event_time.advance(times_ms)
        after_ms = EventTime(NEVER_MS if is_last else -NEVER_MS).advance(times_ms[::-1].copy())[::-1]
        is_usual = times_ms <= np.maximum(before_ms, after_ms) + DAY_MS
        places_ms = np.maximum.accumulate(np.where(is_usual, times_ms, -NEVER_MS).clip(min=self.reached_ms))
        self.reached_ms = int(places_ms[-1])
        return places_ms
