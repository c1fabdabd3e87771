"""A condition's text as a tree. docs/rules.md describes the language."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

MAX_DEPTH = 30  # of brackets, `not` and minus signs
MAX_OPERATORS = 200

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_WORDS = {"and", "or", "not", "in", "is", "empty"}
_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+(?:_[0-9]+)*(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<text>"[^"\n]*"|'[^'\n]*')
    | (?P<name>`[^`\n]+`|[^\W\d][\w.]*)
    | (?P<mark>[<>=!]=|[-+*/<>=()\[\],])
    | (?P<stray>\S)""",
    re.VERBOSE,
)


class ConditionError(Exception):
    def __init__(self, cause: str, offset: int) -> None:
        super().__init__(cause)
        self.offset = offset  # in the condition's text


class Node(NamedTuple):
    """`kind` is an operator, or "number", "text" or "name" with its `spelling`, or "list"."""

    kind: str
    offset: int
    spelling: str = ""
    operands: tuple[Node, ...] = ()


def parse_condition(text: str) -> Node:
    parser = _Parser(text)
    tree = parser.either()
    parser.expect("end", "`and`, `or` or the end")
    return tree


def _tokens(text: str) -> list[Node]:
    tokens = []
    for found in _TOKEN.finditer(text):
        kind, spelling = found.lastgroup or "", found[0]
        if kind == "stray":
            cause = "is never closed" if spelling in "\"'`" else "has no meaning in a condition"
            raise ConditionError(f"{spelling!r} {cause}", found.start())
        if kind == "mark" or spelling.lower() in _WORDS:
            kind = "==" if spelling == "=" else spelling.lower()
        elif spelling[0] in "\"'`":
            spelling = spelling[1:-1]
        tokens.append(Node(kind, found.start(), spelling))
    return [*tokens, Node("end", len(text.rstrip()))]


class _Parser:
    """Recursive descent, with a method for each level of precedence from the loosest."""

    def __init__(self, text: str) -> None:
        self._tokens = _tokens(text)[::-1]
        self._depth = self._operators = 0

    def either(self) -> Node:
        return self._chain(self._both, "or")

    def expect(self, kind: str, wanted: str) -> Node:
        if token := self._take(kind):
            return token
        token = self._tokens[-1]
        found = {"end": "the end", "number": "a number", "text": "text"}.get(token.kind)
        raise ConditionError(f"expected {wanted}, and found {found or repr(token.spelling)}", token.offset)

    def _both(self) -> Node:
        return self._chain(self._negation, "and")

    def _negation(self) -> Node:
        if token := self._take("not"):
            return self._apply(token, self._inside(token, self._negation))
        return self._comparison()

    def _comparison(self) -> Node:
        left = self._sum()
        if token := self._take(*COMPARISONS):
            return self._apply(token, left, self._sum())
        if self._take("is"):
            negation = self._take("not")
            test = self._apply(self.expect("empty", "`empty`"), left)
        elif self._tokens[-1].kind in ("not", "in"):
            negation = self._take("not")
            test = self._apply(self.expect("in", "`in`"), left, self._take("name") or self._list())
        else:
            return left
        return self._apply(negation, test) if negation else test

    def _list(self) -> Node:
        opening, items = self.expect("[", "a list's name, or values in [ ]"), []
        while not self._take("]"):
            sign = "-" if self._take("-") else ""
            item = (not sign and self._take("text")) or self.expect("number", "a number, or text in quotes")
            items.append(item._replace(spelling=sign + item.spelling))
            if self._tokens[-1].kind != "]":
                self.expect(",", "a comma or ]")
        return Node("list", opening.offset, operands=tuple(items))

    def _sum(self) -> Node:
        return self._chain(self._product, "+", "-")

    def _product(self) -> Node:
        return self._chain(self._value, "*", "/")

    def _value(self) -> Node:
        if token := self._take("-"):
            return self._apply(token, Node("number", token.offset, "0"), self._inside(token, self._value))
        if token := self._take("("):
            inner = self._inside(token, self.either)
            self.expect(")", "a closing bracket")
            return inner
        return self._take("number", "text") or self.expect("name", "a column or a value")

    def _chain(self, operand: Callable[[], Node], *kinds: str) -> Node:
        tree = operand()
        while token := self._take(*kinds):
            tree = self._apply(token, tree, operand())
        return tree

    def _inside(self, token: Node, parse: Callable[[], Node]) -> Node:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise ConditionError(f"nested deeper than the limit of {MAX_DEPTH}", token.offset)
        tree = parse()
        self._depth -= 1
        return tree

    def _apply(self, operator: Node, *operands: Node) -> Node:
        self._operators += 1
        if self._operators > MAX_OPERATORS:
            raise ConditionError(f"over the limit of {MAX_OPERATORS} operators; use a list", operator.offset)
        return operator._replace(operands=operands)

    def _take(self, *kinds: str) -> Node | None:
        return self._tokens.pop() if self._tokens[-1].kind in kinds else None
