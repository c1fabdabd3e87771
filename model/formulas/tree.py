"""Typed expression trees. Only an admissible superposition can be built."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.codes import CODES, slot_name
from ccrwatch.ingest.jit import Floats
from ccrwatch.model.formulas.primitives import (
    MAX_MAGNITUDE,
    ON_VARIABLES,
    PRIMITIVES,
    WITH_KNOTS,
    Scale,
    parameter_fault,
)

MAX_DEPTH = 12
MAX_COMPLEXITY = 64


class InadmissibleError(ValueError):
    """A superposition that breaks a primitive's types, arity or parameters, or a limit of size."""


@dataclass(frozen=True)
class Variable:
    """A slot, and what its codes stand for."""

    slot: int
    name: str = field(compare=False)
    scale: Scale = field(compare=False)
    values: Floats = field(compare=False, repr=False)  # by code; NaN where a code has no value
    fill: float = field(compare=False)  # stands in for a missing value in arithmetic
    labels: Mapping[int, str] = field(compare=False, repr=False)  # the codes that are told by name

    columns = depth = complexity = 1

    @cached_property
    def text(self) -> str:
        return slot_name(self.slot)

    @property
    def variables(self) -> frozenset[Variable]:
        return frozenset({self})

    @cached_property
    def filled(self) -> Floats:
        return np.where(np.isnan(self.values), self.fill, self.values)


@dataclass(frozen=True, eq=False)
class Node:
    primitive: str
    arguments: tuple[Tree, ...]
    numbers: tuple[float, ...] = ()
    groups: tuple[tuple[int, ...], ...] = ()  # the parameters of `onehot`: each column's codes

    def __post_init__(self) -> None:
        if self.primitive not in PRIMITIVES:
            raise InadmissibleError(f"{self.primitive!r:.40} is not a primitive")
        if fault := self._argument_fault() or self._parameter_fault():
            raise InadmissibleError(f"{self.primitive} takes {fault}")
        if self.depth > MAX_DEPTH or self.complexity > MAX_COMPLEXITY:
            raise InadmissibleError(f"a formula is limited to {MAX_DEPTH} levels and {MAX_COMPLEXITY} nodes")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    @cached_property
    def text(self) -> str:
        """The form that `parse` reads."""
        parts = [argument.text for argument in self.arguments]
        parts += [repr(float(number)).removesuffix(".0") for number in self.numbers]
        parts += [str(list(group)) for group in self.groups]
        return f"{self.primitive}({', '.join(parts)})"

    @property
    def scale(self) -> Scale:
        return PRIMITIVES[self.primitive].gives or self.arguments[0].scale

    @property
    def columns(self) -> int:
        if self.primitive in ON_VARIABLES:
            return len(self.numbers or self.groups)
        return len(self.numbers) - 1 if self.primitive in WITH_KNOTS else 1

    @cached_property
    def depth(self) -> int:
        """The nodes from the root to the farthest leaf."""
        return 1 + max(argument.depth for argument in self.arguments)

    @cached_property
    def complexity(self) -> int:
        """The number of subtrees."""
        return 1 + sum(argument.complexity for argument in self.arguments)

    @cached_property
    def variables(self) -> frozenset[Variable]:
        return frozenset().union(*(argument.variables for argument in self.arguments))

    def over(self, *arguments: Tree) -> Node:
        return Node(self.primitive, arguments, self.numbers, self.groups)

    def _argument_fault(self) -> str | None:
        primitive = PRIMITIVES[self.primitive]
        if len(self.arguments) not in primitive.arity:
            return _count(primitive.arity, "argument")
        for argument in self.arguments:
            if argument.scale not in primitive.takes:
                return f"{' or '.join(sorted(primitive.takes))} arguments, not {argument.scale}"
            if self.primitive in ON_VARIABLES and not isinstance(argument, Variable):
                return "a variable"
            if argument.columns > 1 and self.primitive != "column":
                return "one column of each argument"
        return None

    def _parameter_fault(self) -> str | None:
        expected = PRIMITIVES[self.primitive].parameters
        if self.primitive == "onehot":
            valid = all(group and min(group) >= 0 and max(group) < CODES for group in self.groups)
            if self.numbers or len(self.groups) not in expected or not valid:
                return f"{_count(expected, 'list')} of codes from 0 to {CODES - 1}"
            return None
        if self.groups or len(self.numbers) not in expected:
            return _count(expected, "number")
        if self.primitive == "column" and self.numbers[0] not in range(1, self.arguments[0].columns + 1):
            return f"a column number from 1 to {self.arguments[0].columns}"
        return parameter_fault(self.primitive, self.numbers)


Tree = Variable | Node


class Feature(NamedTuple):
    """One number for each record: a tree's value, held between the ends of the outlier cut."""

    tree: Tree
    low: float = -MAX_MAGNITUDE
    high: float = MAX_MAGNITUDE


def is_number(tree: Tree) -> bool:
    """Whether the tree can stand as a feature."""
    return tree.columns == 1 and tree.scale in (Scale.LINEAR, Scale.BINARY)


def negate(tree: Tree) -> Node:
    return Node("negate", (tree,))


def subtrees(tree: Tree, path: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Tree]]:
    """Each subtree, with the argument positions that lead to it."""
    yield path, tree
    if isinstance(tree, Node):
        for position, argument in enumerate(tree.arguments):
            yield from subtrees(argument, (*path, position))


def graft(tree: Tree, path: tuple[int, ...], branch: Tree) -> Tree:
    """The tree with `branch` in place of the subtree at `path`."""
    if not path or isinstance(tree, Variable):
        return branch
    arguments = list(tree.arguments)
    arguments[path[0]] = graft(arguments[path[0]], path[1:], branch)
    return tree.over(*arguments)


def _count(allowed: range, noun: str) -> str:
    if len(allowed) > 1:
        return f"{allowed[0]} to {allowed[-1]} {noun}s"
    return f"{allowed[0]} {noun}{'' if allowed[0] == 1 else 's'}"
