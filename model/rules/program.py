"""The steps that conditions compile to, and the kernel that runs them.

A step is (operation, first, second) and fills a row of its own from earlier steps' rows, for a block of
records at a time. Numbers are NaN where empty. Truth is 0, ½ for unknown, or 1, so `and` is a minimum.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.jit import Flags, Floats, Ints, Keys, kernel

(CONSTANT, NUMBER, TEXT_IS_EMPTY, SAME_TEXT, TEXT_IN, NUMBER_IN, IS_EMPTY, NOT) = range(8)
(AND, OR, LESS, AT_MOST, EQUAL, ADD, SUBTRACT, MULTIPLY, DIVIDE) = range(8, 17)

# What `first` and `second` count. Models store these operations' numbers, so add only at the end.
OPERANDS = {
    CONSTANT: ("constants", None),
    NUMBER: ("numbers", None),
    TEXT_IS_EMPTY: ("texts", None),
    SAME_TEXT: ("texts", "texts"),
    TEXT_IN: ("texts", "lists"),
    NUMBER_IN: ("steps", "lists"),
    IS_EMPTY: ("steps", None),
    NOT: ("steps", None),
} | dict.fromkeys(range(AND, DIVIDE + 1), ("steps", "steps"))

_HIT = -1
_BLOCK = 512
_SHORT_LIST = 16  # comparing with each is faster than a search
_WINDOW = 6  # keys that a search compares at once; a bucket holds one or two on average
_UNKNOWN = 0.5


class Lists(NamedTuple):
    """Sorted keys, with a directory by their top bits, so that a search touches two places in memory."""

    keys: Keys
    directory: NDArray[np.int32]  # where each bucket starts in `keys`
    extents: Ints  # a row for each list: its first bucket, its number of buckets, and the shift to a bucket


def index_lists(lists: Sequence[Keys]) -> Lists:
    directories, extents, keys, buckets = [np.zeros(0, np.int64)], [], 0, 0
    for each in lists:
        bits = max(1, len(each).bit_length() - 1)
        starts = np.searchsorted(each, np.arange(2**bits, dtype=np.uint64) << np.uint64(64 - bits))
        directories.append(keys + np.append(starts, len(each)))
        extents.append((buckets, 2**bits, 64 - bits))
        keys, buckets = keys + len(each), buckets + 2**bits + 1
    return Lists(
        np.concatenate([*lists, np.zeros(_WINDOW, np.uint64)]),
        np.concatenate(directories).astype(np.int32),
        np.array(extents, np.int64).reshape(-1, 3),
    )


def plan(steps: Ints, results: Ints) -> Ints:
    """(operation, first, second, row) for each step, where rows are reused so that they stay in the cache.

    Operands that were steps become rows. Each result is followed by a step that copies it to its rule's hits.
    """
    listed, last_uses = steps.tolist(), list(range(len(steps)))
    for step, (operation, *operands) in enumerate(listed):
        for operand, counted in zip(operands, OPERANDS[operation], strict=True):
            if counted == "steps":
                last_uses[operand] = step
    ending, deciding = defaultdict(list), defaultdict(list)
    for step, last_use in enumerate(last_uses):
        ending[last_use].append(step)
    for rule, result in enumerate(results.tolist()):
        deciding[result].append(rule)
    planned, rows, free = [], [], list(range(len(steps)))[::-1]
    for step, (operation, *operands) in enumerate(listed):
        rows.append(free.pop())
        counts = zip(operands, OPERANDS[operation], strict=True)
        planned.append(
            [operation, *(rows[each] if of == "steps" else each for each, of in counts), rows[step]]
        )
        planned += ([_HIT, rule, 0, rows[step]] for rule in deciding[step])
        free += (rows[each] for each in ending[step])
    return np.array(planned, np.int64).reshape(-1, 4)


@kernel
def run(
    planned: Ints,
    constants: Floats,
    lists: Lists,
    numbers: Floats,
    texts: Keys,
    empty: np.uint64,
    hits: Flags,
) -> None:
    """Fill `hits`, which has a row for each rule. `numbers` and `texts` have a row for each column."""
    rows = np.empty((planned[:, 3].max() + 1 if len(planned) else 0, _BLOCK))
    bounds = np.empty((2, _BLOCK), np.int64)
    for start in range(0, hits.shape[1], _BLOCK):
        size = min(_BLOCK, hits.shape[1] - start)
        for step in range(len(planned)):
            operation, first, second = planned[step, 0], planned[step, 1], planned[step, 2]
            out = rows[planned[step, 3], :size]
            if operation >= IS_EMPTY:
                _combine(operation, rows[first], rows[second], out)
            elif operation == _HIT:
                hit = hits[first, start:]
                for row in range(size):
                    hit[row] = out[row] == 1
            elif operation == CONSTANT:
                constant = constants[first]
                for row in range(size):
                    out[row] = constant
            elif operation == NUMBER:
                column = numbers[first, start:]
                for row in range(size):
                    out[row] = column[row]
            elif operation == NUMBER_IN:
                values = rows[first, :size] + 0.0  # -0.0 has other bits than 0.0
                _find(lists, second, values.view(np.uint64), bounds, out)
                for row in range(size):
                    out[row] = _UNKNOWN if np.isnan(values[row]) else out[row]
            elif operation == TEXT_IN:
                keys = texts[first, start : start + size]
                _find(lists, second, keys, bounds, out)
                for row in range(size):
                    out[row] = max(out[row], _UNKNOWN if keys[row] == empty else 0.0)
            elif operation == SAME_TEXT:
                keys, others = texts[first, start:], texts[second, start:]
                for row in range(size):
                    is_unknown = (keys[row] == empty) | (others[row] == empty)
                    out[row] = _UNKNOWN if is_unknown else keys[row] == others[row]
            else:
                keys = texts[first, start:]
                for row in range(size):
                    out[row] = keys[row] == empty


@kernel
def _combine(operation: int, left: Floats, right: Floats, out: Floats) -> None:
    size = len(out)
    if operation == AND:
        for row in range(size):
            out[row] = left[row] if left[row] < right[row] else right[row]
    elif operation == OR:
        for row in range(size):
            out[row] = left[row] if left[row] > right[row] else right[row]
    elif operation == LESS:
        for row in range(size):
            out[row] = 1.0 if left[row] < right[row] else 0.0 if left[row] >= right[row] else _UNKNOWN
    elif operation == AT_MOST:
        for row in range(size):
            out[row] = 1.0 if left[row] <= right[row] else 0.0 if left[row] > right[row] else _UNKNOWN
    elif operation == EQUAL:
        for row in range(size):
            is_unknown = np.isnan(left[row]) | np.isnan(right[row])
            out[row] = _UNKNOWN if is_unknown else 1.0 if left[row] == right[row] else 0.0
    elif operation == NOT:
        for row in range(size):
            out[row] = 1 - left[row]
    elif operation == IS_EMPTY:
        for row in range(size):
            out[row] = np.isnan(left[row])
    elif operation == ADD:
        for row in range(size):
            out[row] = left[row] + right[row]
    elif operation == SUBTRACT:
        for row in range(size):
            out[row] = left[row] - right[row]
    elif operation == MULTIPLY:
        for row in range(size):
            out[row] = left[row] * right[row]
    else:
        for row in range(size):
            out[row] = left[row] / right[row] if right[row] != 0 else np.nan


@kernel
def _find(lists: Lists, which: int, wanted: Keys, bounds: Ints, out: Floats) -> None:
    keys, directory = lists.keys, lists.directory
    first, buckets, shift = lists.extents[which, 0], lists.extents[which, 1], lists.extents[which, 2]
    if directory[first + buckets] - directory[first] <= _SHORT_LIST:
        for row in range(len(wanted)):
            out[row] = 0.0
        for place in range(directory[first], directory[first + buckets]):
            key = keys[place]
            for row in range(len(wanted)):
                out[row] += 1.0 if wanted[row] == key else 0.0
        return
    # In these two short passes, the records' cache misses overlap.
    for row in range(len(wanted)):
        bucket = first + np.int64(wanted[row] >> np.uint64(shift))
        bounds[0, row], bounds[1, row] = directory[bucket], directory[bucket + 1]
    for row in range(len(wanted)):
        out[row] = (keys[bounds[0, row]] ^ keys[bounds[0, row] + _WINDOW - 1]) == 0  # only to fetch them
    for row in range(len(wanted)):
        low, high = bounds[0, row], bounds[1, row]
        while high - low > _WINDOW:
            middle = (low + high) // 2
            low, high = (middle, high) if keys[middle] <= wanted[row] else (low, middle)
        is_found = False
        for place in range(_WINDOW):
            is_found |= (keys[np.uint64(low + place)] == wanted[row]) & (low + place < high)
        out[row] = is_found
