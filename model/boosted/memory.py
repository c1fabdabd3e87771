"""What a learner remembers of the stream, and how much each record of it counts."""

from __future__ import annotations

import numpy as np

from ingest.jit import Floats, Ints, kernel
from model.arithmetic import sigmoid, sigmoids, uniform
from model.boosted.rounds import P
from model.boosted.store import Rows
from model.objective import CASE

LONG_AGO_MS = -(2**60)


def total(values: Floats) -> float:
    """A running sum, whose order is the same on every CPU."""
    return float(np.cumsum(values)[-1]) if len(values) else 0.0


def importance(rows: Rows, logits: Floats) -> tuple[Floats, float]:
    scores, is_case = sigmoids(logits), rows.status == CASE
    typical = max(total((rows.weights * scores)[~is_case]) / max(total(rows.weights[~is_case]), 1e-9), 1e-12)
    relative = scores / typical
    values = np.where(is_case, P["easy"] + 1 - scores, P["bulk"] + relative + P["root"] * np.sqrt(relative))
    mass = rows.weights * values
    if is_case.any() and not is_case.all():
        values[is_case] *= P["case_imp"] * total(mass[~is_case]) / total(mass[is_case])
    return values, typical


@kernel
def admit(
    logits: Floats, weight: float, typical: float, bar: float, seed: int, most: int, bulk: float, root: float
) -> tuple[Ints, Floats]:
    rows, weights, count = np.empty(len(logits), np.int64), np.empty(len(logits)), 0
    for row in range(len(logits)):
        relative = sigmoid(logits[row]) / typical
        stands_for = max(weight, bar / (bulk + relative + root * np.sqrt(relative)))
        if uniform(seed + row) * stands_for < weight:
            rows[count], weights[count] = row, stands_for
            count += 1
            if count == most:
                break
    return rows[:count], weights[:count]
