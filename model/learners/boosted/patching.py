"""Catching a new type of case from its first few labels.

Among a thousand stored cases, eight of a new type move no feature's histogram. Among the latest
cases that the model missed, they are most of them. So only those are compared with the other
low scores. If they share traits, a patch gives each combination of those traits a least score.
"""

from __future__ import annotations

import numpy as np

from ccrwatch.ingest.jit import Flags, Floats, Ints
from ccrwatch.model.core.arithmetic import log
from ccrwatch.model.core.objective import CASE
from ccrwatch.model.learners.boosted.blending import Blend
from ccrwatch.model.learners.boosted.boosting import base_rate
from ccrwatch.model.learners.boosted.ensemble import NO_TREES, Evaluator
from ccrwatch.model.learners.boosted.forecasts import forecast_logits, has_forecast
from ccrwatch.model.learners.boosted.settings import BoostedSettings
from ccrwatch.model.learners.boosted.traits import TRAIT_SHARE, Traits, scan, traits_at
from ccrwatch.model.learners.boosted.trees.forest import Forest, blank_forest
from ccrwatch.model.learners.boosted.trees.gradients import Evidence, odds_and_gradients, subsample, total

_LATEST_CASES, _LEAST_MISSED, _MOST_MISSED = 256, 4, 32
_RECENT_ROWS, _BACKGROUND_ROWS = 2000, 500
_MISSED_TIMES_TYPICAL, _MISSED_ODDS = 10.0, 0.03
_TRAIT_MARGIN = 2.0  # over ln(features), in the log likelihood ratio of a trait
_MOST_TRAITS = 4  # their combinations fill a tree
_PRIOR_CASES = 3


def missed_below(typical_score: float) -> float:
    """The logit under which a case counts as missed: it scored much as ordinary traffic does."""
    return log(min(_MISSED_TIMES_TYPICAL * typical_score, _MISSED_ODDS))


def latest_missed(model: Evaluator, blend: Blend, evidence: Evidence, times_ms: Ints, limit: float) -> Ints:
    """Latest first. A case that a refit has since learned by heart was still missed."""
    cases = np.flatnonzero(evidence.status == CASE)
    cases = cases[np.argsort(-times_ms[cases], kind="stable")[:_LATEST_CASES]]
    codes = evidence.codes[cases]
    forecast_was_low = has_forecast(codes) & (blend.logits(forecast_logits(evidence.codes, cases)) < limit)
    return cases[forecast_was_low | (model(codes) < limit)][:_MOST_MISSED]


def make_patch(
    model: Evaluator,
    missed: Ints,
    evidence: Evidence,
    times_ms: Ints,
    limit: float,
    settings: BoostedSettings,
    seed: int,
) -> Forest:
    """One tree, or none if the missed cases have nothing in common. `model` has no patch."""
    if len(missed) < _LEAST_MISSED:
        return NO_TREES
    recent = _recent_rows(evidence, times_ms, int(times_ms[missed[-1]]))
    others = evidence._replace(status=evidence.status[recent], weights=evidence.weights[recent])
    logits = model(evidence.codes[recent])
    # Drawn by gradient, the background looks like the cases that the model expects to miss.
    gradients = odds_and_gradients(logits, others)[1] * (logits < limit)
    background = subsample(others.status, gradients, 2 * _BACKGROUND_ROWS, 1.0, seed)
    background = background._replace(rows=recent[background.rows])
    ratios, windows = scan(evidence.codes, evidence.features, missed, background)
    excess = ratios - log(float(evidence.features)) - _TRAIT_MARGIN
    best = np.argsort(-excess, kind="stable")[:_MOST_TRAITS]
    best = best[excess[best] > 0]
    if total(excess[best]) < settings.least_patch_evidence:
        return NO_TREES

    traits = traits_at(best, windows[best])
    members = missed[2 * traits.shown(evidence.codes, missed).sum(axis=1) >= len(best)]
    if len(members) < _LEAST_MISSED:
        return NO_TREES
    traffic = total(evidence.weights[times_ms >= times_ms[members[-1]]])
    rate = min(len(members) / evidence.c / max(traffic, 1.0), base_rate(evidence))
    shown = traits.shown(evidence.codes, members), traits.shown(evidence.codes, recent)
    return _tree(traits, *_logits_by_combination(rate, *shown, others.weights))


def _recent_rows(evidence: Evidence, times_ms: Ints, since_ms: int) -> Ints:
    """Other records from the same days as the missed cases, so that a trend in a feature is no trait."""
    rows = np.flatnonzero(evidence.status != CASE)
    if len(rows) <= _RECENT_ROWS:
        return rows
    since_ms = min(since_ms, np.partition(times_ms[rows], -_RECENT_ROWS)[-_RECENT_ROWS])
    rows = rows[times_ms[rows] >= since_ms]
    return rows[np.arange(_RECENT_ROWS) * len(rows) // _RECENT_ROWS]


def _logits_by_combination(
    rate: float, by_case: Flags, by_other: Flags, weights: Floats
) -> tuple[Floats, Floats]:
    """For each combination of traits, the logit of the new type, and the combination's share of the traffic.

    A type's traits together cover hardly any stored record, so counts cannot give the logits.
    Naive Bayes does, and the traffic's counts only guard against traits that go together.
    """
    traits, whole = by_case.shape[1], total(weights) + 1e-9
    of_cases = _independent(
        (by_case.sum(axis=0) + _PRIOR_CASES * TRAIT_SHARE) / (len(by_case) + _PRIOR_CASES)
    )
    counted = np.bincount(by_other @ 2 ** np.arange(traits), weights, 2**traits) / whole
    shares = np.array([total(weights * shown) / whole for shown in by_other.T])
    of_traffic = np.maximum(counted, _independent((shares * len(weights) + 1) / (len(weights) + 2)))
    return np.array([log(odds) for odds in rate * of_cases / of_traffic]), of_traffic


def _independent(shares: Floats) -> Floats:
    """The chance of each combination. Bit j of its number says whether it has trait j."""
    chances = np.ones(1)
    for share in shares:
        chances = np.append(chances * (1 - share), chances * share)
    return chances


def _tree(traits: Traits, logits: Floats, shares: Floats) -> Forest:
    """A tree that asks about each trait in turn, so that its leaves are the combinations."""
    tree = blank_forest(1)
    tree.splits[0], tree.value[0, : len(logits)] = len(logits) - 1, logits
    for depth, (feature, low, high) in enumerate(zip(*traits, strict=True)):
        for leaf in range(2**depth):
            split, below = (0, 2**depth + leaf - 1), np.arange(leaf, len(logits), 2**depth)
            tree.source[split], tree.feature[split] = leaf, feature
            tree.low[split], tree.span[split] = low, high - low
            tree.before[split] = total(logits[below] * shares[below]) / total(shares[below])
    return tree
