"""`--method thesis`: the procedure of Selman (2015), §4.1, with the c per case type of §6."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.core.training import TrainingSet
from ccrwatch.model.learners.thesis.features import Design
from ccrwatch.model.learners.thesis.learner import ThesisLearner
from ccrwatch.model.learners.thesis.offline.confidence import measure_shrinkage, with_lowest_c
from ccrwatch.model.learners.thesis.offline.options import Options
from ccrwatch.model.learners.thesis.offline.sample import FitSample, draw_sample
from ccrwatch.model.learners.thesis.offline.selection import top_slots
from ccrwatch.model.learners.thesis.offline.training import Trainer
from ccrwatch.model.learners.thesis.offline.validation import Validation, validate_radius
from ccrwatch.model.learners.thesis.settings import STARTING_C, ThesisSettings

_MOST_OTHERS = 500_000
_FEWEST_STEPS = 200_000
_USUAL_PASSES = 50
_WORK = 400_000_000  # steps times their cost, which is the features and `_COST_OF_A_STEP`
_COST_OF_A_STEP = 150
_FEWEST_VALIDATION_STEPS = 30_000
_RADIUS_WITHOUT_VALIDATION = 5.0  # the thesis's choice on the bank's data
_FEWEST_CASES_OF_A_TYPE = 10
_FEWEST_TO_HOLD_OUT = 9
_CASES_PER_FEATURE = 10  # the rule of thumb past which a logistic model hardly overfits
_CHANCE_AUC = 0.55
_NEAR_LOWEST_C = 1.05


def fit_adagrad(history: TrainingSet, options: Options) -> tuple[ThesisLearner, list[str]]:
    rng = np.random.default_rng(options.seed)
    sample = draw_sample(history, options.undersample or _MOST_OTHERS, rng)
    settings = with_lowest_c(options.settings)._replace(learns_c=options.c is None)
    c = options.c or STARTING_C
    trainer = trainer_for(history, sample, options)
    steps = training_steps(trainer, options)
    notes = [describe_sample(trainer)]

    validation_steps = min(max(steps // 10, _FEWEST_VALIDATION_STEPS), steps)
    radius, radius_notes = _choose_radius(trainer, options, settings, c, validation_steps)
    settings = settings._replace(radius=radius)
    notes += radius_notes

    if options.c_per_type or options.known_c:
        c, type_weights, type_notes = _weigh_types(trainer, options, settings, c, steps)
        trainer, settings = replace(trainer, type_weights=type_weights), settings._replace(learns_c=False)
        notes += type_notes

    cases, features = len(sample.cases), len(trainer.design.slots)
    if min(cases, len(sample.others)) >= _FEWEST_TO_HOLD_OUT and cases < _CASES_PER_FEATURE * features:
        shrinkage = measure_shrinkage(
            sample, lambda part: trainer_for(history, part, options), settings, c, steps
        )
        settings = settings._replace(shrinkage=shrinkage)
        if shrinkage < 1:
            notes.append(
                f"logits are scaled by {shrinkage:.2f}, as held-out records showed them to be too wide"
            )

    learner = trainer.learner(trainer.train(settings, c, steps))
    return learner, notes + _describe_result(learner)


def trainer_for(history: TrainingSet, sample: FitSample, options: Options) -> Trainer:
    slots = history.statistics.kept
    if not len(slots):
        raise InputError("every feature is constant in the history, so there is nothing to learn from")
    if options.top:
        slots = top_slots(sample, slots, options.top)
    return Trainer(history, sample, Design.of(history.statistics, slots), options.seed)


def training_steps(trainer: Trainer, options: Options) -> int:
    """AdaGrad's steps shrink, so one pass leaves θ short: take more while they are cheap."""
    one_pass = len(trainer.sample.others)
    if options.passes:
        return options.passes * one_pass
    affordable = _WORK // (len(trainer.design.slots) + _COST_OF_A_STEP)
    return max(min(_USUAL_PASSES * one_pass, affordable), one_pass, _FEWEST_STEPS)


