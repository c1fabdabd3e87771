"""Fitting the parts of a model: the forest a slice at a time, and then the regressions."""

from __future__ import annotations

import math

import numpy as np

from ccrwatch.ingest.jit import Flags, Floats, Ints
from ccrwatch.model.core.arithmetic import log, sigmoids
from ccrwatch.model.core.objective import CASE
from ccrwatch.model.core.sampling_rule import importances
from ccrwatch.model.learners.boosted.ensemble import Ensemble
from ccrwatch.model.learners.boosted.forecasts import Parts
from ccrwatch.model.learners.boosted.linear import fit_linear
from ccrwatch.model.learners.boosted.settings import BoostedSettings
from ccrwatch.model.learners.boosted.trees.forest import Forest, constant_forest, join
from ccrwatch.model.learners.boosted.trees.gradients import Evidence, odds_and_gradients, subsample, total
from ccrwatch.model.learners.boosted.trees.grid import make_grid
from ccrwatch.model.learners.boosted.trees.growing import SEED_STRIDE, grow
from ccrwatch.model.learners.boosted.trees.screening import chi_squared

# A feature may matter only among high or low scores, so each slice screens another band of them.
# A band's ends are quantiles of the cases' scores.
_BANDS = ((0.0, 1.0), (0.0, 0.25), (0.25, 1.0), (0.0, 0.1), (0.0, 1.0), (0.0, 0.5))
_HIGHEST_BASE_RATE = 0.9
_SCREENING_ROWS = _REGRESSION_ROWS = 4000
_STRONG_RIDGE_STEPS, _WEAK_RIDGE_STEPS = 8, 24
_LEAST_CANDIDATES = 4
_USES_FOR_HALF_THE_THRESHOLD = 3


def slice_seed(number: int) -> int:
    """Where the random numbers of a slice of work start, clear of any other slice's."""
    return (number % 2**30) << 32


def base_rate(evidence: Evidence) -> float:
    labelled = (total(evidence.weights[evidence.status == CASE]) + 0.5) / (total(evidence.weights) + 1)
    return min(labelled / evidence.c, _HIGHEST_BASE_RATE)


def _base_logit(evidence: Evidence) -> float:
    rate = base_rate(evidence)
    return log(rate / (1 - rate))


def more_trees(forest: Forest, evidence: Evidence, settings: BoostedSettings, seed: int) -> Forest:
    """The forest with one more slice of trees. One with no trees first gets the base rate."""
    forest, growth = forest if forest.trees else constant_forest(_base_logit(evidence)), settings.growth
    odds, gradients = odds_and_gradients(Ensemble(forest).logits(evidence.codes), evidence)
    band = _BANDS[forest.trees // growth.trees % len(_BANDS)]
    is_screened = _in_band(odds, evidence.status == CASE, *band)
    features = _candidates(forest, evidence, gradients * is_screened, settings, seed)
    grid = make_grid(evidence.codes, features, gradients, seed + SEED_STRIDE)
    return join(forest, grow(evidence, odds, gradients, grid, growth, seed + SEED_STRIDE))


def with_regressions(forest: Forest, evidence: Evidence, settings: BoostedSettings, seed: int) -> Parts:
    """The whole forest, and beside it two regressions on the features that it uses most."""
    uses = forest.uses(evidence.features)
    count = evidence.features if evidence.features <= settings.most_features else int(np.count_nonzero(uses))
    features = np.sort(np.argsort(-uses, kind="stable")[: min(count, settings.most_linear_features)])
    rows, weights = regression_rows(evidence, Ensemble(forest).logits(evidence.codes), seed)
    codes = evidence.codes.take(rows, axis=0).take(features, axis=1)
    chosen = Evidence(codes, evidence.status[rows], weights, evidence.c, len(features))
    start = _base_logit(chosen)
    strong = fit_linear(chosen, features, start, settings.strong_ridge, _STRONG_RIDGE_STEPS)
    return Parts(forest, strong, fit_linear(chosen, features, start, settings.weak_ridge, _WEAK_RIDGE_STEPS))


def regression_rows(evidence: Evidence, logits: Floats, seed: int) -> tuple[Ints, Floats]:
    """A few thousand rows, mostly cases and high scores, with weights that make up for the others."""
    rate = base_rate(evidence)
    values = np.where(evidence.status == CASE, 1 / rate, importances(sigmoids(logits), rate))
    sample = subsample(evidence.status, evidence.weights * values, _REGRESSION_ROWS, 1.0, seed)
    weights = sample.gradients / sample.unit / values[sample.rows]
    return sample.rows, np.maximum(weights, evidence.weights[sample.rows])


def _in_band(odds: Floats, is_case: Flags, low: float, high: float) -> Flags:
    edges = np.concatenate([[-np.inf], np.sort(odds[is_case]), [np.inf]])
    last = len(edges) - 1
    return np.asarray((edges[int(low * last)] < odds) & (odds <= edges[math.ceil(high * last)]))


def _candidates(
    forest: Forest, evidence: Evidence, gradients: Floats, settings: BoostedSettings, seed: int
) -> Ints:
    """The features that stand out from noise. One that the forest already uses needs less."""
    if evidence.features <= settings.most_features:
        return np.arange(evidence.features)
    sample = subsample(evidence.status, gradients, _SCREENING_ROWS, 1.0, seed)
    threshold = 2 * log(float(evidence.features)) + settings.screening_margin
    uses = forest.uses(evidence.features)
    merit = chi_squared(evidence.codes, evidence.features, sample, settings.growth.split_prior)
    merit += threshold * uses / (uses + _USES_FOR_HALF_THE_THRESHOLD)
    count = min(max(int(np.count_nonzero(merit > threshold)), _LEAST_CANDIDATES), settings.most_features)
    return np.sort(np.argsort(-merit, kind="stable")[:count])
