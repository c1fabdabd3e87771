"""How late labels come. The latest waits for a label stand for their distribution."""

import numpy as np

from ccrwatch.ingest.jit import Floats, Ints

DELAYS = 32  # how many waits a learner keeps
LONG_AGO_MS = -(2**60)  # the time of a row whose label has surely come, if it ever will
MATURE_SHARE = 0.9  # a day whose labels have arrived this far can be judged


def usual_delays(median_ms: int) -> Ints:
    """What a learner assumes before it has seen a label arrive."""
    return np.full(DELAYS, median_ms, np.int64)


def delays_around(median_ms: int) -> Ints:
    """Waits spread evenly from none to twice the median, for when only that is known."""
    return (2 * np.arange(DELAYS) + 1) * median_ms // DELAYS


def with_delay(delays_ms: Ints, latest_ms: int) -> Ints:
    return np.append(delays_ms[1:], max(latest_ms, 0))


def arrived_shares(times_ms: Ints, delays_ms: Ints, as_of_ms: int) -> Floats:
    """For records of these times, the share of labels that is in by `as_of_ms`: their maturity."""
    return np.searchsorted(np.sort(delays_ms), as_of_ms - times_ms, "right") / len(delays_ms)
