"""The records and the variables that the generators build features from."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy

import numpy as np

from ccrwatch.ingest.jit import Floats
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.model.core.statistics import Statistics
from ccrwatch.model.formulas.program import Program
from ccrwatch.model.formulas.tree import Feature, Tree, Variable
from ccrwatch.model.search.generation.scales import describe_slot
from ccrwatch.model.search.generation.scan import Axis, Scanner
from ccrwatch.model.search.sample import SearchSample


class SearchSpace:
    def __init__(self, sample: SearchSample, statistics: Statistics, recipe: Recipe | None) -> None:
        self.sample, self.statistics = sample, statistics
        slots = statistics.kept
        self.variables = [describe_slot(slot, statistics.counts[slot], recipe) for slot in slots.tolist()]
        self._positions = {variable: position for position, variable in enumerate(self.variables)}
        axes = [Axis.of_variable(variable, statistics.counts[variable.slot]) for variable in self.variables]
        self.scanner = Scanner(axes, sample.codes.T, slots)

    def on(self, sample: SearchSample) -> SearchSpace:
        """The same variables, on other records."""
        space = copy(self)
        space.sample, space.scanner = sample, self.scanner.on(sample.codes.T)
        return space

    @property
    def all_records(self) -> Floats:
        return np.ones(len(self.sample))

    def values_of(self, tree: Tree) -> Floats:
        values: Floats = Program([Feature(tree)]).evaluate(self.sample.codes)[0]
        return values

    def positions(self, trees: Sequence[Tree]) -> list[int]:
        """Where the variables that these trees read stand in `variables`."""
        read: set[Variable] = {variable for tree in trees for variable in tree.variables}
        return sorted(self._positions[variable] for variable in read)
