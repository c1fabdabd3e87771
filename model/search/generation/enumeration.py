"""The two generators that list every tree of a kind, the simplest first."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations_with_replacement

from ccrwatch.model.formulas.primitives import PRIMITIVES
from ccrwatch.model.formulas.simplify import simplify
from ccrwatch.model.formulas.tree import Node, Tree, Variable, is_number
from ccrwatch.model.search.generation.superposition import BINARY, UNARY, ValuesOf, apply

MAX_DEGREE = 6


def exhaustive(
    variables: Sequence[Variable], depth: int, values_of: ValuesOf, primitives: Sequence[str] = UNARY + BINARY
) -> Iterator[Tree]:
    """Every superposition of one- and two-argument primitives up to a depth, once each."""
    known: list[Tree] = list(variables)
    seen = set(known)
    yield from filter(is_number, known)
    newest = 0
    for _ in range(depth - 1):
        older, newest, shallower = newest, len(known), known.copy()
        for tree in _unseen(_next_level(shallower, older, values_of, primitives), seen):
            known.append(tree)
            yield tree


def polynomial(variables: Sequence[Variable], degree: int, values_of: ValuesOf) -> Iterator[Tree]:
    """Products of up to `degree` terms, each a variable or one primitive of a variable."""
    terms = list(exhaustive(variables, 2, values_of, UNARY))
    products = (
        multiply(factors)
        for count in range(1, degree + 1)
        for factors in combinations_with_replacement(terms, count)
    )
    return _unseen(products, set())


def multiply(factors: Sequence[Tree]) -> Tree:
    """The product of any number of factors. That of conditions is their conjunction."""
    if len(factors) == 1:
        return factors[0]
    conjunction = PRIMITIVES["all"]
    if len(factors) in conjunction.arity and all(factor.scale in conjunction.takes for factor in factors):
        return Node("all", tuple(factors))
    if len(factors) in PRIMITIVES["product"].arity:
        return Node("product", tuple(factors))
    return Node("product", (*factors[:2], multiply(factors[2:])))


def _next_level(
    trees: list[Tree], older: int, values_of: ValuesOf, primitives: Sequence[str]
) -> Iterator[Tree]:
    """The trees that take at least one argument from `trees[older:]`."""
    for tree in trees[older:]:
        for name in primitives:
            if name in UNARY:
                yield from apply(name, (tree,), values_of)
    for position in range(older, len(trees)):
        for other in trees[:position]:
            for name in primitives:
                if name in BINARY:
                    yield from apply(name, (other, trees[position]), values_of)
                    if not PRIMITIVES[name].commutative:
                        yield from apply(name, (trees[position], other), values_of)


def _unseen(trees: Iterable[Tree], seen: set[Tree]) -> Iterator[Tree]:
    for tree in map(simplify, trees):
        if tree not in seen:
            seen.add(tree)
            yield tree
