"""Catching a new type of case from its first few labels.

Among a thousand stored cases, ten of a new type move no feature's histogram. Among the latest
cases that the forest missed, they are most of them. So a scout compares only those with the
other low-scoring records, and if they share traits, grows a patch of bold trees on them.
"""

from __future__ import annotations

import numpy as np

from ccrwatch.ingest.jit import Flags, Floats, Ints
from ccrwatch.model.core.arithmetic import log
from ccrwatch.model.core.objective import CASE
from ccrwatch.model.learners.boosted.trees.forest import Forest, blank_forest
from ccrwatch.model.learners.boosted.trees.grid import make_grid
from ccrwatch.model.learners.boosted.trees.growing import SEED_STRIDE, grow
from ccrwatch.model.learners.boosted.trees.pulls import Evidence, draw, standing, total
from ccrwatch.model.learners.boosted.trees.screening import feature_significance
from ccrwatch.model.learners.boosted.trees.shaping import Growth

# A new type's traits together cover almost no stored record, so the priors must be slight.
_GROWTH = Growth(
    trees=20,
    rate=0.5,
    leaf_prior=0.03,
    split_prior=0.003,
    least_gain=0.01,
    rows=1000,
    row_share=1.0,
    feature_share=0.7,
)
_MISSED_BELOW_TYPICAL_TIMES = 1000.0
_MISSED_BELOW_ODDS = 0.2
_FADING = 0.97  # a missed case's say, against that of the next one
_LEAST_MISSED = 4
_SCREENING_PRIOR = 0.1
_SIGNIFICANCE_MARGIN = 9.0  # over 2·ln(features); wide, because scouts look often
_MOST_TRAITS = 8
_FURTHER_TRAITS_SHARE = 0.65  # of the bar that the first trait has passed


def missed_below(typical_score: float) -> float:
    """The odds under which a case counts as missed."""
    return min(_MISSED_BELOW_TYPICAL_TIMES * typical_score, _MISSED_BELOW_ODDS)


def scout(forest: Forest, evidence: Evidence, times_ms: Ints, typical_score: float, seed: int) -> Forest:
    """Trees to add to the forest; none, if the cases that it missed have nothing in common."""
    odds, pulls = standing(forest, evidence)
    is_low = odds < missed_below(typical_score)
    missed = np.flatnonzero(is_low & (evidence.status == CASE))
    if len(missed) < _LEAST_MISSED or not evidence.features:
        return blank_forest(0)
    focus = _focus(evidence, pulls, is_low, missed[np.argsort(-times_ms[missed], kind="stable")])
    sample = draw(evidence.status, pulls * focus, _GROWTH.rows, 1.0, seed)
    significance = feature_significance(evidence.codes, sample, _SCREENING_PRIOR)
    bar = 2 * log(float(evidence.features)) + _SIGNIFICANCE_MARGIN
    best = np.argsort(-significance, kind="stable")[:_MOST_TRAITS]
    if significance[best[0]] < bar:
        return blank_forest(0)
    traits = np.sort(best[significance[best] > bar * _FURTHER_TRAITS_SHARE])
    # Even buckets: cut where the pull is, they would hug the few cases and shut out the next one.
    grid = make_grid(evidence.codes, traits, np.ones(len(odds)), seed + SEED_STRIDE)
    patch = grow(evidence, odds, pulls, focus, grid, _GROWTH, seed + SEED_STRIDE)
    return patch.take(patch.splits > 0)


def _focus(evidence: Evidence, pulls: Floats, is_low: Flags, latest_first: Ints) -> Floats:
    """Scale the pulls so that the latest missed cases and the other low scores are in balance."""
    focus = np.zeros(len(pulls))
    fading = np.cumprod(np.full(len(latest_first), _FADING))
    focus[latest_first] = fading / np.maximum(evidence.weights[latest_first], 1e-9)
    others = is_low & (evidence.status != CASE)
    focus[others] = total(focus * pulls) / max(total(pulls[others]), 1e-9)
    return focus
