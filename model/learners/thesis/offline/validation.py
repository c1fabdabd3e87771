"""Choosing λ by stratified cross-validation (Selman 2015, §4.1.2)."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numba
import numpy as np
from scipy import special
from sklearn.metrics import roc_auc_score

from ccrwatch.ingest.jit import Ints
from ccrwatch.model.learners.thesis.offline.sample import FitSample
from ccrwatch.model.learners.thesis.offline.training import Trainer
from ccrwatch.model.learners.thesis.settings import ThesisSettings

_FIRST_RADII = (2.0, 4.0, 8.0)
_SMALLEST_RADIUS, _LARGEST_RADIUS = 2.0**-4, 2.0**10
_MOST_OTHERS_SCORED = 5000  # per fold; the cases limit the precision long before
_AUC_TIE = 0.002
_LOSS_TIE = 0.01


class Trial(NamedTuple):
    radius: float
    auc: float
    loss: float  # the negative log-likelihood of the oversampled stream, per case


class Validation(NamedTuple):
    best: Trial
    trials: list[Trial]
    folds: int


def validate_radius(
    sample: FitSample,
    trainer_for: Callable[[FitSample], Trainer],
    settings: ThesisSettings,
    c: float,
    steps: int,
    folds: int,
) -> Validation:
    """Try a grid of doublings, and widen it until the best λ lies inside."""
    folds = min(folds, len(sample.cases), len(sample.others))
    case_folds, other_folds = sample.folds(folds)
    trainers = [trainer_for(sample.part(case_folds != fold, other_folds != fold)) for fold in range(folds)]

    def trial(radius: float) -> Trial:
        def test(fold: int) -> tuple[float, float]:
            cases, others = sample.cases[case_folds == fold], sample.others[other_folds == fold]
            candidate = settings._replace(radius=radius)
            return _test(trainers[fold], candidate, c, steps, cases, others[:_MOST_OTHERS_SCORED])

        with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:
            auc, loss = np.mean(list(pool.map(test, range(folds))), axis=0)
        return Trial(radius, auc, loss)

    trials = [trial(radius) for radius in _FIRST_RADII]
    while True:
        best = best_trial(trials)
        if best is trials[0] and best.radius > _SMALLEST_RADIUS:
            trials.insert(0, trial(best.radius / 2))
        elif best in trials[-2:] and trials[-1].radius < _LARGEST_RADIUS:
            trials.append(trial(trials[-1].radius * 2))
        else:
            return Validation(best, trials, folds)


def best_trial(trials: list[Trial]) -> Trial:
    """The highest AUC. That is blind to the scale of θ, so the likelihood settles a near tie."""
    highest = max(trial.auc for trial in trials)
    tied = [trial for trial in trials if trial.auc >= highest - _AUC_TIE]
    lowest = min(trial.loss for trial in tied)
    return next(trial for trial in tied if trial.loss <= lowest * (1 + _LOSS_TIE))


def _test(
    trainer: Trainer, settings: ThesisSettings, c: float, steps: int, cases: Ints, others: Ints
) -> tuple[float, float]:
    model = trainer.train(settings, c, steps)
    logits = trainer.logits(model, np.append(cases, others))
    is_case = np.arange(len(logits)) < len(cases)

    real_ratio = trainer.sample.real_others / trainer.sample.real_cases
    ratio = min(settings.case_every, real_ratio)
    labelled = np.clip(model.parameters.c * special.expit(logits), 1e-300, 1 - 1e-12)
    presented = special.logit(labelled) + np.log(real_ratio / ratio)
    loss = (
        -special.log_expit(presented[is_case]).mean() - ratio * special.log_expit(-presented[~is_case]).mean()
    )
    return float(roc_auc_score(is_case, logits)), float(loss)
