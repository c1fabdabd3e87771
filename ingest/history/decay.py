"""Counters that fade: an event that is t old weighs exp(−t / span).

At a steady pace such a counter equals the count in a window of that span. It needs no buffer of
events, and a late event simply enters with the weight that it would have by now.
"""

import numpy as np

from ccrwatch.ingest.arithmetic import exp
from ccrwatch.ingest.history.clock import DAY_S, HOUR_S
from ccrwatch.ingest.jit import Floats, inner_kernel, kernel

SPANS_S = (600, HOUR_S, DAY_S, 7 * DAY_S, 30 * DAY_S)
TEN_MINUTES, HOUR, DAY, WEEK, MONTH = range(len(SPANS_S))

_DIGIT_BITS, _DIGITS = 9, 3
_BASE = 1 << _DIGIT_BITS
_LONGEST_S = _BASE**_DIGITS - 1  # four years


@kernel
def weight_table() -> Floats:
    """[digit's place and value, span]. Three look-ups are several times faster than `exp`."""
    weights = np.zeros((_DIGITS * _BASE, len(SPANS_S)))
    for entry in range(len(weights)):
        age_s = entry % _BASE * _BASE ** (entry // _BASE)
        for span in range(len(SPANS_S)):
            if age_s < 28 * SPANS_S[span]:  # else under 1e-12
                weights[entry, span] = exp(-age_s / SPANS_S[span])
    return weights


@inner_kernel
def weight(weights: Floats, age_s: int, span: int) -> float:
    """1 for an age of zero or less."""
    age = np.uint64(min(max(age_s, 0), _LONGEST_S))
    base, bits = np.uint64(_BASE), np.uint64(_DIGIT_BITS)
    low, middle, high = age % base, (age >> bits) % base, age >> bits >> bits
    return float(weights[low, span] * weights[base + middle, span] * weights[base + base + high, span])


@inner_kernel
def faded(total: float, weight: float) -> float:
    """Never a subnormal float32, which some processes flush to zero and others keep."""
    product = total * weight
    return product if abs(product) > 1e-20 else 0.0


@inner_kernel
def ratio(above: float, below: float) -> float:
    """NaN unless `below` is positive. It is always the same NaN, which 0 / 0 is not."""
    return above / below if below > 0 and above == above else np.nan
