"""How far recent records have moved from the history that a model was fitted on."""

import numpy as np

from ccrwatch.ingest.codes import CODES, FIRST_BIN, LAST_BIN
from ccrwatch.ingest.jit import Bytes, Floats, Ints
from ccrwatch.model.core.statistics import Statistics

# Bins in tenths; every other code by itself.
_GROUP_STARTS = np.r_[0, FIRST_BIN : LAST_BIN + 1 : 20, LAST_BIN + 1 : CODES]
_RAREST_SHARE = 1e-4  # stands in for a share of zero, whose logarithm is infinite


def population_stability(expected: Ints | Floats, observed: Ints | Floats) -> Floats:
    """PSI for each feature, from two tables of counts by feature and code. Over 0.25 is a large move."""
    before, after = (_group_shares(counts) for counts in (expected, observed))
    return np.asarray(((after - before) * np.log(after / before)).sum(axis=1))


def no_longer_set_aside(statistics: Statistics, codes: Bytes) -> tuple[Ints, Ints]:
    """The constant features that vary in these records, and the duplicates that differ."""
    constant, duplicate = statistics.constant, statistics.duplicate
    varies = (codes[:, constant] != statistics.usual_codes[constant]).any(axis=0)
    differs = (codes[:, duplicate] != codes[:, statistics.copy_of[duplicate]]).any(axis=0)
    return constant[varies], duplicate[differs]


def _group_shares(counts: Ints | Floats) -> Floats:
    groups = np.add.reduceat(counts, _GROUP_STARTS, axis=1)
    shares: Floats = groups / np.maximum(groups.sum(axis=1, keepdims=True), 1e-9)
    return np.maximum(shares, _RAREST_SHARE)
