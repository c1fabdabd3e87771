"""The default learner: a model that scores, and its successor, which is fitted a slice at a time.

Samples and verdicts go into a bounded memory, and enough of them earn a refit from scratch.
Between refits, a patch takes up a new type of case, and a cleared record lowers its own leaves.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ccrwatch.ingest.jit import Bytes, Ints
from ccrwatch.model.core.arithmetic import sigmoid
from ccrwatch.model.core.learner import Lesson, Predictor, Samples, State, Summary
from ccrwatch.model.core.objective import CASE, UNLABELLED, logit_gradient
from ccrwatch.model.core.sampling_rule import SamplingRule
from ccrwatch.model.learners.boosted.blending import Blend, fit_blend, prior_blend
from ccrwatch.model.learners.boosted.boosting import more_trees, slice_seed, with_regressions
from ccrwatch.model.learners.boosted.drift import change_point
from ccrwatch.model.learners.boosted.ensemble import NO_TREES, Ensemble, Evaluator
from ccrwatch.model.learners.boosted.forecasts import PARTS, Forecaster, Parts
from ccrwatch.model.learners.boosted.memory import Memory
from ccrwatch.model.learners.boosted.patching import latest_missed, make_patch, missed_below
from ccrwatch.model.learners.boosted.predictor import BoostedPredictor, check_columns
from ccrwatch.model.learners.boosted.released import upgrade_boosted
from ccrwatch.model.learners.boosted.settings import DEFAULTS
from ccrwatch.model.learners.boosted.trees.forest import Forest
from ccrwatch.model.sampling.store import Rows

_LEAST_CASES_PER_REFIT, _LEAST_SAMPLES_PER_REFIT = 8.0, 384.0
_RECORDS_BETWEEN_PATCHES, _MISSED_BETWEEN_PATCHES = 256.0, 4  # either ends the wait
_SUMMARISED_CASES = 128


@dataclass
class Schedule:
    """Counts that fix when work is done, so that it never depends on a wall clock."""

    seed: int  # of the next slice of work
    cases: float  # in memory when the last refit began
    rows: int  # likewise
    earned_by_verdicts: float = 0.0  # when either reaches 1, the next refit begins
    earned_by_samples: float = 0.0
    slices_done: int = 0  # of the refit in progress
    patch_wanted: bool = False
    records_until_patch: float = 0.0


class Fit(NamedTuple):
    """What a refit gives."""

    parts: Parts
    blend: Blend
    model: Ensemble  # their blend, which patches and cleared records then change


class BoostedLearner:
    kind: ClassVar[str] = "boosted"
    predictor_class: ClassVar[type[Predictor]] = BoostedPredictor

    def __init__(
        self, columns: Ints, features: int, memory: Memory, fit: Fit, successor: Forest, schedule: Schedule
    ) -> None:
        """The memory and the models number the features by their place in `columns`."""
        self._columns, self._features, self._stored_columns = (
            columns,
            features,
            np.append(columns, [0] * PARTS),
        )
        self._memory, self._settings = memory, memory.settings
        self._successor, self._schedule = successor, schedule
        self._predictor: BoostedPredictor | None = None
        self._adopt(fit)

    @property
    def predictor(self) -> BoostedPredictor:
        if self._predictor is None:
            forest, linear, patch = self._fit.model
            forest = forest._replace(value=forest.value.copy())  # cleared records change the values
            self._predictor = BoostedPredictor(Ensemble(forest, linear, patch), self._columns, self._features)
        return self._predictor

    @property
    def sampling_rule(self) -> SamplingRule:
        return SamplingRule(float(self._memory.typical_score), float(self._memory.threshold))

    def observe(self, samples: Samples) -> None:
        count, schedule = len(samples.keys), self._schedule
        if not count:
            return
        status, codes = np.full(count, UNLABELLED, np.uint8), self._as_stored(samples.codes)
        rows = Rows(samples.keys, samples.times_ms, status, samples.weights, codes)
        self._memory.add(rows, self._fit.model, int(samples.times_ms[-1]))
        per_refit = max(self._settings.new_samples_per_refit * schedule.rows, _LEAST_SAMPLES_PER_REFIT)
        schedule.earned_by_samples += count / per_refit
        schedule.records_until_patch -= int(samples.weights.astype(np.int64).sum())

    def learn(self, lesson: Lesson) -> None:
        memory, schedule, settings = self._memory, self._schedule, self._settings
        codes = self._as_stored(lesson.codes[None])
        logit = float(self._evaluator(codes)[0])
        if lesson.status == CASE:
            surprise = 1.0
            if logit < missed_below(memory.typical_score):
                schedule.patch_wanted = True
                schedule.records_until_patch -= _RECORDS_BETWEEN_PATCHES / _MISSED_BETWEEN_PATCHES
        else:
            surprise = logit_gradient(lesson.status, sigmoid(logit), memory.c)
            if not lesson.backlog:
                self._lower_leaves(codes[0], surprise)
        per_refit = max(settings.new_cases_per_refit * schedule.cases, _LEAST_CASES_PER_REFIT)
        schedule.earned_by_verdicts += surprise / per_refit
        memory.add_verdict(lesson._replace(codes=codes[0]), self._fit.model)

    def forget(self, key: int) -> None:
        if self._memory.store.remove(key, CASE) is not None:
            self._schedule.patch_wanted |= self._fit.model.patch.trees > 0

    def work(self, clock_ms: int) -> bool:
        schedule = self._schedule
        if schedule.slices_done or max(schedule.earned_by_verdicts, schedule.earned_by_samples) >= 1:
            self._continue_refit(clock_ms, slice_seed(schedule.seed))
        elif schedule.patch_wanted and schedule.records_until_patch <= 0:
            self._replace_patch(clock_ms, slice_seed(schedule.seed))
        else:
            return False
        schedule.seed += 1
        return True

    def summary(self) -> Summary:
        (forest, linear, _), rows = self._fit.model, self._memory.store.rows
        cases = np.flatnonzero(rows.status == CASE)
        sampled, importance = cases[:: len(cases) // _SUMMARISED_CASES + 1], np.zeros(self._features)
        moves = np.zeros(len(self._stored_columns))
        for row in sampled:  # how far each feature moves a case's logit, on the mean
            moves += np.abs(self._evaluator.explain(rows.codes[row])[1]) / len(sampled)
        importance[self._columns] = moves[:-PARTS]
        weights = int(forest.splits.sum() + forest.trees + np.count_nonzero(linear.coefficients))
        return Summary(self._memory.c, weights, len(cases), importance)

    def state(self) -> State:
        return {
            "columns": self._columns,
            "features": self._features,
            "memory": self._memory.state(),
            "parts": self._fit.parts.state(),
            "blend": self._fit.blend._asdict(),
            "model": self._fit.model.state(),
            "successor": self._successor._asdict(),
            "schedule": asdict(self._schedule),
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        try:
            state = upgrade_boosted(state)
            columns, features, successor = state["columns"], state["features"], Forest(**state["successor"])
            check_columns(columns, features)
            successor.check(len(columns))
            parts, model = (
                Parts.restore(state["parts"], len(columns)),
                Ensemble.restore(state["model"], len(columns)),
            )
            blend = Blend(**state["blend"])
            if not np.isfinite(blend).all():
                raise ValueError("its blend cannot exist")
            memory = Memory.restore(state["memory"], len(columns), DEFAULTS)
            schedule = Schedule(**state["schedule"])
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"it is not a boosted learner's state: {error}") from error
        return cls(columns, features, memory, Fit(parts, blend, model), successor, schedule)

    def _adopt(self, fit: Fit) -> None:
        self._fit, self._forecaster = fit, Forecaster(fit.parts, len(self._columns))
        self._score_with(fit.model)

    def _score_with(self, model: Ensemble) -> None:
        self._fit = self._fit._replace(model=model)
        self._evaluator, self._predictor = Evaluator(model, np.arange(len(self._columns))), None

    def _as_stored(self, records: Bytes) -> Bytes:
        codes = records.take(self._stored_columns, axis=1)
        self._forecaster.fill_in(codes)
        return codes

    def _lower_leaves(self, codes: Bytes, gradient: float) -> None:
        """One Newton step on the record's leaves, shared between the trees."""
        forest = self._fit.model.forest
        reached = np.arange(forest.trees), self._evaluator.leaves(codes)
        forest.value[reached] -= gradient / forest.trees / forest.support[reached].astype(np.float64)
        self._predictor = None

    def _continue_refit(self, clock_ms: int, seed: int) -> None:
        """Each slice adds trees to the successor, but the last, which blends it and puts it to use."""
        memory, schedule, settings = self._memory, self._schedule, self._settings
        if not schedule.slices_done:
            self._forget_what_changed(clock_ms)
            schedule.earned_by_verdicts = schedule.earned_by_samples = 0.0
            schedule.cases, schedule.rows = memory.cases, memory.store.size
        evidence = memory.evidence(clock_ms)
        if schedule.slices_done < settings.slices:
            self._successor = more_trees(self._successor, evidence, settings, seed)
            schedule.slices_done += 1
            return
        parts = with_regressions(self._successor, evidence, settings, seed)
        tests, times_ms = memory.evidence(clock_ms, for_testing=True), memory.store.rows.times_ms
        blend = fit_blend(self._fit.blend, tests, times_ms, settings, seed)
        self._adopt(Fit(parts, blend, blend.of(parts)._replace(patch=self._fit.model.patch)))
        self._successor, schedule.slices_done = NO_TREES, 0
        schedule.patch_wanted |= self._fit.model.patch.trees > 0  # it may no longer be needed

    def _forget_what_changed(self, clock_ms: int) -> None:
        memory = self._memory
        tests, times_ms = memory.evidence(clock_ms, for_testing=True), memory.store.rows.times_ms
        if (change_ms := change_point(tests, times_ms, self._fit.blend, self._settings)) is not None:
            memory.fade_before(change_ms, clock_ms)
            self._fit = self._fit._replace(blend=prior_blend(self._settings))

    def _replace_patch(self, clock_ms: int, seed: int) -> None:
        memory, model, settings = self._memory, self._fit.model, self._settings
        unpatched = Evaluator(model._replace(patch=NO_TREES), np.arange(len(self._columns)))
        evidence, times_ms = memory.evidence(clock_ms), memory.store.rows.times_ms
        limit = missed_below(memory.typical_score)
        missed = latest_missed(unpatched, self._fit.blend, evidence, times_ms, limit)
        patch = make_patch(unpatched, missed, evidence, times_ms, limit, settings, seed)
        self._schedule.patch_wanted, self._schedule.records_until_patch = False, _RECORDS_BETWEEN_PATCHES
        if patch.trees or model.patch.trees:
            self._score_with(model._replace(patch=patch))
