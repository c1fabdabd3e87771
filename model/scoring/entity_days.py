"""What a scorer remembers of an entity's day, for the few entities that stand out."""

from __future__ import annotations

from collections import OrderedDict
from typing import Generic, TypeVar

import numpy as np

from ccrwatch.model.core.learner import State

MOST_HELD = 200_000
_FEWEST_HELD = 256  # whatever their day, so that a run of odd timestamps drops none
_DAYS_KEPT = 2  # either side of event time, for late records

Value = TypeVar("Value", bytes, float)


class EntityDays(Generic[Value]):
    def __init__(self, state: State | None = None) -> None:
        self._held: OrderedDict[tuple[int, int], Value] = OrderedDict()
        if state:
            keys = zip(state["days"].tolist(), state["entities"].tolist(), strict=True)
            self._held.update(zip(keys, state["values"].tolist(), strict=True))

    def get(self, day: int, entity: int) -> Value | None:
        return self._held.get((day, entity))

    def put(self, day: int, entity: int, value: Value, today: int) -> None:
        held = self._held
        held[day, entity] = value
        while len(held) > _FEWEST_HELD:
            oldest_day, _ = next(iter(held))
            if abs(oldest_day - today) <= _DAYS_KEPT and len(held) <= MOST_HELD:
                break
            held.popitem(last=False)

    def state(self) -> State:
        return {
            "days": np.array([day for day, _ in self._held], np.int64),
            "entities": np.array([entity for _, entity in self._held], np.uint64),
            "values": np.array(list(self._held.values())),
        }
