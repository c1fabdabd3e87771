"""V and T features, straight from the bytes (Selman 2015, §1.1.3 to §1.1.5).

A slot gives a number V, standardised, and a letter T. θ holds the weights of all the V,
then `LETTERS` weights per slot. A slot's usual letter keeps weight zero: the intercept covers it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.codes import CODES, FIRST_SPARE, FIRST_TOP_VALUE, LAST_BIN, VIRTUAL_CLASS, slot_name
from ccrwatch.ingest.jit import Bytes, Floats, Ints, kernel
from ccrwatch.model.core.statistics import Statistics

ALPHABET = "ABCDEFGHIJKVWXYZ"  # K stands for every spare code
LETTERS = len(ALPHABET)


def _letter(code: int) -> int:
    if code <= LAST_BIN:
        return ALPHABET.index("V")
    if code < FIRST_SPARE:
        return code - FIRST_TOP_VALUE
    if code < VIRTUAL_CLASS:
        return ALPHABET.index("K")
    return ALPHABET.index("V") + code - VIRTUAL_CLASS


LETTER_OF = np.array([_letter(code) for code in range(CODES)], np.uint8)
VALUE_OF = np.array([code if code <= LAST_BIN else 0 for code in range(CODES)], np.float64)


class Design(NamedTuple):
    slots: Ints  # those in use; a `row` holds their codes alone
    means: Floats
    scales: Floats  # 1 / standard deviation; 0 where V was constant
    usual_letters: Bytes

    @staticmethod
    def of(statistics: Statistics, slots: Ints) -> Design:
        means, deviations = (moment[slots] for moment in statistics.moments)
        scales = np.divide(1, deviations, out=np.zeros(len(slots)), where=deviations > 0)
        letter_counts = statistics.counts[slots] @ np.eye(LETTERS, dtype=np.int64)[LETTER_OF]
        return Design(slots, means, scales, letter_counts.argmax(axis=1).astype(np.uint8))

    @property
    def weights(self) -> int:
        return len(self.slots) * (1 + LETTERS)

    def rows(self, codes: Bytes) -> Bytes:
        return np.take(codes, self.slots, axis=-1)

    def by_feature(self, by_slot_in_use: Floats, features: int) -> Floats:
        spread = np.zeros(features)
        spread[self.slots] = by_slot_in_use
        return spread

    def weight_name(self, position: int) -> str:
        """V0001 or T0001=A, as in the thesis."""
        if position < len(self.slots):
            return "V" + slot_name(self.slots[position])[1:]
        column, letter = divmod(position - len(self.slots), LETTERS)
        return f"T{slot_name(self.slots[column])[1:]}={ALPHABET[letter]}"


@kernel
def weighted_sum(design: Design, theta: Floats, row: Bytes) -> float:
    """θᵀx, without the intercept."""
    means, scales, letter_weights = design.means, design.scales, theta[len(row) :]
    from_values, from_letters = 0.0, 0.0
    for column in range(len(row)):
        code = row[column]
        from_values += theta[column] * ((VALUE_OF[code] - means[column]) * scales[column])
        from_letters += letter_weights[column * LETTERS + LETTER_OF[code]]
    return from_values + from_letters


def slot_terms(design: Design, theta: Floats, row: Bytes) -> Floats:
    """Each slot's part of `weighted_sum`."""
    values = (VALUE_OF[row] - design.means) * design.scales
    letter_weights = theta[len(row) :].reshape(-1, LETTERS)
    terms: Floats = theta[: len(row)] * values + letter_weights[np.arange(len(row)), LETTER_OF[row]]
    return terms
