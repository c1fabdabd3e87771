"""A bounded sample of the stream, weighted so that its sums estimate the stream's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ccrwatch.ingest.jit import Bytes, Floats, Ints, Keys, kernel
from ccrwatch.model.core.arithmetic import uniform
from ccrwatch.model.core.objective import CLEARED


class Rows(NamedTuple):
    keys: Keys
    times_ms: Ints
    status: Bytes
    weights: Floats  # the records of the stream that each stands for
    codes: Bytes

    def take(self, rows: slice | Ints) -> Rows:
        return Rows._make(column[rows] for column in self)


class Store:
    def __init__(self, capacity: int, features: int) -> None:
        self.capacity = capacity
        self.size = 0
        self._space = Rows(
            np.zeros(capacity, np.uint64),
            np.zeros(capacity, np.int64),
            np.zeros(capacity, np.uint8),
            np.zeros(capacity),
            np.zeros((capacity, features), np.uint8),
        )

    @property
    def rows(self) -> Rows:
        return self._space.take(slice(self.size))

    @property
    def room(self) -> int:
        return self.capacity - self.size

    def add(self, rows: Rows) -> None:
        stop = self.size + len(rows.keys)
        for field in range(len(rows)):
            self._space[field][self.size : stop] = rows[field]
        self.size = stop

    def extend(self, rows: Rows, make_room: Callable[[], None]) -> None:
        """Add any number of rows. `make_room` thins the store, and is called whenever it is full."""
        while len(rows.keys):
            room = self.room
            self.add(rows.take(slice(room)))
            rows = rows.take(slice(room, None))
            if not self.room:
                make_room()

    def load(self, columns: dict[str, Any]) -> None:
        """Fill an empty store from `rows._asdict()`. Raises ValueError if they do not fit it."""
        rows = Rows(**columns)
        expected = self._space.take(slice(min(len(rows.keys), self.capacity - 1)))
        if [column.shape for column in rows] != [column.shape for column in expected]:
            raise ValueError("its stored records do not fit together")
        if (rows.status > CLEARED).any() or not (np.isfinite(rows.weights) & (rows.weights >= 0)).all():
            raise ValueError("its stored records have values that cannot exist")
        self.add(rows)

    def remove(self, key: int, least_status: int) -> Bytes | None:
        """Returns the codes of a row that it removed, if there was one."""
        removed = None
        for row in np.flatnonzero(self._space.keys[: self.size] == np.uint64(key))[::-1]:
            if self._space.status[row] >= least_status:
                removed = self._space.codes[row].copy()
                self.size -= 1
                for column in self._space:
                    column[row] = column[self.size]
        return removed

    def thin(self, importance: Floats, size: int, seed: int) -> float:
        """Keep about `size` rows, and return the threshold that they met.

        A row's chance is its weight times its importance, over the threshold. Its weight is
        divided by that chance, so no weighted sum changes on average.
        """
        rows = self.rows
        priorities = rows.weights * importance
        threshold = _threshold(np.sort(priorities), size)
        order = np.lexsort((priorities, rows.status))
        kept = np.sort(order[_systematic(priorities[order], threshold, uniform(seed))])
        rows.weights[kept] *= np.maximum(1, threshold / priorities[kept])
        gaps = np.setdiff1d(np.arange(len(kept)), kept, assume_unique=True)
        for column in rows:
            column[gaps] = column[kept[len(kept) - len(gaps) :]]
        self.size = len(kept)
        return threshold


@kernel
def _threshold(ascending: Floats, size: int) -> float:
    """The priority at which the chances min(1, priority / threshold) add up to `size`."""
    threshold, total = 0.0, 0.0
    for row in range(len(ascending)):
        total += ascending[row]
        places = size - (len(ascending) - 1 - row)
        if places > 0 and ascending[row] * places <= total:
            threshold = total / places
    return threshold


@kernel
def _systematic(priorities: Floats, threshold: float, start: float) -> Ints:
    """Rows at even steps along the summed chances, which varies less than a coin for each."""
    kept, count, due = np.empty(len(priorities), np.int64), 0, start
    for row in range(len(priorities)):
        due += 1.0 if priorities[row] >= threshold else priorities[row] / threshold
        if due >= 1:
            kept[count], count, due = row, count + 1, due - 1
    return kept[:count]
