"""One round of boosting: screen the features, cut them into buckets, grow a few trees."""

from __future__ import annotations

import numpy as np

from ingest.jit import Floats, kernel
from model.arithmetic import exp, log
from model.boosted.forest import Forest, Scorer, blank_forest, constant_forest, join
from model.boosted.growing import Growth, grow_trees, make_grid
from model.boosted.pulls import Evidence, draw, measure_pulls
from model.boosted.screening import feature_significance
from model.objective import CASE

P = dict(
    rate=0.06,
    prior=2.0,
    split_prior=1.0,
    least_gain=3.0,
    rows=2000,
    row_share=0.7,
    feature_share=0.5,
    leaves=16,
    noise=0.0,
    trees=16,
    rounds=12,
    narrow=64,
    cand=64,
    sig=4.0,
    least=8,
    screen_prior=0.5,
    c=0.8,
    memory=0.5,
    regrow=0.08,
    fit_rows=4000,
    fit_rounds=12,
    case_imp=4.0,
    floor=0.1,
)


def growth() -> Growth:
    return Growth(*(P[name] for name in Growth._fields))


def prior_forest(evidence: Evidence) -> Forest:
    """The base rate."""
    cases, others = _totals(evidence)
    labelled = (cases + 0.5) / (cases + others + 1)
    rate = min(labelled / evidence.c, 0.9)
    return constant_forest(log(rate / (1 - rate)))


def extend(forest: Forest, evidence: Evidence, growth: Growth, seed: int) -> Forest:
    width = evidence.codes.shape[1]
    odds = _odds(Scorer(forest, np.arange(width))(evidence.codes))
    pulls = np.empty(len(odds))
    measure_pulls(evidence, odds, pulls)
    seed <<= 32
    features = np.arange(width)
    if width > P["narrow"]:
        sample = draw(evidence.status, pulls, 2 * growth.rows, 1.0, seed + (1 << 31))
        significance = feature_significance(evidence.codes, sample, P["screen_prior"])
        bar = 2 * log(float(width)) + P["sig"]
        uses = np.bincount(forest.feature[forest.in_use], minlength=width)
        merit = significance + bar * uses / (uses + 8)
        order = np.argsort(-merit, kind="stable")
        features = np.sort(order[: min(max(np.count_nonzero(merit > bar), P["least"]), P["cand"])])
    grid = make_grid(evidence.codes, features, pulls, seed + (1 << 30))
    trees = blank_forest(P["trees"])
    grow_trees(trees, evidence, grid, odds, pulls, growth, seed)
    return join(forest, trees)


@kernel
def _odds(logits: Floats) -> Floats:
    odds = np.empty(len(logits))
    for row in range(len(logits)):
        odds[row] = exp(min(logits[row], 30.0))
    return odds


@kernel
def _totals(evidence: Evidence) -> tuple[float, float]:
    cases, others = 0.0, 0.0
    for row in range(len(evidence.weights)):
        if evidence.status[row] == CASE:
            cases += evidence.weights[row]
        else:
            others += evidence.weights[row]
    return cases, others


P.update(
    easy=0.3,
    bulk=1.0,
    root=1.0,
    case_imp=0.7,
    cap=16384,
    bytes=3_100_000,
    turnover=0.5,
    base=0.0,
    patch=0,
    recent=0.3,
    pgain=12.0,
    prate=0.2,
    ptrees=4,
)
