"""A forest and a linear part whose logits add up, a patch that lifts low ones, and how they score."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.jit import Bytes, Floats, Ints, kernel
from ccrwatch.model.core.learner import State
from ccrwatch.model.learners.boosted.linear import NO_LINEAR, Linear
from ccrwatch.model.learners.boosted.trees.blocks import (
    BLOCK,
    Splits,
    add_values,
    block_space,
    fill_ranks,
    find_leaves,
    splits_of,
)
from ccrwatch.model.learners.boosted.trees.forest import RANK, Forest, blank_forest, trace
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
        linear_slots = slots[model.linear.features].astype(np.int64)
        self._linear = _Table(linear_slots, model.linear.table, float(model.linear.intercept))
        self._splits = splits_of(model.forest, slots), splits_of(model.patch, slots)

    def __call__(self, codes: Bytes) -> Floats:
        return _logits(*self._splits, self._linear, self._columns, codes)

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
    slots: Ints
    values: Floats  # [place in `slots`, rank]
    intercept: float


@kernel
def _logits(forest: Splits, patch: Splits, linear: _Table, columns: Ints, codes: Bytes) -> Floats:
    logits, trees = np.full(len(codes), linear.intercept), np.arange(max(len(forest.value), len(patch.value)))
    ranks, leaves = block_space(len(columns), len(codes)), block_space(len(trees), len(codes))
    for first in range(0, len(codes), BLOCK):
        block = logits[first : first + BLOCK]
        fill_ranks(codes[first : first + BLOCK], columns, ranks)
        find_leaves(forest, ranks, len(block), leaves)
        add_values(forest.value, leaves, trees, block)
        add_values(linear.values, ranks, linear.slots, block)
        if len(patch.value):
            lifted = np.full(len(block), 0.0)
            find_leaves(patch, ranks, len(block), leaves)
            add_values(patch.value, leaves, trees, lifted)
            for row in range(len(block)):
                block[row] += _LIFT * max(lifted[row] - block[row], 0.0)
    return logits
