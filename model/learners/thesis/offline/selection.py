"""Ordering features by Pearson's χ² test against the label (Selman 2015, §1.1.6)."""

import numpy as np
from scipy import stats

from ccrwatch.ingest.codes import CODES, LAST_BIN
from ccrwatch.ingest.jit import Bytes, Ints
from ccrwatch.model.core.statistics import count_codes
from ccrwatch.model.learners.thesis.offline.sample import FitSample

_MOST_BIN_GROUPS = 20
_EXPECTED_PER_GROUP = 5  # the usual condition for the χ² approximation
_ROWS_AT_ONCE = 8192


def top_slots(sample: FitSample, candidates: Ints, count: int) -> Ints:
    """The `count` slots with the smallest p-values, in slot order."""
    if count >= len(candidates):
        return candidates
    cases, others = (_count(sample.examples.codes, rows) for rows in (sample.cases, sample.others))
    tests = np.array([chi_squared(pooled_table(cases[slot], others[slot])) for slot in candidates])
    statistics, freedoms = tests.T
    log_p = stats.chi2.logsf(statistics, freedoms)
    # The strongest p-values underflow; the statistic orders those.
    return np.sort(candidates[np.lexsort((-statistics, log_p))[:count]])


def chi_squared(table: Ints) -> tuple[float, int]:
    """The statistic and its degrees of freedom, (r − 1)(c − 1)."""
    expected = stats.contingency.expected_freq(table)
    return float(((table - expected) ** 2 / expected).sum()), max(table.shape[1] - 1, 1)


def pooled_table(cases: Ints, others: Ints) -> Ints:
    """Label by category, from counts by code.

    Neighbouring bins are pooled, and a rare code with few cases joins the commonest one:
    a single case in a nearly empty cell would otherwise outweigh any real dependence.
    """
    table = np.stack([cases, others])
    totals = table.sum(axis=0)
    expected = totals * (table.sum(axis=1).min() / totals.sum())
    per_group = max(_EXPECTED_PER_GROUP, expected.sum() / _MOST_BIN_GROUPS)
    group = CODES + np.arange(CODES)
    bins = slice(1, LAST_BIN + 1)
    groups = max(int(expected[bins].sum() / per_group), 2)
    midpoints = (np.cumsum(totals[bins]) - totals[bins] / 2) / max(totals[bins].sum(), 1)
    group[bins] = np.minimum(midpoints * groups, groups - 1)
    rare = (group >= CODES) & (expected < 1) & (cases < _EXPECTED_PER_GROUP)
    group[rare] = group[totals.argmax()]
    pooled = np.stack([np.bincount(group, counts) for counts in table]).astype(np.int64)
    filled: Ints = pooled[:, pooled.any(axis=0)]
    return filled


def _count(codes: Bytes, rows: Ints) -> Ints:
    counts = np.zeros((codes.shape[1], CODES), np.int64)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        count_codes(codes[rows[start : start + _ROWS_AT_ONCE]], counts)
    return counts
