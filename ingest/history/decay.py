"""Counters that fade: an event that is t old weighs exp(−t / span).

At a steady pace such a counter equals the count in a window of that span. It needs no buffer of
events, and a late event simply enters with the weight that it would have by now.
"""

from functools import cache

import numpy as np

from ccrwatch.ingest.arithmetic import exp
from ccrwatch.ingest.history.clock import DAY_S, HOUR_S
from ccrwatch.ingest.jit import Floats, inner_kernel

SPANS_S = (600, HOUR_S, DAY_S, 7 * DAY_S, 30 * DAY_S)
TEN_MINUTES, HOUR, DAY, WEEK, MONTH = range(len(SPANS_S))

_SPANS = len(SPANS_S)
_LAST_SPAN = 28  # after so many, a weight is under 1e-12
_DIGIT_BITS, _DIGITS = 9, 3
_BASE = 1 << _DIGIT_BITS
_LONGEST_S = _BASE**_DIGITS - 1  # four years


@cache
def weight_table() -> Floats:
    """By a digit's place, its value, and the span. Three look-ups are several times faster than `exp`."""
    ages_s = [digit * _BASE**place for place in range(_DIGITS) for digit in range(_BASE)]
    return np.array(
        [
            exp(-age_s / span_s) if age_s < _LAST_SPAN * span_s else 0.0
            for age_s in ages_s
            for span_s in SPANS_S
        ]
    )


@inner_kernel
def weight(weights: Floats, age_s: int, span: int) -> float:
    """1 for an age of zero or less."""
    age = min(max(age_s, 0), _LONGEST_S)
    low, middle, high = age & _BASE - 1, age >> _DIGIT_BITS & _BASE - 1, age >> 2 * _DIGIT_BITS
    return float(
        weights[low * _SPANS + span]
        * weights[(_BASE + middle) * _SPANS + span]
        * weights[(2 * _BASE + high) * _SPANS + span]
    )


@inner_kernel
def faded(total: float, weight: float) -> float:
    """Never a subnormal float32, which some processes flush to zero and others keep."""
    product = total * weight
    return product if abs(product) > 1e-20 else 0.0


@inner_kernel
def ratio(above: float, below: float) -> float:
    """NaN unless `below` is positive. It is always the same NaN, which 0 / 0 is not."""
    quotient = above / below
    return quotient if (below > 0) & (above == above) else np.nan