def describe_sample(trainer: Trainer) -> str:
    history, sample = trainer.history, trainer.sample
    used, kept = len(trainer.design.slots), len(history.statistics.kept)
    features = f"the top {used:,} of {kept:,} features by χ²" if used < kept else f"{kept:,} features"
    return (
        f"trained on {len(sample.cases):,} cases and {len(sample.others):,} of "
        f"{history.records - history.cases:,} other records, with {features}"
    )


def _choose_radius(
    trainer: Trainer, options: Options, settings: ThesisSettings, c: float, steps: int
) -> tuple[float, list[str]]:
    sample = trainer.sample
    if options.radius is not None:
        return options.radius, [f"λ = {options.radius:g} (given)"]
    if min(len(sample.cases), len(sample.others)) < 2:
        note = f"warning: too few records to cross-validate, so λ = {_RADIUS_WITHOUT_VALIDATION:g}"
        return _RADIUS_WITHOUT_VALIDATION, [note]
    # Each fold selects its own features: a selection that had seen the fold would flatter it.
    validation = validate_radius(
        sample, lambda part: trainer_for(trainer.history, part, options), settings, c, steps, options.folds
    )
    return validation.best.radius, _describe_validation(validation)


def _describe_validation(validation: Validation) -> list[str]:
    grid = ", ".join(f"{trial.radius:g}: {trial.auc:.4f}" for trial in validation.trials)
    notes = [f"λ = {validation.best.radius:g} by {validation.folds}-fold cross-validation; AUC by λ: {grid}"]
    if validation.best.auc < _CHANCE_AUC:
        notes.append(
            "warning: this model ranks held-out cases about as well as chance; try the default method"
        )
    return notes


def _weigh_types(
    trainer: Trainer, options: Options, settings: ThesisSettings, c: float, steps: int
) -> tuple[float, dict[str, float], list[str]]:
    """The c of all cases together, and the weight that makes up for each type's own.

    A labelled case of type k has probability cₖfₖ(x), so cₖ comes from fitting that type alone.
    """
    sample, rng = trainer.sample, np.random.default_rng(options.seed)
    counts = Counter(name.decode() for name in sample.examples.case_types[sample.cases])
    if missing := sorted(options.known_c.keys() - counts.keys()):
        raise InputError(f"--type-c names {', '.join(missing)}, but the history has no case of that type")
    if set(counts) == {""}:
        raise InputError("--c-per-type needs a case_type on the labels, and none has one")

    c_by_type, notes = {}, []
    for name, count in sorted(counts.items()):
        if name in options.known_c:
            c_by_type[name], how = options.known_c[name], "given"
        elif options.c_per_type and count >= _FEWEST_CASES_OF_A_TYPE:
            alone = trainer_for(trainer.history, sample.of_type(name, rng), options)
            c_by_type[name], how = alone.train(settings, c, steps).parameters.c, "learned"
        else:
            c_by_type[name], how = c, "too few to learn from" if options.c_per_type else "not given"
        notes.append(f"c of type {name or '(none)'} = {c_by_type[name]:.3f} ({count:,} cases, {how})")
    overall = len(sample.cases) / sum(count / c_by_type[name] for name, count in counts.items())
    return overall, {name: overall / own for name, own in c_by_type.items()}, notes


def _describe_result(learner: ThesisLearner) -> list[str]:
    summary, settings = learner.summary(), learner.model.settings
    how = "learned" if settings.learns_c else "fixed"
    notes = [f"c = {summary.c:.3f} ({how}); {summary.active_weights:,} weights are not zero"]
    if settings.learns_c and summary.c < settings.lowest_c * _NEAR_LOWEST_C:
        notes.append(
            "warning: c is as low as its prior allows, so the model fits badly or the prior is wrong: "
            "give --c or --c-prior"
        )
    return notes
