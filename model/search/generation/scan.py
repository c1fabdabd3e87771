"""Find the step, ramp and group of categories that best fit the residuals, on many inputs at once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.codes import CODES
from ccrwatch.ingest.jit import Bytes, Flags, Floats, Ints, kernel
from ccrwatch.model.formulas.primitives import MAX_MAGNITUDE, Scale
from ccrwatch.model.formulas.tree import Node, Tree, Variable, negate
from ccrwatch.model.search.generation.penalties import CUT_PENALTY, RAMP_PENALTY, group_penalty
from ccrwatch.model.search.generation.scales import categories, knots_of, rounded, threshold
from ccrwatch.model.search.selection.problem import expected_gain

STEP, RAMP, GROUP = range(3)

_KNOT_SHARES = np.array([0.005, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.995])
DAMPING = 0.3  # added to each curvature, so that a handful of records cannot show a large gain


class Axis(NamedTuple):
    """A variable, or a linear tree whose values have been put in bins."""

    tree: Tree
    values: Floats  # by code; NaN where there is none
    filled: Floats
    counts: Ints

    @staticmethod
    def of_variable(variable: Variable, counts: Ints) -> Axis:
        return Axis(variable, variable.values, variable.filled, counts)


class _Layout(NamedTuple):
    ordered: Ints  # [axis, rank]: the codes that occur and have a value, rising; then −1
    filled: Floats
    knots: Floats  # NaN where there are no more
    categories: Flags


class ScanResult(NamedTuple):
    axes: Ints
    gains: Floats  # [axis, kind], less the penalty of the parameters
    ends: Ints  # [axis, kind, 2]: a step's rank and direction, or a ramp's knots
    members: Flags  # [axis, kind, code]: a group's codes, or those without a value that join a step


class Scanner:
    def __init__(self, axes: Sequence[Axis], codes: Bytes, rows_of_axes: Ints) -> None:
        """`codes[rows_of_axes[i]]` holds the codes of axis i."""
        self.axes, self._codes, self._rows_of_axes = axes, codes, rows_of_axes
        self._layout = _Layout(
            np.full((len(axes), CODES + 1), -1),
            np.array([axis.filled for axis in axes]),
            np.full((len(axes), len(_KNOT_SHARES)), np.nan),
            np.zeros((len(axes), CODES), bool),
        )
        for index, (tree, values, _, counts) in enumerate(axes):
            valued = np.flatnonzero((counts > 0) & ~np.isnan(values))
            self._layout.ordered[index, : len(valued)] = valued[np.argsort(values[valued], kind="stable")]
            if tree.scale == Scale.LINEAR and len(valued) > 2:
                knots = knots_of(values[valued], counts[valued], _KNOT_SHARES)
                self._layout.knots[index, : len(knots)] = knots
            if isinstance(tree, Variable):
                self._layout.categories[index, categories(tree)] = True

    def on(self, codes: Bytes) -> Scanner:
        scanner = copy(self)
        scanner._codes = codes
        return scanner

    def scan(
        self, residuals: Floats, curvatures: Floats, within: Floats, axes: Ints | None = None
    ) -> ScanResult:
        """The best factor to multiply `within` by, with its gain over `within` alone."""
        axes = np.arange(len(self.axes)) if axes is None else axes
        rows = np.flatnonzero(within)
        terms = np.column_stack([residuals[rows] * within[rows], curvatures[rows] * within[rows] ** 2])
        terms[:, 0] -= terms[:, 1] * terms[:, 0].sum() / (terms[:, 1].sum() + 1e-300)
        found = ScanResult(
            axes,
            np.zeros((len(axes), 3)),
            np.zeros((len(axes), 3, 2), np.int64),
            np.zeros((len(axes), 3, CODES), bool),
        )
        _scan(self._codes, self._rows_of_axes, rows.astype(np.uint64), terms, self._layout, found)
        return found

    def factor(self, found: ScanResult, position: int, kind: int) -> Tree | None:
        if found.gains[position, kind] == -np.inf:
            return None
        index = found.axes[position]
        tree, values, *_ = self.axes[index]
        first, second = found.ends[position, kind]
        members = np.flatnonzero(found.members[position, kind]).tolist()
        if kind == RAMP:
            return Node("segments", (tree,), tuple(self._layout.knots[index, [first, second]].tolist()))
        if kind == GROUP:
            return Node("onehot", (tree,), groups=(tuple(members),))
        below, cut = values[self._layout.ordered[index, [first - 1, first]]].tolist()
        if not isinstance(tree, Variable):
            (cut,) = rounded([below / 10 + cut * 0.9], 30 * (cut - below))  # ties with the cut stay above it
            return Node("bands", (tree,), (cut, MAX_MAGNITUDE) if second else (-MAX_MAGNITUDE, cut))
        if second:
            return threshold(tree, cut, members)
        others = [code for code in tree.labels if np.isnan(values[code]) and code not in members]
        return negate(threshold(tree, cut, others))


@kernel
def _scan(
    codes: Bytes, rows_of_axes: Ints, rows: Ints, terms: Floats, layout: _Layout, found: ScanResult
) -> None:
    sums = np.empty((CODES, 2))  # each code's slope and curvature
    for position, axis in enumerate(found.axes):
        column = codes[rows_of_axes[axis]]
        sums[:] = 0
        for row in range(len(rows)):
            code = column[rows[row]]
            sums[code, 0] += terms[row, 0]
            sums[code, 1] += terms[row, 1]
        total = 1e-300
        for code in range(CODES):
            total += sums[code, 1]
        gains, ends, members = found.gains[position], found.ends[position], found.members[position]
        gains[STEP] = _best_step(sums, total, layout.ordered[axis], ends[STEP], members[STEP])
        gains[RAMP] = _best_ramp(sums, total, layout.filled[axis], layout.knots[axis], ends[RAMP])
        gains[GROUP] = _best_group(sums, total, layout.categories[axis], members[GROUP])


@kernel
def _split_gain(slope: float, curvature: float, total: float) -> float:
    return expected_gain(slope, max(curvature * (1 - curvature / total), 0.0) + DAMPING)


@kernel
def _best_step(sums: Floats, total: float, ordered: Ints, ends: Ints, members: Flags) -> float:
    """Codes without a value join one side of the step if that clearly gains."""
    levels, leaning = 0, np.zeros(CODES)
    for code in range(CODES):
        if sums[code, 0] ** 2 > 2 * (sums[code, 1] + DAMPING):
            leaning[code] = math.copysign(1.0, sums[code, 0])
    while ordered[levels] >= 0:
        leaning[ordered[levels]] = 0
        levels += 1
    best, best_sign = -np.inf, 0.0
    for sign in (1.0, -1.0):
        for upward in range(2):
            slope = curvature = 0.0
            for code in range(CODES):
                if leaning[code] == sign:
                    slope, curvature = slope + sums[code, 0], curvature + sums[code, 1]
            for taken in range(1, levels):
                code = ordered[levels - taken if upward else taken - 1]
                slope, curvature = slope + sums[code, 0], curvature + sums[code, 1]
                gain = _split_gain(slope, curvature, total) if slope * sign > 0 else -np.inf
                if gain > best:
                    best, best_sign = gain, sign
                    ends[0], ends[1] = levels - taken if upward else taken, upward
    for code in range(CODES):
        members[code] = leaning[code] == best_sign
    return best - CUT_PENALTY


@kernel
def _best_ramp(sums: Floats, total: float, filled: Floats, knots: Floats, ends: Ints) -> float:
    """Between two neighbouring knots every ramp is a straight line, so five sums describe the piece."""
    count = 0
    while count < len(knots) and not math.isnan(knots[count]):
        count += 1
    pieces = np.zeros((count + 1, 5))
    for code in range(CODES if count > 1 else 0):
        piece = 0
        while piece < count and knots[piece] < filled[code]:
            piece += 1
        along = filled[code] - knots[piece - 1] if 0 < piece < count else 0.0
        pieces[piece, 0] += sums[code, 0]
        pieces[piece, 1] += sums[code, 0] * along
        pieces[piece, 2] += sums[code, 1]
        pieces[piece, 3] += sums[code, 1] * along
        pieces[piece, 4] += sums[code, 1] * along * along
    best = -np.inf
    for low in range(count):
        for high in range(low + 1, count):
            slope = mean = square = 0.0
            for piece in range(low + 1, count + 1):
                rise = 1 / (knots[high] - knots[low]) if piece <= high else 0.0
                start = (knots[piece - 1] - knots[low]) * rise if piece <= high else 1.0
                slope += start * pieces[piece, 0] + rise * pieces[piece, 1]
                mean += start * pieces[piece, 2] + rise * pieces[piece, 3]
                square += start * (start * pieces[piece, 2] + 2 * rise * pieces[piece, 3])
                square += rise * rise * pieces[piece, 4]
            gain = expected_gain(slope, max(square - mean * mean / total, 0.0) + DAMPING)
            if gain > best:
                best, ends[0], ends[1] = gain, low, high
    return best - RAMP_PENALTY


@kernel
def _best_group(sums: Floats, total: float, eligible: Flags, members: Flags) -> float:
    """Take categories in the order of their evidence, first for cases and then against."""
    count = 0
    for code in range(CODES):
        count += eligible[code]
    best = -np.inf
    for sign in (1.0, -1.0):
        taken = np.zeros(CODES, np.bool_)
        slope = curvature = 0.0
        for size in range(1, count + 1):
            strongest, lean = -1, 0.0
            for code in range(CODES):
                if eligible[code] and not taken[code] and sign * sums[code, 0] / (sums[code, 1] + 3) > lean:
                    strongest, lean = code, sign * sums[code, 0] / (sums[code, 1] + 3)
            if strongest < 0:
                break
            taken[strongest] = True
            slope, curvature = slope + sums[strongest, 0], curvature + sums[strongest, 1]
            gain = _split_gain(slope, curvature, total) - group_penalty(size, count)
            if gain > best:
                best = gain
                for code in range(CODES):
                    members[code] = taken[code]
    return best
