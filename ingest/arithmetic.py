"""Functions that give the same bits on every CPU.

The C library picks its exp and log by CPU, and their last bits differ. These use only
+, −, ×, ÷ and scaling by powers of two, which IEEE 754 defines exactly.
"""

import math

import numpy as np

from ccrwatch.ingest.jit import kernel

_LN2_HIGH = 6.93147180369123816490e-01  # its low bits are zero, so multiples of it are exact
_LN2_LOW = 1.90821492927058770002e-10
_LOG2_E = 1.4426950408889634
_SQRT_HALF = 0.7071067811865476
_EXP_LIMIT = 700.0
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(1 / power for power in range(23, 0, -2))
# Added to a whole number, it leaves that one's biased form in the lowest bits.
_EXPONENT_BIAS = 2.0**52 + 1023


@kernel
def exp(x: float) -> float:
    """eˣ, with x held within ±700 so that the result is finite and above zero.

    It has no branch and no table, so a loop over it compiles to vector instructions.
    """
    held = min(max(x, -_EXP_LIMIT), _EXP_LIMIT)
    doublings = np.floor(held * _LOG2_E + 0.5)
    rest = (held - doublings * _LN2_HIGH) - doublings * _LN2_LOW
    total = 0.0
    for coefficient in _EXP_SERIES:
        total = total * rest + coefficient
    exponent = np.float64(doublings + _EXPONENT_BIAS).view(np.uint64)
    power = float(total * np.uint64(exponent << np.uint64(52)).view(np.float64))
    return power if x == x else x


@kernel
def log(x: float) -> float:
    """The natural logarithm of a finite x above zero."""
    fraction, doublings = math.frexp(x)
    if fraction < _SQRT_HALF:
        fraction, doublings = 2 * fraction, doublings - 1
    ratio = (fraction - 1) / (fraction + 1)
    total = 0.0
    for coefficient in _ATANH_SERIES:
        total = total * ratio * ratio + coefficient
    return doublings * _LN2_HIGH + (2 * ratio * total + doublings * _LN2_LOW)


@kernel
def scramble(bits: np.uint64) -> np.uint64:
    """SplitMix64's output function: one to one, and each bit of the result depends on every bit given."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
