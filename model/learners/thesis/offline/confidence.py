"""Guards against probabilities that the data do not support. The thesis has neither."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import optimize, special, stats

from ccrwatch.ingest.jit import Floats
from ccrwatch.model.learners.thesis.offline.sample import FitSample
from ccrwatch.model.learners.thesis.offline.training import Trainer
from ccrwatch.model.learners.thesis.settings import ThesisSettings

_RULED_OUT = 1e-6  # the prior's mass below the lowest c
_FOLDS, _FOLDS_TRIED = 9, 3
_LEAST_SHRINKAGE = 0.01
_SIGNIFICANT_GAIN = 1.92  # in log-likelihood, for one parameter at the 5% level


def with_lowest_c(settings: ThesisSettings) -> ThesisSettings:
    """Bound c below. A model that fits badly would use a tiny c to cap cf, which inflates every f."""
    lowest = stats.beta.ppf(_RULED_OUT, settings.prior_alpha, settings.prior_beta)
    return settings._replace(lowest_c=max(float(lowest), settings.lowest_c))


def measure_shrinkage(
    sample: FitSample,
    trainer_for: Callable[[FitSample], Trainer],
    settings: ThesisSettings,
    c: float,
    steps: int,
) -> float:
    """The factor on the logit that suits held-out records, or 1 if they do not clearly ask for less.

    With many features, θ learns the replayed cases by heart and its logits spread too far.
    """
    case_folds, other_folds = sample.folds(_FOLDS)
    of_cases, of_others = [], []
    for fold in range(_FOLDS_TRIED):
        trainer = trainer_for(sample.part(case_folds != fold, other_folds != fold))
        model = trainer.train(settings._replace(learns_c=False), c, steps)
        of_cases.append(trainer.logits(model, sample.cases[case_folds == fold]))
        of_others.append(trainer.logits(model, sample.others[other_folds == fold]))
    return best_shrinkage(np.concatenate(of_cases), np.concatenate(of_others), sample.undersampling, c)


def best_shrinkage(of_cases: Floats, of_others: Floats, undersampling: float, c: float) -> float:
    def loss(shrinkage: float, shift: float) -> float:
        labelled = special.log_expit(shrinkage * of_cases + shift).sum()
        logits = shrinkage * of_others + shift
        unlabelled = np.log(np.maximum(1 - c * special.expit(logits), 1e-300)).sum()
        return float(-labelled - unlabelled / undersampling)

    def profile(shrinkage: float) -> float:
        return float(optimize.minimize_scalar(lambda shift: loss(shrinkage, shift), bounds=(-30, 30)).fun)

    best = optimize.minimize_scalar(profile, bounds=(_LEAST_SHRINKAGE, 1), options={"xatol": 1e-3})
    return float(best.x) if profile(1.0) - best.fun > _SIGNIFICANT_GAIN else 1.0
