"""The 19 primitive functions, with their types and arities (Strijov 2012)."""

from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

MAX_COLUMNS = 4
MAX_MAGNITUDE = 1e100  # every value is held within this, so that a product of two is finite
EXPONENTS = (0.5, 1.5, 2.0, 3.0)


class Scale(StrEnum):
    NOMINAL = "nominal"
    ORDINAL = "ordinal"
    LINEAR = "linear"
    BINARY = "binary"


class Primitive(NamedTuple):
    takes: frozenset[Scale]
    arity: range
    gives: Scale | None  # None: the scale of its argument
    commutative: bool = False
    parameters: range = range(1)


# A variable can always be read on a weaker scale: an amount has an order, and its bins are categories.
_ORDERED = frozenset({Scale.ORDINAL, Scale.LINEAR})
_ANY = _ORDERED | {Scale.NOMINAL}
_LINEAR, _BINARY = frozenset({Scale.LINEAR}), frozenset({Scale.BINARY})
_ONE, _TWO = range(1, 2), range(2, 3)
_PER_COLUMN, _KNOTS = range(1, MAX_COLUMNS + 1), range(2, MAX_COLUMNS + 2)

PRIMITIVES = {
    "onehot": Primitive(_ANY, _ONE, Scale.BINARY, parameters=_PER_COLUMN),
    "cumulative": Primitive(_ORDERED, _ONE, Scale.BINARY, parameters=_PER_COLUMN),
    "segments": Primitive(_LINEAR, _ONE, Scale.LINEAR, parameters=_KNOTS),
    "bands": Primitive(_LINEAR, _ONE, Scale.BINARY, parameters=_KNOTS),
    "column": Primitive(_BINARY | _LINEAR, _ONE, None, parameters=_ONE),
    "all": Primitive(_BINARY, range(2, 7), Scale.BINARY, commutative=True),
    "any": Primitive(_BINARY, range(2, 7), Scale.BINARY, commutative=True),
    "negate": Primitive(_BINARY, _ONE, Scale.BINARY),
    "log": Primitive(_LINEAR, _ONE, Scale.LINEAR),
    "tanh": Primitive(_LINEAR, _ONE, Scale.LINEAR),
    "sigmoid": Primitive(_LINEAR, _ONE, Scale.LINEAR),
    "sum": Primitive(_LINEAR, range(2, 4), Scale.LINEAR, commutative=True),
    "difference": Primitive(_LINEAR, _TWO, Scale.LINEAR),
    "product": Primitive(_LINEAR | _BINARY, range(2, 4), Scale.LINEAR, commutative=True),
    "ratio": Primitive(_LINEAR, _TWO, Scale.LINEAR),
    "inverse": Primitive(_LINEAR, _ONE, Scale.LINEAR),
    "polynomial": Primitive(_LINEAR, _ONE, Scale.LINEAR, parameters=range(2, 5)),
    "rbf": Primitive(_LINEAR, _ONE, Scale.LINEAR, parameters=_TWO),
    "monomial": Primitive(_LINEAR, _ONE, Scale.LINEAR, parameters=_ONE),
}

ON_VARIABLES = ("onehot", "cumulative")  # they read codes, so they also see that a value is missing
WITH_KNOTS = ("segments", "bands")


def parameter_fault(name: str, numbers: tuple[float, ...]) -> str | None:
    """What is wrong with a primitive's numeric parameters, if anything."""
    if not all(abs(number) <= MAX_MAGNITUDE for number in numbers):
        return f"numbers within ±{MAX_MAGNITUDE:g}"
    rising = all(low < high for low, high in pairwise(numbers))
    if name in ("cumulative", "bands") and not rising:
        return "rising numbers"
    if name == "segments" and not rising and not all(low > high for low, high in pairwise(numbers)):
        return "rising or falling knots"
    if name == "rbf" and numbers[1] <= 0:
        return "a width above zero"
    if name == "monomial" and numbers[0] not in EXPONENTS:
        return "an exponent of 0.5, 1.5, 2 or 3"
    return None
