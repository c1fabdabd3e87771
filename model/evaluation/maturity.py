"""Whether a day's labels have had time to arrive."""

import numpy as np

from ccrwatch.ingest.jit import Floats, Ints

MATURE_SHARE = 0.9


def arrived_shares(times_ms: Ints, delays_ms: Ints, as_of_ms: int) -> Floats:
    """For records of these times, the share of labels that is in by `as_of_ms`, going by the delays seen."""
    return np.searchsorted(np.sort(delays_ms), as_of_ms - times_ms, "right") / len(delays_ms)
