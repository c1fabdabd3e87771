"""Check each condition's names and types, and turn it into steps."""

import difflib
from collections.abc import Collection, Hashable, Mapping
from typing import TypeVar

import numpy as np

from ccrwatch.ingest.jit import Keys
from ccrwatch.ingest.tables.cells import PADDING, column_key
from ccrwatch.model.rules import program
from ccrwatch.model.rules.file import RuleFile
from ccrwatch.model.rules.rule_set import PROBE, SCORE, HashTexts, Kind, RuleSet
from ccrwatch.model.rules.syntax import COMPARISONS, ConditionError, Node, parse_condition

MAX_STEPS = 20_000

Item = TypeVar("Item", bound=Hashable)

_ARITHMETIC = {"+": program.ADD, "-": program.SUBTRACT, "*": program.MULTIPLY, "/": program.DIVIDE}


def compile_rules(
    file: RuleFile, columns: Mapping[str, Kind], lists: Mapping[str, Keys], hash_texts: HashTexts
) -> RuleSet:
    """`columns` are the event's columns and history features; `score` is always there.

    `lists` holds the hashed entries of each of `file.lists`. `hash_texts` gives a 64-bit hash of each text,
    and so decides which spellings match. The same function must hash the cells for `RuleSet.decide`.
    """
    compiler, results = _Compiler({**columns, SCORE: "number"}, lists, hash_texts), []
    for place, rule in enumerate(file.rules):
        try:
            results.append(compiler.truth(parse_condition(rule.condition)))
            if len(compiler.steps) > MAX_STEPS:
                raise ConditionError(f"the rules so far are over the limit of {MAX_STEPS:,} steps", 0)
        except ConditionError as error:
            lines_after = rule.condition.count("\n", error.offset)
            cause = f"rule {rule.name!r}: {error}"
            raise file.error(("rule", place, rule.action), cause, lines_after) from None
    return RuleSet(
        names=[rule.name for rule in file.rules],
        is_never=np.array([rule.action == "never" for rule in file.rules], np.bool_),
        number_columns=list(compiler.numbers),
        text_columns=list(compiler.texts),
        empty_hash=compiler.empty_hash,
        probe_hash=int(hash_texts([PROBE])[0]),
        steps=np.array(list(compiler.steps), np.int64).reshape(-1, 3),
        constants=np.array(list(compiler.constants), np.float64),
        lists=compiler.lists,
        results=np.array(results, np.int64),
    )


