"""New trees from good ones, by subtree exchange and node mutation."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

from numpy.random import Generator

from ccrwatch.model.formulas.primitives import MAX_MAGNITUDE
from ccrwatch.model.formulas.tree import InadmissibleError, Node, Tree, Variable, graft, is_number, subtrees
from ccrwatch.model.search.generation.scales import categories, rounded
from ccrwatch.model.search.generation.superposition import BINARY, UNARY, ValuesOf, apply

Item = TypeVar("Item")


def breed(
    parents: Sequence[Tree],
    variables: Sequence[Variable],
    attempts: int,
    values_of: ValuesOf,
    random: Generator,
) -> Iterator[Tree]:
    """Offspring that are admissible. The other attempts yield nothing."""
    for _ in range(attempts):
        children: Sequence[Tree] = ()
        with suppress(InadmissibleError):
            parent = _pick(parents, random)
            if random.random() < 0.3:
                children = exchange(parent, _pick(parents, random), random)
            else:
                children = [mutate(parent, _pick(variables, random), values_of, random)]
        yield from filter(is_number, children)


def exchange(first: Tree, second: Tree, random: Generator) -> tuple[Tree, Tree]:
    """Swap a random subtree of one for a subtree of the other that has the same scale."""
    path, branch = _pick(list(subtrees(first)), random)
    alike = [(place, tree) for place, tree in subtrees(second) if tree.scale == branch.scale]
    other_path, other_branch = _pick(alike, random)
    return graft(first, path, other_branch), graft(second, other_path, branch)


def mutate(tree: Tree, variable: Variable, values_of: ValuesOf, random: Generator) -> Tree:
    """Change one node: its parameters, its primitive or its variable; or remove it, or put one above it."""
    path, node = _pick(list(subtrees(tree)), random)
    move = random.random()
    if move < 0.3:
        name = _pick(UNARY + BINARY, random)
        branch: Tree = _pick(apply(name, (node,) if name in UNARY else (node, variable), values_of), random)
    elif isinstance(node, Variable):
        branch = variable
    elif move < 0.4:
        branch = _pick(node.arguments, random)
    elif move < 0.8 and (node.numbers or node.groups):
        branch = _nudge(node, random)
    else:
        name = _pick(UNARY if len(node.arguments) == 1 else BINARY, random)
        branch = _pick(apply(name, node.arguments, values_of), random)
    return graft(tree, path, branch)


def _nudge(node: Node, random: Generator) -> Node:
    argument = node.arguments[0]
    if node.groups and isinstance(argument, Variable):
        group = set(node.groups[0]) ^ {_pick(categories(argument), random)}
        return Node(node.primitive, node.arguments, groups=(tuple(group),))
    numbers, position = list(node.numbers), random.integers(len(node.numbers))
    finite = [number for number in numbers if abs(number) < MAX_MAGNITUDE]
    if numbers[position] in finite:
        spread = max(finite) - min(finite) or abs(numbers[position])
        (numbers[position],) = rounded([numbers[position] + random.normal() * spread / 4], spread)
    return Node(node.primitive, node.arguments, tuple(numbers))


def _pick(items: Sequence[Item], random: Generator) -> Item:
    if not items:
        raise InadmissibleError("nothing fits here")
    return items[int(random.integers(len(items)))]
