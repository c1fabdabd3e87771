"""The starting learner, from history of any length and in any order."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Floats
from ccrwatch.model.core.arithmetic import sigmoids
from ccrwatch.model.core.objective import CASE, UNLABELLED
from ccrwatch.model.core.training import TrainingSet
from ccrwatch.model.learners.boosted import calibration
from ccrwatch.model.learners.boosted.importance import importance, typical_score
from ccrwatch.model.learners.boosted.learner import BoostedLearner, Progress, Setting
from ccrwatch.model.learners.boosted.memory import DELAYS, LONG_AGO_MS, Memory, capacity_for
from ccrwatch.model.learners.boosted.rounds import GROWTH, ROUNDS, base_rate_forest, extend, round_seed
from ccrwatch.model.learners.boosted.trees.forest import Forest, Scorer, blank_forest, constant_forest
from ccrwatch.model.learners.boosted.trees.pulls import Evidence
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

    memory = Memory(store, np.full(DELAYS, history.label_delay_ms, np.int64), typical=1.0)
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
    features = len(history.statistics.kept)
    store, scorer = Store(capacity, features), Scorer(forest, np.arange(features))
    for rows in _read(history):
        while len(rows.keys):
            room = store.room
            store.add(rows.take(slice(room)))
            rows = rows.take(slice(room, None))
            if not store.room:
                held, seed = store.rows, seed + 1
                scores = sigmoids(scorer(held.codes))
                store.thin(importance(held, scores, typical_score(held, scores)), capacity * 2 // 3, seed)
    return store


def _read(history: TrainingSet) -> Iterator[Rows]:
    for examples in history.read():
        yield Rows(
            examples.keys,
            np.full(len(examples.keys), LONG_AGO_MS),
            examples.status.astype(np.uint8),
            np.where(examples.status == UNLABELLED, float(history.unlabelled_weight), 1.0),
            examples.codes.take(history.statistics.kept, axis=1),
        )
