"""The 256 categories that a slot can hold (Selman 2015, §1.1.2)."""

EMPTY = 0
FIRST_BIN, LAST_BIN = 1, 200
FIRST_TOP_VALUE, LAST_TOP_VALUE = 201, 210
FIRST_SPARE, LAST_SPARE = 211, 250
VIRTUAL_CLASS = 251
TECHNICAL_ERROR = 252
LOGICAL_ERROR = 253
BELOW_MINIMUM = 254
ABOVE_MAXIMUM = 255
CODES = 256

_NAMED = {
    EMPTY: "empty",
    VIRTUAL_CLASS: "virtual class",
    TECHNICAL_ERROR: "technical error",
    LOGICAL_ERROR: "logical error",
    BELOW_MINIMUM: "below the minimum",
    ABOVE_MAXIMUM: "above the maximum",
}


def slot_name(feature: int) -> str:
    return f"F{feature + 1:04d}"


def describe_code(code: int) -> str:
    """What a code means when no recipe says more."""
    if code in _NAMED:
        return _NAMED[code]
    if code <= LAST_BIN:
        return f"bin {code}"
    if code <= LAST_TOP_VALUE:
        return f"top value {code - FIRST_TOP_VALUE + 1}"
    return f"spare code {code}"
