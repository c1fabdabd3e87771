"""Models on disk."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.files import read_limited
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.times import format_time
from ccrwatch.model.core.envelope import MAX_BYTES
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.model.scoring.policy import LOSS
from ccrwatch.model.scoring.trainer import Trainer
from ccrwatch.worker.files import replacing

_MOST_FEATURES_SHOWN = 8


def read_model(path: Path) -> Model:
    sealed = read_limited(path, MAX_BYTES, "a model")
    try:
        return Model.unseal(sealed)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def write_model(model: Model, path: Path) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(model.sealed)


def with_recipe(model: Model, recipe: Recipe, name: str) -> Model:
    """For a model that was fitted without its recipe at hand."""
    if recipe.name != model.layout.recipe:
        raise InputError(
            f"{name}: it is for recipe {model.layout.recipe}, and the one given is {recipe.name}"
        )
    return model if model.recipe else replace(model, recipe_json=recipe.to_json())


def with_live_salt(model: Model, live: Model | None, has_new_rules: bool = False) -> Model:
    """A deployment keeps the salt of its first recipe with entities, so that later ones keep its history."""
    recipe = model.recipe
    if not (recipe and recipe.entities and live) or (salted := recipe.salted_as(live.recipe)) == recipe:
        return model
    policy = replace(model.policy, rules=None) if has_new_rules else model.policy
    if policy.rules and policy.rules.text_columns:
        raise InputError(
            "the model's rules hold text hashed with another salt than the live one; give --rules again"
        )
    return replace(model, recipe_json=salted.to_json(), policy=policy)


def describe_model(path: Path) -> str:
    return describe(read_model(path))


def describe(model: Model) -> str:
    trainer, training, statistics = Trainer.start(model, partitions=1), model.training, model.statistics
    summary, names = trainer.learner.summary(), [*model.feature_names, *trainer.update.predictor.formulas]
    ranked = np.argsort(-summary.importance, kind="stable")[:_MOST_FEATURES_SHOWN]
    sampled = f", sampled {training.sampled:g}" if training.sampled < 1 else ""
    ranked_by = "an expected loss" if model.policy.rank == LOSS else "a score"
    starting = f", starting from {ranked_by} of {trainer.update.threshold:.3g}" * (
        model.policy.threshold is None
    )
    lines = {
        "model": f"{model.id}, {len(model.sealed):,} bytes",
        "method": f"{training.method}{', frozen' * model.frozen}; c = {summary.c:.3g}",
        "recipe": model.layout.recipe,
        "history": f"{format_time(training.start_ms)} to {format_time(training.end_ms)}",
        "records": f"{training.records:,}, with {training.cases:,} cases{sampled}; "
        f"{model.rhythm.per_day:,.0f} a day",
        "features": f"{model.features:,}; set aside: {len(statistics.constant):,} constant, "
        f"{len(statistics.duplicate):,} duplicate",
        "weights": f"{summary.active_weights:,} active; {summary.stored_cases:,} cases kept for replay",
        "strongest": ", ".join(names[each] for each in ranked if summary.importance[each] > 0) or "none",
        "alerts": f"{model.policy}{starting}",
    }
    return "\n".join(f"{name:<10} {text}" for name, text in lines.items())
