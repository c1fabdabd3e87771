"""`--method em` and `--method gibbs`: a fit on the whole sample, which AdaGrad carries on live."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ccrwatch.ingest.jit import Floats
from ccrwatch.model.core.training import TrainingSet
from ccrwatch.model.learners.thesis.adagrad import Parameters
from ccrwatch.model.learners.thesis.learner import ThesisLearner
from ccrwatch.model.learners.thesis.offline import em, gibbs
from ccrwatch.model.learners.thesis.offline.confidence import with_lowest_c
from ccrwatch.model.learners.thesis.offline.fitting import describe_sample, trainer_for, training_steps
from ccrwatch.model.learners.thesis.offline.missing_data import MissingLabels, PointEstimate
from ccrwatch.model.learners.thesis.offline.options import OFFLINE_TOP, Options
from ccrwatch.model.learners.thesis.offline.sample import draw_sample
from ccrwatch.model.learners.thesis.offline.training import Trainer
from ccrwatch.model.learners.thesis.settings import ThesisSettings

_MOST_OTHERS = 20_000
_LOGITS_PER_PROBIT = 1.8
_WEIGHTS_SHOWN = 20
_FEWEST_EFFECTIVE_DRAWS = 50


def fit_em(history: TrainingSet, options: Options) -> tuple[ThesisLearner, list[str]]:
    trainer, problem = _prepare(history, options)
    estimate, iterations = em.maximise(problem)
    how = "learned" if options.c is None else "fixed"
    notes = [describe_sample(trainer), f"c = {estimate.c:.3f} ({how}) after {iterations} iterations of EM"]
    if iterations == em.MOST_ITERATIONS:
        notes.append(
            "warning: EM stopped before it settled; the data may say little about c, which --c fixes"
        )
    return _carry_on(trainer, problem, estimate, options, options.settings), notes


def fit_gibbs(history: TrainingSet, options: Options) -> tuple[ThesisLearner, list[str]]:
    trainer, problem = _prepare(history, options)
    mode, _ = em.maximise(problem)
    start = PointEstimate(mode.coefficients / _LOGITS_PER_PROBIT, mode.c)
    problem = replace(problem, precisions=problem.precisions * _LOGITS_PER_PROBIT**2)
    draws = gibbs.draw_posterior(problem, start, options.draws, np.random.default_rng(options.seed))
    mean = PointEstimate(draws.coefficients.mean(axis=0), options.c or float(draws.c.mean()))
    names = ["intercept", *(trainer.design.weight_name(position) for position in problem.positions)]
    learner = _carry_on(trainer, problem, mean, options, options.settings._replace(probit=True))
    return learner, [describe_sample(trainer), *_describe_draws(draws, names, options.c)]


def _prepare(history: TrainingSet, options: Options) -> tuple[Trainer, MissingLabels]:
    sample = draw_sample(history, options.undersample or _MOST_OTHERS, np.random.default_rng(options.seed))
    trainer = trainer_for(history, sample, replace(options, top=options.top or OFFLINE_TOP))
    return trainer, MissingLabels.of(trainer, options)


def _carry_on(
    trainer: Trainer,
    problem: MissingLabels,
    estimate: PointEstimate,
    options: Options,
    settings: ThesisSettings,
) -> ThesisLearner:
    """A learner at the estimate, in the ball that just holds it."""
    theta = np.zeros(trainer.design.weights)
    theta[problem.positions] = estimate.coefficients[1:]
    norm = float(theta @ theta if settings.l2_ball else np.abs(theta).sum())
    settings = with_lowest_c(settings)._replace(
        radius=max(norm, 1.0), learns_c=options.c is None, offset=problem.offset(estimate.c)
    )
    parameters = Parameters.start(trainer.design, theta, estimate.coefficients[0], estimate.c, settings.delta)
    # Steps of size zero fill H, without which the first live record would move every weight by η.
    model = trainer.run(settings._replace(eta=0.0), parameters, training_steps(trainer, options))
    return trainer.learner(model._replace(settings=settings))


def _describe_draws(draws: gibbs.Draws, names: list[str], fixed_c: float | None) -> list[str]:
    weights = draws.coefficients[:, 1:]
    clearest = np.argsort(-np.abs(weights.mean(axis=0)) / weights.std(axis=0))[:_WEIGHTS_SHOWN]
    chains: dict[str, Floats] = {"c": draws.c} if fixed_c is None else {}
    chains |= {names[column]: draws.coefficients[:, column] for column in (0, *(1 + clearest))}

    notes = [f"posterior means and 95% intervals from {len(draws.c):,} draws, clearest weights first:"]
    worth = {name: gibbs.effective_draws(chain) for name, chain in chains.items()}
    for name, chain in chains.items():
        low, high = np.quantile(chain, [0.025, 0.975])
        notes.append(
            f"  {name:<10}{chain.mean():8.3f}  [{low:.3f}, {high:.3f}]  {worth[name]:.0f} effective draws"
        )
    if min(worth.values()) < _FEWEST_EFFECTIVE_DRAWS:
        notes.append(
            f"warning: under {_FEWEST_EFFECTIVE_DRAWS} effective draws make rough intervals: raise --draws"
        )
    return notes
