"""The starting learner, from history of any length and in any order."""

from __future__ import annotations

import numpy as np

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Floats
from ccrwatch.model.core.arithmetic import sigmoids
from ccrwatch.model.core.objective import CASE
from ccrwatch.model.core.training import TrainingSet
from ccrwatch.model.learners.boosted.blending import fit_blend, prior_blend
from ccrwatch.model.learners.boosted.boosting import more_trees, slice_seed, with_regressions
from ccrwatch.model.learners.boosted.ensemble import NO_TREES, Ensemble
from ccrwatch.model.learners.boosted.forecasts import PARTS, Forecaster, Parts
from ccrwatch.model.learners.boosted.learner import BoostedLearner, Fit, Schedule
from ccrwatch.model.learners.boosted.memory import Memory, capacity_for, keeping_importance, typical_score
from ccrwatch.model.learners.boosted.settings import DEFAULTS, BoostedSettings
from ccrwatch.model.learners.boosted.trees.forest import constant_forest
from ccrwatch.model.learners.boosted.trees.gradients import Evidence
from ccrwatch.model.sampling.delay import LONG_AGO_MS, delays_around, usual_delays
from ccrwatch.model.sampling.history import draw_by_importance
from ccrwatch.model.sampling.store import Rows

DEFAULT_C = 0.8

_SEEDS_PER_FIT = 1_000_003
_FOLDS, _PERIODS = 5, 40
_ENOUGH_TESTED_CASES = 300


def fit(
    history: TrainingSet, c: float = DEFAULT_C, seed: int = 0, settings: BoostedSettings = DEFAULTS
) -> BoostedLearner:
    """`c` is the chance that a case is labelled. `settings` are for experiments, and are not stored."""
    if not 0 < c <= 1:
        raise InputError(f"c is {c}: the chance that a case is labelled must be above 0 and at most 1")
    columns, seed = history.statistics.kept.astype(np.int64), seed * _SEEDS_PER_FIT % 2**30
    capacity, before_live_ms = capacity_for(len(columns), settings), LONG_AGO_MS

    # A history that does not fit is sampled twice: blindly, then by the scores that this gave.
    memory = _remember(history, c, Ensemble(constant_forest(0.0)), settings, seed)
    if history.records >= memory.store.capacity:
        memory = _remember(
            history, c, _fit_forest(memory.evidence(before_live_ms), settings, seed), settings, seed
        )
    evidence, rows = memory.evidence(before_live_ms), memory.store.rows
    _cross_validate(evidence, rows, settings, seed)
    parts, tests = _fit_parts(evidence, settings, seed), memory.evidence(before_live_ms, for_testing=True)
    blend = fit_blend(prior_blend(settings), tests, rows.times_ms, settings, slice_seed(seed))
    model = blend.of(parts)

    memory.thin(capacity, model, before_live_ms)
    memory = Memory.restore(memory.state(), len(columns), settings)  # in a store of the live size
    schedule = Schedule(seed + settings.slices + 1, memory.cases, memory.store.size)
    features = history.statistics.features
    return BoostedLearner(columns, features, memory, Fit(parts, blend, model), NO_TREES, schedule)


def _remember(
    history: TrainingSet, c: float, model: Ensemble, settings: BoostedSettings, seed: int
) -> Memory:
    """One pass that keeps the records which matter most to `model`."""

    def importance(rows: Rows) -> Floats:
        scores = sigmoids(model.logits(rows.codes))
        return keeping_importance(rows, scores, typical_score(rows, scores))

    # Thinned or not, it must fill the live store: that is what sets the first sampling rule.
    capacity = capacity_for(len(history.statistics.kept), settings) * 3 // 2 + 8
    store = draw_by_importance(history, importance, capacity, seed, spare_columns=PARTS)
    until_ms, end_ms = history.labels_until_ms, int(history.end_ms)
    delays_ms = (usual_delays if until_ms is None else delays_around)(history.label_delay_ms)
    return Memory(settings, store, float(c), delays_ms, end_ms, until_ms, forecasts_from_ms=end_ms)


def _cross_validate(evidence: Evidence, rows: Rows, settings: BoostedSettings, seed: int) -> None:
    """Give the history's rows their forecasts, from models that were fitted without them.

    A fold is made of whole periods. Cases come in bursts, and a burst's own cases would give it away.
    """
    folds, tested_cases = np.empty(len(rows.keys), np.int64), 0
    latest_first = np.lexsort((rows.keys, rows.times_ms))[::-1]
    folds[latest_first] = np.arange(len(folds)) * _PERIODS // len(folds) % _FOLDS
    for fold in range(_FOLDS):
        left_out = folds == fold
        parts = _fit_parts(
            evidence._replace(weights=np.where(left_out, 0.0, evidence.weights)), settings, seed
        )
        codes = rows.codes[left_out]
        Forecaster(parts, evidence.features).fill_in(codes)
        rows.codes[left_out] = codes
        tested_cases += int(np.count_nonzero(left_out & (rows.status == CASE)))
        if tested_cases >= _ENOUGH_TESTED_CASES:
            break


def _fit_forest(evidence: Evidence, settings: BoostedSettings, seed: int) -> Ensemble:
    forest = NO_TREES
    for number in range(settings.slices):
        forest = more_trees(forest, evidence, settings, slice_seed(seed + number))
    return Ensemble(forest)


def _fit_parts(evidence: Evidence, settings: BoostedSettings, seed: int) -> Parts:
    forest = _fit_forest(evidence, settings, seed).forest
    return with_regressions(forest, evidence, settings, slice_seed(seed + settings.slices))
