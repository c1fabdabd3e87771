"""The one definition of every feature's value, for search and live scoring alike.

Trees compile to a stack program that runs on blocks of records. A subtree of one variable has
only 256 values, so the program computes them once and looks them up.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ccrwatch.ingest.codes import CODES
from ccrwatch.ingest.jit import Bytes, Floats, Ints, kernel
from ccrwatch.model.core.arithmetic import exp, log, sigmoid
from ccrwatch.model.formulas.primitives import MAX_MAGNITUDE
from ccrwatch.model.formulas.simplify import one_column
from ccrwatch.model.formulas.tree import MAX_DEPTH, Feature, Tree, Variable

_LOAD, _STORE = 0, 1
_SUM, _DIFFERENCE, _PRODUCT, _RATIO, _ANY = range(2, 7)
_SEGMENTS, _BANDS, _NEGATE, _LOG, _TANH, _SIGMOID, _INVERSE, _POLYNOMIAL, _RBF, _MONOMIAL = range(7, 17)
_OPERATIONS = {
    "sum": _SUM,
    "difference": _DIFFERENCE,
    "product": _PRODUCT,
    "all": _PRODUCT,
    "ratio": _RATIO,
    "any": _ANY,
    "segments": _SEGMENTS,
    "bands": _BANDS,
    "negate": _NEGATE,
    "log": _LOG,
    "tanh": _TANH,
    "sigmoid": _SIGMOID,
    "inverse": _INVERSE,
    "polynomial": _POLYNOMIAL,
    "rbf": _RBF,
    "monomial": _MONOMIAL,
}
_NUMBERS = 4  # the most that one step takes
_BLOCK_ROWS = 128
_EVERY_CODE = np.arange(CODES, dtype=np.uint8)


class Program:
    def __init__(self, features: Sequence[Feature]) -> None:
        steps = _Steps()
        for feature in features:
            steps.push(feature.tree)
            steps.add(_STORE, (feature.low, feature.high))
        self._features = len(features)
        self._arrays = steps.arrays()
        self.slots = 1 + max((v.slot for feature in features for v in feature.tree.variables), default=-1)

    def evaluate(self, codes: Bytes) -> Floats:
        """[feature, record], from codes[record, slot] in either memory order."""
        rows, slots = codes.shape
        if slots < self.slots:
            raise ValueError(f"the features read {self.slots} slots and the records hold {slots}")
        values = np.empty((self._features, rows))
        if codes.flags.f_contiguous:
            _run(*self._arrays, codes.ravel("F"), 1, rows, values)
        else:
            _run(*self._arrays, codes.ravel("C"), slots, 1, values)
        return values


def code_table(tree: Tree) -> Floats:
    """The value at each code, for a tree of one variable."""
    (variable,) = tree.variables
    return _code_table(tree, id(variable))


@lru_cache(maxsize=8192)
def _code_table(tree: Tree, variable_id: int) -> Floats:
    """`variable_id` keeps apart equal formulas over different recipes' variables."""
    if isinstance(tree, Variable):
        return tree.filled
    first = tree.arguments[0]
    if tree.primitive == "onehot":
        return np.bincount(tree.groups[0], minlength=CODES).clip(max=1).astype(np.float64)
    if tree.primitive == "cumulative" and isinstance(first, Variable):
        return (first.values >= tree.numbers[0]).astype(np.float64)
    steps, values = _Steps(), np.empty((1, CODES))
    steps.push(tree, fold=False)
    steps.add(_STORE, (-MAX_MAGNITUDE, MAX_MAGNITUDE))
    _run(*steps.arrays(), _EVERY_CODE, 1, 0, values)
    table: Floats = values[0]
    return table


