"""The reviews that are open: for a day and a value of the first entity, the id of its first alert."""

from __future__ import annotations

from collections import OrderedDict

import numpy as np

from ccrwatch.model.core.learner import State

MOST_REVIEWS = 200_000
_FEWEST_REVIEWS = 256  # kept whatever their day, so that a run of odd timestamps closes none
_DAYS_KEPT = 2  # either side of event time, for late records


class Reviews:
    def __init__(self, state: State | None = None) -> None:
        self._first_ids: OrderedDict[tuple[int, int], bytes] = OrderedDict()
        if state:
            keys = zip(state["days"].tolist(), state["entities"].tolist(), strict=True)
            self._first_ids.update(zip(keys, map(bytes, state["ids"].tolist()), strict=True))

    def first_id(self, day: int, entity: int) -> bytes | None:
        return self._first_ids.get((day, entity))

    def open(self, day: int, entity: int, record_id: bytes, today: int) -> None:
        held = self._first_ids
        held[day, entity] = record_id
        while len(held) > _FEWEST_REVIEWS:
            oldest_day, _ = next(iter(held))
            if abs(oldest_day - today) <= _DAYS_KEPT and len(held) <= MOST_REVIEWS:
                break
            held.popitem(last=False)

    def state(self) -> State:
        return {
            "days": np.array([day for day, _ in self._first_ids], np.int64),
            "entities": np.array([entity for _, entity in self._first_ids], np.uint64),
            "ids": np.array(list(self._first_ids.values()), np.bytes_),
        }