class _Compiler:
    """Its methods return a step's place. A step that several rules share is made once."""

    def __init__(self, columns: Mapping[str, Kind], named: Mapping[str, Keys], hash_texts: HashTexts) -> None:
        self._columns, self._named, self._hash_texts = columns, named, hash_texts
        self._list_places: dict[Hashable, int] = {}
        self.steps: dict[tuple[int, int, int], int] = {}
        self.constants: dict[float, int] = {}
        self.numbers: dict[str, int] = {}
        self.texts: dict[str, int] = {}
        self.lists: list[Keys] = []
        self.empty_hash = int(hash_texts([""])[0])

    def truth(self, node: Node) -> int:
        if node.kind in ("and", "or", "not"):
            operation = {"and": program.AND, "or": program.OR, "not": program.NOT}[node.kind]
            return self._step(operation, *[self.truth(operand) for operand in node.operands])
        if node.kind not in (*COMPARISONS, "in", "empty"):
            raise ConditionError(f"{self._describe(node)}, and must be compared with something", node.offset)
        left, right = node.operands[0], node.operands[-1]
        if node.kind == "empty":
            if self._is_text(left):
                return self._step(program.TEXT_IS_EMPTY, self._text_column(left))
            return self._step(program.IS_EMPTY, self._number(left))
        if node.kind == "in":
            return self._membership(left, right)
        if node.kind in ("==", "!="):
            equal = self._equality(left, right)
            return equal if node.kind == "==" else self._step(program.NOT, equal)
        first, second = self._number(left), self._number(right)
        operation = program.AT_MOST if "=" in node.kind else program.LESS
        return self._step(operation, *((first, second) if "<" in node.kind else (second, first)))

    def _equality(self, left: Node, right: Node) -> int:
        self._check_alike(left, right)
        if not self._is_text(left):
            return self._step(program.EQUAL, self._number(left), self._number(right))
        if left.kind == right.kind == "name":
            return self._step(program.SAME_TEXT, self._text_column(left), self._text_column(right))
        column, value = (left, right) if left.kind == "name" else (right, left)
        return self._membership(column, Node("list", value.offset, operands=(value,)))

    def _membership(self, value: Node, among: Node) -> int:
        if among.kind == "name":
            name = _look_up(among, self._named, "list")
            if not self._is_text(value):
                cause = f"{self._describe(value)}, and a list in a file holds text; write numbers in [ ]"
                raise ConditionError(cause, value.offset)
            place = self._list(name, self._named[name])
            return self._step(program.TEXT_IN, self._text_column(value), place)
        for item in among.operands:
            self._check_alike(value, item)
            if not item.spelling.strip(PADDING):
                raise ConditionError("to find an empty cell, write `is empty`", item.offset)
        spellings = [item.spelling.strip(PADDING) for item in among.operands]
        if self._is_text(value):
            operation, operand, keys = program.TEXT_IN, self._text_column(value), self._hash_texts(spellings)
        else:
            operation, operand = program.NUMBER_IN, self._number(value)
            keys = np.array([float(spelling) + 0.0 for spelling in spellings]).view(np.uint64)
        return self._step(
            operation, operand, self._list((operation, keys.tobytes()), keys, self._is_text(value))
        )

    def _number(self, node: Node) -> int:
        if node.kind in _ARITHMETIC:
            return self._step(_ARITHMETIC[node.kind], *[self._number(operand) for operand in node.operands])
        if node.kind == "number":
            return self._step(program.CONSTANT, _place(self.constants, float(node.spelling)))
        if node.kind == "name" and not self._is_text(node):
            return self._step(program.NUMBER, _place(self.numbers, self._column(node)))
        raise ConditionError(f"{self._describe(node)}, where a number is needed", node.offset)

    def _text_column(self, node: Node) -> int:
        if node.kind != "name":
            raise ConditionError("expected a column, and found text in quotes", node.offset)
        return _place(self.texts, self._column(node))

    def _check_alike(self, left: Node, right: Node) -> None:
        if self._is_text(left) != self._is_text(right):
            cause = f"{self._describe(left)} and {self._describe(right)}; only text is written in quotes"
            raise ConditionError(cause, right.offset)

    def _is_text(self, node: Node) -> bool:
        return node.kind == "text" or (node.kind == "name" and self._columns[self._column(node)] == "text")

    def _describe(self, node: Node) -> str:
        """Never quotes a value, which may be a card number."""
        subject = repr(node.spelling) if node.kind == "name" else "the value"
        if self._is_text(node):
            return f"{subject} is text"
        is_number = node.kind in ("name", "number", *_ARITHMETIC)
        return f"{subject} is {'a number' if is_number else 'true or false'}"

    def _column(self, node: Node) -> str:
        return _look_up(node, self._columns, "column")

    def _list(self, identity: Hashable, keys: Keys, is_text: bool = True) -> int:
        if (place := _place(self._list_places, identity)) == len(self.lists):
            ordered = np.sort(keys[keys != self.empty_hash] if is_text else keys).astype(np.uint64)
            self.lists.append(np.delete(ordered, np.flatnonzero(ordered[1:] == ordered[:-1])))
        return place

    def _step(self, operation: int, first: int, second: int = 0) -> int:
        return _place(self.steps, (operation, first, second))


def _place(places: dict[Item, int], item: Item) -> int:
    return places.setdefault(item, len(places))


def _look_up(node: Node, names: Collection[str], what: str) -> str:
    """As in a table, letter case and spacing do not matter."""
    if node.spelling in names:
        return node.spelling
    alike = [name for name in names if column_key(name) == column_key(node.spelling)]
    if len(alike) == 1:
        return alike[0]
    if near := alike or difflib.get_close_matches(node.spelling, names, 1):
        hint = f"did you mean {near[0]!r}?"
    elif what == "list":
        hint = "name its file under [lists]"
    else:
        hint = f"text goes in quotes, and the columns are {', '.join(list(names)[:8])}" + "…" * (
            len(names) > 8
        )
    raise ConditionError(f"no {what} {node.spelling!r}; {hint}", node.offset)