class _Steps:
    def __init__(self) -> None:
        self._steps: list[tuple[int, int]] = []
        self._numbers: list[tuple[float, ...]] = []
        self._tables: list[Floats] = []

    def add(self, operation: int, numbers: tuple[float, ...] = (), slot: int = 0) -> None:
        self._steps.append((operation, slot))
        self._numbers.append(numbers + (0.0,) * (_NUMBERS - len(numbers)))

    def push(self, tree: Tree, fold: bool = True) -> None:
        """Add the steps that leave the tree's value on top of the stack."""
        if isinstance(tree, Variable) or (fold and len(tree.variables) == 1):
            self._tables.append(code_table(tree))
            self.add(_LOAD, slot=next(iter(tree.variables)).slot)
        elif tree.primitive == "column":
            self.push(one_column(tree.arguments[0], int(tree.numbers[0])))
        else:
            self.push(tree.arguments[0])
            for argument in tree.arguments[1:]:
                self.push(argument)
                self.add(_OPERATIONS[tree.primitive])
            if len(tree.arguments) == 1:
                self.add(_OPERATIONS[tree.primitive], tree.numbers)

    def arrays(self) -> tuple[Ints, Floats, Floats]:
        return (
            np.array(self._steps, np.int64).reshape(-1, 2),
            np.array(self._numbers, np.float64).reshape(-1, _NUMBERS),
            np.array(self._tables, np.float64).reshape(-1, CODES),
        )


@kernel
def _run(
    steps: Ints, numbers: Floats, tables: Floats, codes: Bytes, row_step: int, slot_step: int, values: Floats
) -> None:
    stack = np.empty((MAX_DEPTH + 1, _BLOCK_ROWS))
    for first in range(0, values.shape[1], _BLOCK_ROWS):
        rows = min(_BLOCK_ROWS, values.shape[1] - first)
        top, loaded, stored = -1, 0, 0
        for step in range(len(steps)):
            operation = steps[step, 0]
            if operation == _LOAD:
                top += 1
                start = first * row_step + steps[step, 1] * slot_step
                for row in range(rows):
                    stack[top, row] = tables[loaded, codes[np.uint64(start + row * row_step)]]
                loaded += 1
            elif operation == _STORE:
                low, high, out = numbers[step, 0], numbers[step, 1], values[stored, first:]
                for row in range(rows):
                    out[row] = min(max(stack[top, row], low), high)
                top, stored = top - 1, stored + 1
            elif operation <= _ANY:
                top -= 1
                _combine(operation, stack[top], stack[top + 1], rows)
            else:
                _transform(operation, numbers[step], stack[top], rows)


@kernel
def _combine(operation: int, x: Floats, y: Floats, rows: int) -> None:
    if operation == _PRODUCT:
        for row in range(rows):
            x[row] = _held(x[row] * y[row])
    elif operation == _RATIO:
        for row in range(rows):
            x[row] = _divide(x[row], y[row])
    elif operation == _ANY:
        for row in range(rows):
            x[row] = max(x[row], y[row])
    else:
        sign = 1.0 if operation == _SUM else -1.0
        for row in range(rows):
            x[row] = _held(x[row] + sign * y[row])


@kernel
def _transform(operation: int, numbers: Floats, x: Floats, rows: int) -> None:
    a, b = numbers[0], numbers[1]
    if operation == _SEGMENTS:
        for row in range(rows):
            x[row] = min(max((x[row] - a) / (b - a), 0.0), 1.0)
    elif operation == _BANDS:
        for row in range(rows):
            x[row] = (a <= x[row]) & (x[row] < b)
    elif operation == _NEGATE:
        for row in range(rows):
            x[row] = 1 - x[row]
    else:
        for row in range(rows):
            x[row] = _held(_curve(operation, x[row], a, b, numbers[2], numbers[3]))


@kernel
def _curve(operation: int, x: float, a: float, b: float, c: float, d: float) -> float:
    if operation == _LOG:
        return log(x) if x > 0 else 0.0
    if operation == _TANH:
        return 2 * sigmoid(2 * x) - 1
    if operation == _SIGMOID:
        return sigmoid(x)
    if operation == _INVERSE:
        return _divide(1.0, x)
    if operation == _POLYNOMIAL:
        return a + x * _held(b + x * (c + x * d))
    if operation == _RBF:
        distance = _divide(x - a, b)
        return exp(-distance * distance / 2)
    if a < 2:  # a root keeps the sign of x
        root = math.sqrt(abs(x))
        return math.copysign(root, x) if a < 1 else x * root
    return x * x if a == 2 else x * x * x


@kernel
def _divide(x: float, y: float) -> float:
    return _held(x / y) if y != 0 else 0.0


@kernel
def _held(x: float) -> float:
    return min(max(x, -MAX_MAGNITUDE), MAX_MAGNITUDE)
