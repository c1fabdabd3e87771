"""The starting learner, from history of any length and in any order."""

from __future__ import annotations

import numpy as np

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Floats
from ccrwatch.model.core.arithmetic import sigmoids
from ccrwatch.model.core.objective import CASE
from ccrwatch.model.core.training import TrainingSet
from ccrwatch.model.learners.boosted import calibration
from ccrwatch.model.learners.boosted.importance import importance, typical_score
from ccrwatch.model.learners.boosted.learner import BoostedLearner, Progress, Setting
from ccrwatch.model.learners.boosted.memory import Memory, capacity_for
from ccrwatch.model.learners.boosted.rounds import GROWTH, ROUNDS, base_rate_forest, extend, round_seed
from ccrwatch.model.learners.boosted.trees.forest import Forest, Scorer, blank_forest, constant_forest
from ccrwatch.model.learners.boosted.trees.pulls import Evidence
from ccrwatch.model.sampling.delay import usual_delays
from ccrwatch.model.sampling.history import draw_by_importance
from ccrwatch.model.sampling.store import Rows, Store

DEFAULT_C = 0.8

_SAMPLE_BYTES = 64_000_000
_MOST_SAMPLED_ROWS = 80_000
_GROWTH = GROWTH._replace(rows=4000)
_ENOUGH_TESTED_CASES = 150
_SEEDS_PER_FIT = 1_000_003


def fit(history: TrainingSet, c: float = DEFAULT_C, seed: int = 0) -> BoostedLearner:
    """`c` is the chance that a case is labelled."""
    if not 0 < c <= 1:
        raise InputError(f"c is {c}: the chance that a case is labelled must be above 0 and at most 1")
    columns, seed = history.statistics.kept.astype(np.int64), seed * _SEEDS_PER_FIT % 2**30
    capacity = capacity_for(len(columns))
    sampled_rows = max(min(_SAMPLE_BYTES // max(len(columns), 1), _MOST_SAMPLED_ROWS), capacity)

    # A history that does not fit is sampled twice: blindly, then by the scores that this gave.
    forest = constant_forest(0.0)
    if history.records >= sampled_rows:
        forest = _boost(_evidence(_sample(history, forest, sampled_rows, seed).rows, c), seed)
    store = _sample(history, forest, min(sampled_rows, history.records + 1), seed)
    tests = _cross_validate(store.rows, c, seed)
    forest = calibration.calibrated(_boost(_evidence(store.rows, c), seed), tests, float(c))

    memory = Memory(store, usual_delays(history.label_delay_ms), typical=1.0)
    memory.thin(capacity, forest, clock_ms=0)
    memory = Memory.restore(memory.state(), len(columns))  # in a store of the live size
    setting = Setting(float(c), history.statistics.features, int(history.end_ms))
    progress = Progress(seed + ROUNDS, forest.trees, memory.cases)
    return BoostedLearner(setting, columns, memory, forest, blank_forest(0), tests, progress)


def _evidence(rows: Rows, c: float) -> Evidence:
    return Evidence(rows.codes, rows.status, rows.weights, float(c))


def _cross_validate(rows: Rows, c: float, seed: int) -> Floats:
    tests, evidence, tested_cases = np.zeros(calibration.SHAPE), _evidence(rows, c), 0
    for trial in range(calibration.FOLDS):
        left_out = calibration.fold(rows.keys, -1 - trial)
        forest = _boost(calibration.leaving_out(evidence, left_out), seed)
        calibration.note_test(tests, forest, evidence, left_out)
        tested_cases += int(np.count_nonzero(left_out & (rows.status == CASE)))
        if tested_cases >= _ENOUGH_TESTED_CASES:
            break
    return tests


def _boost(evidence: Evidence, seed: int) -> Forest:
    forest = base_rate_forest(evidence)
    for number in range(ROUNDS):
        forest = extend(forest, evidence, _GROWTH, round_seed(seed + number))
    return forest


def _sample(history: TrainingSet, forest: Forest, capacity: int, seed: int) -> Store:
    """One pass that keeps the records which matter most to `forest`."""
    scorer = Scorer(forest, np.arange(len(history.statistics.kept)))

    def importance_of(rows: Rows) -> Floats:
        scores = sigmoids(scorer(rows.codes))
        return importance(rows, scores, typical_score(rows, scores))

    return draw_by_importance(history, importance_of, capacity, seed)
