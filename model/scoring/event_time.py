"""Event time: the running median of recent timestamps, which a few odd ones cannot move."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ccrwatch.ingest.jit import Ints, inner_kernel, kernel

WINDOW = 31
QUORUM = 3  # with fewer timestamps, one outlier could be the median


@dataclass
class EventTime:
    now_ms: int  # until there is a quorum, the end of the model's history
    seen: int = 0
    arrivals: Ints = field(default_factory=lambda: np.zeros(WINDOW, np.int64))  # a ring
    ordered: Ints = field(default_factory=lambda: np.zeros(WINDOW, np.int64))

    def __post_init__(self) -> None:
        if self.arrivals.shape != (WINDOW,) or self.ordered.shape != (WINDOW,) or self.seen < 0:
            raise ValueError("its event time has the wrong shape")

    @property
    def known(self) -> bool:
        return self.seen >= QUORUM

    @property
    def latest_ms(self) -> int:
        """The highest recent timestamp."""
        return int(self.ordered[max(min(self.seen, WINDOW) - 1, 0)])

    def ahead(self, times_ms: Ints) -> Ints:
        """What `advance` would return, with no change."""
        return _medians(times_ms, self.now_ms, self.seen, self.arrivals.copy(), self.ordered.copy())

    def advance(self, times_ms: Ints) -> Ints:
        """Event time after each of these records."""
        clock_ms = _medians(times_ms, self.now_ms, self.seen, self.arrivals, self.ordered)
        self.seen += len(times_ms)
        self.now_ms = int(clock_ms[-1])
        return clock_ms


@kernel
def _medians(times_ms: Ints, now_ms: int, seen: int, arrivals: Ints, ordered: Ints) -> Ints:
    medians, rising = np.empty(len(times_ms), np.int64), 1
    while rising < len(times_ms) and times_ms[rising - 1] <= times_ms[rising]:
        rising += 1
    row = 0
    while row < len(times_ms):
        if row == WINDOW < rising:  # among times in order, the median is the one half a window back
            for later in range(WINDOW, rising):
                medians[later] = times_ms[later - WINDOW // 2]
            for place in range(WINDOW):
                last = rising - WINDOW + place
                ordered[place] = arrivals[(seen + last) % WINDOW] = times_ms[last]
            row = rising
            continue
        held = min(seen + row + 1, WINDOW)
        _replace_oldest(times_ms[row], seen + row, arrivals, ordered)
        medians[row] = ordered[(held - 1) // 2] if held >= QUORUM else now_ms
        row += 1
    return medians


@inner_kernel
def _replace_oldest(time_ms: int, seen: int, arrivals: Ints, ordered: Ints) -> None:
    last, oldest = min(seen, WINDOW - 1), seen % WINDOW
    hole = last
    if seen >= WINDOW:
        hole = 0
        while hole < last and ordered[hole] != arrivals[oldest]:
            hole += 1
    while hole < last and ordered[hole + 1] < time_ms:
        ordered[hole] = ordered[hole + 1]
        hole += 1
    while hole > 0 and ordered[hole - 1] > time_ms:
        ordered[hole] = ordered[hole - 1]
        hole -= 1
    ordered[hole] = arrivals[oldest] = time_ms
