"""Conditions, ramps and their products, proposed where the current model's residuals point."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from numpy.random import Generator

from ccrwatch.ingest.jit import Floats, Ints
from ccrwatch.model.formulas.primitives import MAX_COLUMNS, Scale
from ccrwatch.model.formulas.simplify import simplify
from ccrwatch.model.formulas.tree import InadmissibleError, Node, Tree, is_number, negate
from ccrwatch.model.search.generation.enumeration import multiply
from ccrwatch.model.search.generation.grouping import group_categories
from ccrwatch.model.search.generation.penalties import input_penalty
from ccrwatch.model.search.generation.scales import columns_of, is_bounded, to_binary
from ccrwatch.model.search.generation.scan import GROUP, RAMP, STEP, ScanResult
from ccrwatch.model.search.generation.space import SearchSpace
from ccrwatch.model.search.selection.newton import LogisticFit

_MOST_FACTORS = 4
_SCAN_BUDGET = 3e8  # codes that one step's scans of all inputs may read
_SHORTLIST = 48  # the inputs that the other scans read


class Guide:
    """One step's proposals."""

    def __init__(
        self,
        space: SearchSpace,
        trees: Sequence[Tree],
        contributions: Floats,
        fit: LogisticFit,
        random: Generator,
    ) -> None:
        """`contributions` holds each chosen tree's part of each record's logit."""
        self._space, self._trees, self._contributions = space, trees, contributions
        self._fit, self._random, self._budget = fit, random, _SCAN_BUDGET
        read = space.positions(trees)
        self._entry_penalties = np.full(len(space.variables), input_penalty(len(space.variables)))
        self._entry_penalties[read] = 0
        self._alone = space.scanner.scan(fit.residuals, fit.curvatures, space.all_records)
        strength = self._alone.gains.max(axis=1)
        # The inputs, best first. One that is already in use carries no penalty.
        self.ranking: Ints = np.argsort(self._entry_penalties - strength, kind="stable")

    def proposals(self) -> Iterator[Tree]:
        singles = self._best(self._alone, 16)
        yield from singles
        yield from filter(is_number, (self._space.variables[i] for i in self.ranking[:32]))
        yield from self._groupings()
        yield from self._deepen(self._some(singles, 4))
        for position in self._random.permutation(len(self._trees)):
            yield from self._rebuild(self._trees[position], self._contributions[position])
        parents = [
            side for tree in self._trees for part in (tree, *factors_of(tree)) for side in _sides(part)
        ]
        for parent in self._some(list(dict.fromkeys(parents)), 16):
            yield from self._extend(factors_of(parent), self._fit.residuals, 2)

    def _deepen(self, seeds: Sequence[Tree]) -> Iterator[Tree]:
        """Grow a product factor by factor, since its first factors may gain too little on their own."""
        for seed in seeds:
            tree = self._riskiest(_sides(seed))
            for _ in range(_MOST_FACTORS - 1):
                if not (grown := list(self._extend(factors_of(tree), self._fit.residuals, 1))):
                    break
                yield from grown
                tree = self._riskiest(grown)

    def _rebuild(self, tree: Tree, contribution: Floats) -> Iterator[Tree]:
        """Take each factor out of a chosen feature, and fit another in its place."""
        residuals = self._fit.residuals + self._fit.curvatures * contribution
        factors = max(map(factors_of, _sides(tree) or [tree]), key=len)  # look inside a negated conjunction
        for position, factor in enumerate(factors):
            rest = factors[:position] + factors[position + 1 :]
            if rest:
                yield multiply(rest)
            yield from self._extend(rest, residuals, 1, np.array(self._space.positions([factor])))
            if self._random.random() < 0.3:
                yield from self._extend(rest, residuals, 2)

    def _extend(
        self, factors: list[Tree], residuals: Floats, count: int, axes: Ints | None = None
    ) -> Iterator[Tree]:
        if len(factors) >= _MOST_FACTORS:
            return
        within = self._space.values_of(multiply(factors)) if factors else self._space.all_records
        within = within / (np.abs(within).max() or 1)
        if axes is None:
            self._budget -= np.count_nonzero(within) * len(self.ranking)
            axes = self.ranking if self._budget > 0 else self.ranking[:_SHORTLIST].copy()
        found = self._space.scanner.scan(residuals, self._fit.curvatures, within, axes)
        for factor in self._best(found, count):
            with suppress(InadmissibleError):
                yield from (multiply([*factors, side]) for side in _sides(factor)[: 2 if factors else 1])

    def _best(self, found: ScanResult, count: int) -> list[Tree]:
        """For each of the best inputs, the better of its two conditions, and its ramp."""
        net = found.gains.max(axis=1) - self._entry_penalties[found.axes]
        factors = [
            self._space.scanner.factor(found, position, kind)
            for position in np.argsort(-net, kind="stable")[:count].tolist()
            for kind in (STEP if found.gains[position, STEP] >= found.gains[position, GROUP] else GROUP, RAMP)
        ]
        return [factor for factor in factors if factor]

    def _groupings(self) -> Iterator[Tree]:
        variables = [self._space.variables[position] for position in self.ranking[:_SHORTLIST]]
        categorical = [variable for variable in variables if variable.scale != Scale.LINEAR]
        for position in self._random.permutation(len(categorical))[:2]:
            variable = categorical[position]
            matrices = to_binary(variable)[:4]
            if variable.scale == Scale.NOMINAL and len(variable.labels) > 3:
                codes, fit = self._space.sample.codes[:, variable.slot], self._fit
                groups = int(self._random.integers(2, MAX_COLUMNS + 1))
                matrices.append(
                    group_categories(variable, codes, fit.residuals, fit.curvatures, groups, self._random)
                )
            yield from (column for matrix in matrices for column in columns_of(matrix))

    def _riskiest(self, trees: Sequence[Tree]) -> Tree:
        """The tree under which cases most exceed what the model expects."""

        def excess(tree: Tree) -> float:
            values = self._space.values_of(tree)
            return float(values @ self._fit.residuals / np.sqrt(values**2 @ self._fit.curvatures + 1))

        return max(trees, key=excess)

    def _some(self, trees: Sequence[Tree], count: int) -> list[Tree]:
        """A random few, with the earlier ones the likelier."""
        order = np.argsort(np.arange(1, len(trees) + 1) ** 0.5 * self._random.exponential(size=len(trees)))
        return [trees[position] for position in order[:count]]


def factors_of(tree: Tree) -> list[Tree]:
    if isinstance(tree, Node) and tree.primitive in ("all", "product"):
        return [factor for argument in tree.arguments for factor in factors_of(argument)]
    return [tree]


def _sides(tree: Tree) -> list[Tree]:
    """A tree between 0 and 1 and, where a primitive can say it, 1 less that tree."""
    if tree.scale == Scale.BINARY:
        return [tree, simplify(negate(tree))]
    if isinstance(tree, Node) and tree.primitive == "segments":
        return [tree, Node("segments", tree.arguments, tree.numbers[::-1])]
    return [tree] if is_bounded(tree) else []
