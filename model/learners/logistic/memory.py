"""A bounded, weighted sample of all that a shard has seen.

This is priority sampling: a row stays while mass × importance / u, for its own random u, is above
a bar that rises whenever the memory fills. Weighted by max(mass, bar / importance), the rows that
stay give unbiased sums over all that came.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.jit import Flags, Floats, Ints, Keys
from ccrwatch.model.core.learner import State
from ccrwatch.model.search.sample import Status


class Rows(NamedTuple):
    keys: Keys
    times_ms: Ints
    status: Status
    backlog: Flags
    masses: Floats  # the records that a row stands for, fading with age
    importances: Floats
    priorities: Floats
    inputs: NDArray[np.float32]  # [row, weight]

    def take(self, rows: slice | Flags | Ints) -> Rows:
        return Rows._make(column[rows] for column in self)


class Memory:
    def __init__(self, capacity: int, weights: int) -> None:
        kinds = (np.uint64, np.int64, np.int8, np.bool_, np.float64, np.float64, np.float64)
        columns = [np.zeros(capacity, kind) for kind in kinds]
        self._slots = Rows._make([*columns, np.zeros((capacity, weights), np.float32)])
        self._capacity, self._size, self.bar = capacity, 0, 0.0

    @property
    def rows(self) -> Rows:
        """A view: changes to it stay."""
        return self._slots.take(slice(self._size))

    @property
    def weights(self) -> Floats:
        rows = self.rows
        return np.maximum(rows.masses, self.bar / rows.importances)

    def offer(self, rows: Rows) -> None:
        """The outcome is the same whether rows come together or one by one. Each must be above the bar."""
        while len(rows.keys) >= (room := self._capacity - self._size):
            self._append(rows.take(slice(room)))
            self.bar = float(np.partition(self._slots.priorities, self._capacity // 8)[self._capacity // 8])
            self.keep(self._slots.priorities > self.bar)
            rows = rows.take(room + np.flatnonzero(rows.priorities[room:] > self.bar))
        self._append(rows)

    def keep(self, wanted: Flags) -> None:
        kept, self._size = self.rows.take(wanted), 0
        self._append(kept)

    def fade(self, factor: float) -> None:
        self.rows.masses[:] *= factor
        self.rows.priorities[:] *= factor
        self.bar *= factor

    def state(self) -> State:
        return {"bar": self.bar, "rows": list(self.rows)}

    def load(self, state: State) -> None:
        rows = Rows._make(state["rows"])
        expected = self._slots.take(slice(min(len(rows.keys), self._capacity - 1)))
        if [column.shape for column in rows] != [column.shape for column in expected]:
            raise ValueError("its stored records have the wrong shape")
        self.bar = float(state["bar"])
        self._append(rows)

    def _append(self, rows: Rows) -> None:
        start, self._size = self._size, self._size + len(rows.keys)
        columns: tuple[Any, ...] = self._slots
        for slots, column in zip(columns, rows, strict=True):
            slots[start : self._size] = column
