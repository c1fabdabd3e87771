"""Boosting a forest from the base rate, a round of a few trees at a time."""

from __future__ import annotations

import math

import numpy as np

from ccrwatch.ingest.jit import Flags, Floats, Ints
from ccrwatch.model.core.arithmetic import log
from ccrwatch.model.core.objective import CASE
from ccrwatch.model.learners.boosted.trees.forest import Forest, constant_forest, join
from ccrwatch.model.learners.boosted.trees.grid import make_grid
from ccrwatch.model.learners.boosted.trees.growing import SEED_STRIDE, grow
from ccrwatch.model.learners.boosted.trees.pulls import Evidence, draw, standing, total
from ccrwatch.model.learners.boosted.trees.screening import feature_significance
from ccrwatch.model.learners.boosted.trees.shaping import Growth

ROUNDS = 6  # that make a whole forest
GROWTH = Growth(
    trees=16,
    rate=0.08,
    leaf_prior=2.0,
    split_prior=0.5,
    least_gain=4.0,
    rows=2000,
    row_share=0.7,
    feature_share=0.7,
)

_MOST_CANDIDATES = 64  # a table this narrow is not screened
_LEAST_CANDIDATES = 4
_SIGNIFICANCE_MARGIN = 8.0  # over 2·ln(features), the χ² that the luckiest noise feature reaches
_USES_FOR_HALF_THE_BAR = 3
# A feature may matter only among high or low scores, so each round screens another band of them.
# A band's ends are quantiles of the cases' scores.
_BANDS = ((0.0, 1.0), (0.0, 0.25), (0.25, 1.0), (0.0, 0.1), (0.0, 1.0), (0.0, 0.5))
_HIGHEST_BASE_RATE = 0.9


def round_seed(number: int) -> int:
    """Where the random numbers of a round start, clear of any other round's."""
    return (number % 2**30) << 32


def base_rate_forest(evidence: Evidence) -> Forest:
    labelled = (total(evidence.weights[evidence.status == CASE]) + 0.5) / (total(evidence.weights) + 1)
    rate = min(labelled / evidence.c, _HIGHEST_BASE_RATE)
    return constant_forest(log(rate / (1 - rate)))


def extend(forest: Forest, evidence: Evidence, growth: Growth, seed: int) -> Forest:
    """The forest with one more round of trees."""
    odds, pulls = standing(forest, evidence)
    is_screened = _in_band(odds, evidence.status == CASE, *_BANDS[forest.trees // growth.trees % len(_BANDS)])
    features = _candidates(forest, evidence, pulls * is_screened, 2 * growth.rows, seed)
    grid = make_grid(evidence.codes, features, pulls, seed + SEED_STRIDE)
    return join(forest, grow(evidence, odds, pulls, np.ones(len(odds)), grid, growth, seed + SEED_STRIDE))


def _in_band(odds: Floats, is_case: Flags, low: float, high: float) -> Flags:
    edges = np.concatenate([[-np.inf], np.sort(odds[is_case]), [np.inf]])
    last = len(edges) - 1
    return np.asarray((edges[int(low * last)] < odds) & (odds <= edges[math.ceil(high * last)]))


def _candidates(forest: Forest, evidence: Evidence, pulls: Floats, rows: int, seed: int) -> Ints:
    """The features that stand out from noise. One that the forest already uses needs less."""
    if evidence.features <= _MOST_CANDIDATES:
        return np.arange(evidence.features)
    sample = draw(evidence.status, pulls, rows, 1.0, seed)
    bar = 2 * log(float(evidence.features)) + _SIGNIFICANCE_MARGIN
    uses = forest.uses(evidence.features)
    merit = feature_significance(evidence.codes, sample, GROWTH.split_prior)
    merit += bar * uses / (uses + _USES_FOR_HALF_THE_BAR)
    count = min(max(int(np.count_nonzero(merit > bar)), _LEAST_CANDIDATES), _MOST_CANDIDATES)
    return np.sort(np.argsort(-merit, kind="stable")[:count])
