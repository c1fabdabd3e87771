"""A forest and a linear part whose logits add up, a patch that lifts low ones, and how they score."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.jit import Bytes, Floats, Ints, kernel
from ccrwatch.model.core.learner import State
from ccrwatch.model.learners.boosted.linear import NO_LINEAR, Linear
from ccrwatch.model.learners.boosted.trees.forest import BLOCK, RANK, Forest, add_trees, blank_forest, trace
from ccrwatch.model.learners.boosted.trees.gradients import total

NO_TREES = blank_forest(0)
_LIFT = 15 / 16  # of the way up to the patch's logit. All of it would make scores tie


class Ensemble(NamedTuple):
    forest: Forest
    linear: Linear = NO_LINEAR
    patch: Forest = NO_TREES

    def state(self) -> State:
        return {
            "forest": self.forest._asdict(),
            "linear": self.linear._asdict(),
            "patch": self.patch._asdict(),
        }

    @staticmethod
    def restore(state: State, features: int) -> Ensemble:
        model = Ensemble(Forest(**state["forest"]), Linear(**state["linear"]), Forest(**state["patch"]))
        for part in model:
            part.check(features)
        return model

    def logits(self, codes: Bytes) -> Floats:
        """For rows that hold the ensemble's own features, in order."""
        return Evaluator(self, np.arange(codes.shape[1]))(codes)


class Evaluator:
    """An ensemble, made ready for rows in which feature j is column `columns[j]`.

    It shares the forest's leaf values, so it follows changes to them.
    """

    def __init__(self, model: Ensemble, columns: Ints) -> None:
        is_used = model.forest.uses(len(columns)) + model.patch.uses(len(columns)) > 0
        is_used[model.linear.features] = True
        slots = (np.cumsum(is_used) - 1).astype(np.int32)  # each feature's place among those in use
        self._columns = columns[is_used]
        self._forest, self._patch = (
            trees._replace(feature=slots.take(trees.feature, mode="clip"))
            for trees in (model.forest, model.patch)
        )
        self._linear = _Table(slots[model.linear.features], model.linear.table, float(model.linear.intercept))

    def __call__(self, codes: Bytes) -> Floats:
        return _logits(self._forest, self._linear, self._patch, self._columns, codes)

    def leaves(self, record: Bytes) -> Ints:
        """The record's leaf in each tree of the forest."""
        return self._trace(self._forest, record[self._columns])[2]

    def explain(self, record: Bytes) -> tuple[float, Floats]:
        """A base, and each column's contribution. They add up to the record's logit."""
        used, (slots, values, intercept) = record[self._columns], self._linear
        base, by_slot, _ = self._trace(self._forest, used)
        base += intercept
        by_slot[slots] += values[np.arange(len(slots)), RANK[used[slots]]]
        if self._patch.trees:
            patch_base, by_trait, _ = self._trace(self._patch, used)
            if patch_base + total(by_trait) > base + total(by_slot):
                base, by_slot = base + _LIFT * (patch_base - base), by_slot + _LIFT * (by_trait - by_slot)
        by_column = np.zeros(len(record))
        by_column[self._columns] = by_slot
        return base, by_column

    @staticmethod
    def _trace(forest: Forest, used: Bytes) -> tuple[float, Floats, Ints]:
        by_slot, leaves = np.zeros(len(used)), np.empty(forest.trees, np.int64)
        return trace(forest, used, by_slot, leaves), by_slot, leaves


class _Table(NamedTuple):
    slots: NDArray[np.int32]
    values: Floats  # [place in `slots`, rank]
    intercept: float


@kernel
def _logits(forest: Forest, linear: _Table, patch: Forest, columns: Ints, codes: Bytes) -> Floats:
    slots, values, intercept = linear
    logits, lifted = np.full(len(codes), intercept), np.empty(BLOCK)
    ranks, leaves = np.zeros((len(columns), BLOCK), np.uint8), np.zeros(BLOCK, np.uint8)
    for first in range(0, len(codes), BLOCK):
        block = logits[first : first + BLOCK]
        for row in range(len(block)):
            for slot in range(len(columns)):
                ranks[slot, row] = RANK[codes[np.uint64(first + row), np.uint64(columns[slot])]]
        add_trees(forest, ranks, leaves, block)
        for place in range(len(slots)):
            asked = np.uint64(slots[place])
            for row in range(len(block)):
                block[row] += values[place, ranks[asked, row]]
        if len(patch.splits):
            lifted.fill(0.0)
            add_trees(patch, ranks, leaves, lifted)
            for row in range(len(block)):
                block[row] += _LIFT * max(lifted[row] - block[row], 0.0)
    return logits
