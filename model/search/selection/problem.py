"""What every selector is given: candidate columns, labels, and each candidate's penalty."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ccrwatch.ingest.jit import Flags, Floats, kernel
from ccrwatch.model.core.training import Status
from ccrwatch.model.search.selection.newton import PRIOR_PRECISION, LogisticFit, irls, with_intercept

Subset = tuple[int, ...]


class Penalties(NamedTuple):
    """The log-likelihood that a subset must gain: each column's penalty, and one for each input it reads."""

    columns: Floats
    reads: Flags  # [column, input]
    input: float

    @staticmethod
    def flat(columns: int, penalty: float) -> Penalties:
        return Penalties(np.full(columns, penalty), np.zeros((columns, 0), bool), 0.0)

    def of(self, subset: Sequence[int]) -> float:
        rows = list(subset)
        return float(self.columns[rows].sum() + self.input * self.reads[rows].any(axis=0).sum())

    def of_adding(self, subset: Sequence[int]) -> Floats:
        unread = ~self.reads[list(subset)].any(axis=0)
        penalties: Floats = self.columns + self.input * np.count_nonzero(self.reads & unread, axis=1)
        return penalties


class Choice(NamedTuple):
    subset: Subset
    fit: LogisticFit
    error: float  # the loss and the penalty: what selection minimises

    @property
    def removal_costs(self) -> Floats:
        """The loss that dropping each feature would add, to second order."""
        costs: Floats = (self.fit.weights**2 / np.diag(np.linalg.inv(self.fit.information)) / 2)[1:]
        return costs


class ScoreTests(NamedTuple):
    """Every candidate against a fitted subset, without a fit of its own."""

    slopes: Floats
    curvatures: Floats  # of the part that the subset does not explain
    regressions: Floats  # [candidate, weight]: the part that it does

    @property
    def gains(self) -> Floats:
        return _expected_gains(self.slopes, self.curvatures)


@dataclass(frozen=True)
class Problem:
    columns: NDArray[np.float32]  # [candidate, record], centred, with a range near 1
    status: Status
    c: float
    penalties: Penalties
    most: int  # features to choose

    def design(self, subset: Sequence[int]) -> Floats:
        return with_intercept(self.values(subset))

    def values(self, subset: Sequence[int]) -> Floats:
        return self.columns[list(subset)].astype(np.float64)

    def choose(self, subset: Iterable[int], near: Choice | None = None) -> Choice:
        """Fit a subset, starting from the weights of a similar one."""
        chosen, start = tuple(map(int, subset)), None
        if near:
            known = dict(zip(near.subset, near.fit.weights[1:], strict=True))
            start = np.array([near.fit.weights[0], *(known.get(column, 0.0) for column in chosen)])
        fit = irls(self.design(chosen), self.status, self.c, PRIOR_PRECISION, start, tolerance=0.02)
        return Choice(chosen, fit, fit.loss + self.penalties.of(chosen))

    def best_of(self, subsets: Iterable[Sequence[int]]) -> Subset:
        """The subset with the least error, among those that are small enough and the empty one."""
        best = last = self.choose(())
        for subset in dict.fromkeys(tuple(sorted(subset)) for subset in subsets):
            if len(subset) <= self.most:
                last = self.choose(subset, last)
                best = last if last.error < best.error else best
        return best.subset

    def score_tests(self, choice: Choice) -> ScoreTests:
        fit = choice.fit
        weighted = np.vstack([self.design(choice.subset) * fit.curvatures, fit.residuals])
        products = (self.columns @ weighted.astype(np.float32).T).astype(np.float64)
        regressions = np.linalg.solve(fit.information, products[:, :-1].T).T.astype(np.float64)
        own = self._squares @ fit.curvatures.astype(np.float32)
        curvatures = np.maximum(own - (regressions * products[:, :-1]).sum(axis=1), 0) + PRIOR_PRECISION
        slopes = products[:, -1]
        slopes[list(choice.subset)] = 0
        return ScoreTests(slopes, curvatures, regressions)

    @cached_property
    def _squares(self) -> NDArray[np.float32]:
        return self.columns * self.columns


Selector = Callable[[Problem, Generator], Subset]


@kernel
def expected_gain(slope: float, curvature: float) -> float:
    """The log-likelihood that one more weight would gain.

    This is the Poisson deviance. For small steps it equals the score test's slope² / 2·curvature,
    which would promise far too much for one case in a group where hardly any was expected.
    """
    excess = abs(slope)
    return (curvature + excess) * math.log1p(excess / curvature) - excess


@kernel
def _expected_gains(slopes: Floats, curvatures: Floats) -> Floats:
    gains = np.empty(len(slopes))
    for column in range(len(slopes)):
        gains[column] = expected_gain(slopes[column], curvatures[column])
    return gains
