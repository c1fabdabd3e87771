"""Simplification rules. Isomorphic trees simplify to the same tree, so a set drops the repeats."""

from ccrwatch.model.formulas.primitives import PRIMITIVES, WITH_KNOTS, Scale
from ccrwatch.model.formulas.tree import Node, Tree, Variable


def simplify(tree: Tree) -> Tree:
    if isinstance(tree, Variable):
        return tree
    arguments = tuple(map(simplify, tree.arguments))
    node = tree if arguments == tree.arguments else tree.over(*arguments)
    for rule in _RULES:
        rewritten = rule(node)
        if rewritten is not None and rewritten != node:
            return simplify(rewritten)
    return node


def one_column(matrix: Tree, number: int) -> Tree:
    """column(matrix, number) as a primitive of one column."""
    if isinstance(matrix, Variable) or matrix.columns == 1:
        return matrix
    end = number + 1 if matrix.primitive in WITH_KNOTS else number
    return Node(
        matrix.primitive, matrix.arguments, matrix.numbers[number - 1 : end], matrix.groups[number - 1 : end]
    )


def _take_column(node: Node) -> Tree | None:
    return one_column(node.arguments[0], int(node.numbers[0])) if node.primitive == "column" else None


def _cancel_involution(node: Node) -> Tree | None:
    """not not x = x, and 1 / (1 / x) = x."""
    inner = node.arguments[0]
    if isinstance(inner, Node) and node.primitive == inner.primitive in ("negate", "inverse"):
        return inner.arguments[0]
    return None


def _turn_ratio(node: Node) -> Tree | None:
    """1 / (x / y) = y / x, and x / (1 / y) = xy."""
    match node:
        case Node("inverse", (Node("ratio", (x, y)),)):
            return Node("ratio", (y, x))
        case Node("ratio", (x, Node("inverse", (y,)))):
            return Node("product", (x, y))
        case Node("product", (x, Node("inverse", (y,))) | (Node("inverse", (y,)), x)):
            return Node("ratio", (x, y)) if x.scale == Scale.LINEAR else None
    return None


def _square(node: Node) -> Tree | None:
    """x·x = x²."""
    match node:
        case Node("product", (x, y)) if x == y and x.scale == Scale.LINEAR:
            return Node("monomial", (x,), (2.0,))
    return None


def _flatten(node: Node) -> Tree | None:
    """(x + y) + z = x + y + z, where the arity allows."""
    primitive = PRIMITIVES[node.primitive]
    if not primitive.commutative:
        return None
    arguments: list[Tree] = []
    for argument in node.arguments:
        nested = isinstance(argument, Node) and argument.primitive == node.primitive
        arguments += argument.arguments if isinstance(argument, Node) and nested else [argument]
    return node.over(*arguments) if len(arguments) in primitive.arity else None


def _drop_repeats(node: Node) -> Tree | None:
    """x and x = x, and x or x = x."""
    if node.primitive not in ("all", "any"):
        return None
    distinct = list(dict.fromkeys(node.arguments))
    return node.over(*distinct) if len(distinct) > 1 else distinct[0]


def _sort(node: Node) -> Tree | None:
    if node.groups:
        return Node(node.primitive, node.arguments, (), tuple(tuple(sorted(set(g))) for g in node.groups))
    if PRIMITIVES[node.primitive].commutative:
        return node.over(*sorted(node.arguments, key=lambda argument: argument.text))
    return None


_RULES = (_take_column, _cancel_involution, _turn_ratio, _square, _flatten, _drop_repeats, _sort)
