"""What goes into a history: events, and verdicts on earlier ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.jit import Flags, Floats, Ints, Keys

Values = NDArray[np.float32]

_PROBE_STEP = 256


@dataclass(frozen=True)
class Events:
    """In the order of their arrival. Hashes come from `hashing`, with the specification's salt."""

    ids: Keys  # EMPTY if there is none: such an event is never taken for a resent one
    times_ms: Ints  # UTC
    hashes: Keys  # [entity of `Specification.entities`, event]; EMPTY for an empty cell
    amounts: Floats  # NaN for an empty cell, and everywhere if there is no amount

    def __post_init__(self) -> None:
        if not self.ids.shape == self.times_ms.shape == self.amounts.shape == self.hashes.shape[1:]:
            raise ValueError("the events' columns differ in length")

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: slice | Flags | Ints) -> Events:
        return Events(self.ids[rows], self.times_ms[rows], self.hashes[:, rows], self.amounts[rows])

    @staticmethod
    def none(entities: int) -> Events:
        hashes = np.zeros((entities, 0), np.uint64)
        return Events(np.zeros(0, np.uint64), np.zeros(0, np.int64), hashes, np.zeros(0))


@dataclass(frozen=True)
class Verdicts:
    """In the order of their arrival.

    The history need not have seen their events. A case counts once, however often it is given. Any
    other verdict (cleared, withdrawn) undoes the case on its id, if there is one, and needs only that
    id. Where one of the event's entities is not known, give EMPTY.
    """

    events: Events  # what each verdict is about; ids must not be EMPTY
    labelled_at_ms: Ints
    is_case: Flags

    def __post_init__(self) -> None:
        if not self.events.ids.shape == self.labelled_at_ms.shape == self.is_case.shape:
            raise ValueError("the verdicts' columns differ in length")

    def __len__(self) -> int:
        return len(self.is_case)

    def __getitem__(self, rows: slice | Flags | Ints) -> Verdicts:
        return Verdicts(self.events[rows], self.labelled_at_ms[rows], self.is_case[rows])

    def due(self, times_ms: Ints) -> Ints:
        """For each verdict that falls due among these events, the event that it comes before.

        That is the first event later than both its `labelled_at` and its own event, so no event
        sees its own label. With verdicts sorted by the later of those two times, the due ones lead.
        """
        is_later = self.labelled_at_ms[::_PROBE_STEP] >= times_ms.max(initial=0)  # then so is all after it
        some = slice(is_later.argmax() * _PROBE_STEP if is_later.any() else None)
        arrivals_ms = np.maximum.accumulate(np.maximum(self.labelled_at_ms[some], self.events.times_ms[some]))
        rows = np.searchsorted(np.maximum.accumulate(times_ms), arrivals_ms, side="right")
        return rows[rows < len(times_ms)]


class Stream(NamedTuple):
    """Events as the kernels take them. `now_s` and `days` are the clock before each, then after the last."""

    times_s: Ints  # when each event counts
    now_s: Ints
    days: Ints
    amounts: Floats
    log_amounts: Floats  # NaN unless the amount is positive
    is_resent: Flags
