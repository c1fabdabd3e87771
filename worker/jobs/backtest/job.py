"""A backtest from its options to its results."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace

from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.labels import Labels
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.jobs.backtest.inputs import live_model_of, open_input
from ccrwatch.worker.jobs.backtest.options import BacktestOptions
from ccrwatch.worker.jobs.history import History, Messages
from ccrwatch.worker.jobs.model_files import with_live_salt, with_recipe
from ccrwatch.worker.replay.labelling import Labelling
from ccrwatch.worker.replay.replay import Plan, Replay
from ccrwatch.worker.reports.backtest.outputs import Outputs, run_and_write
from ccrwatch.worker.reports.backtest.results.detection import Json

_REWOUND = (
    "{} is an export that has already learned from these records, "
    "so it starts as it was fitted and learns their labels again when they come."
)


def backtest(
    history: History, fitted: dict[str, Model], options: BacktestOptions, outputs: Outputs, messages: Messages
) -> Json:
    """`fitted` holds the models by the names that the results give them."""
    if bool(history.paths) == bool(options.topic):
        raise InputError("give either .ccr files or --topic, or a table in place of the files")
    ids = {name: model.id for name, model in fitted.items()}
    recipe = history.given_recipe()
    has_entity = any(model.has_entity for model in fitted.values())
    live = live_model_of(options.topic) if options.topic and has_entity else None
    models = {name: _as_run(name, model, recipe, live, options) for name, model in fitted.items()}
    with ExitStack() as opened:
        stream, layout, labelling, places, start_ms = open_input(history, models, options, messages, opened)
        rewound = {} if options.in_sample else _rewound(models, start_ms)
        stream.name = options.name or stream.name
        _check_recipes({} if places else models, layout, stream.name, labelling)
        plan = Plan(
            models | rewound,
            ids,
            labelling,
            options.sampled,
            options.in_sample,
            options.explains or bool(outputs.json or outputs.report),
            options.threads,
            places,
            [_REWOUND.format(name) for name in rewound],
            options.compares,
        )
        return run_and_write(Replay(plan, stream), outputs)


def _as_run(
    name: str, model: Model, recipe: Recipe | None, live: Model | None, options: BacktestOptions
) -> Model:
    model = with_recipe(model, recipe, name) if recipe and not model.recipe else model
    model = with_live_salt(model, live, bool(options.policy.rules))
    return replace(model, policy=options.policy.for_model(model), frozen=model.frozen or options.frozen)


def _rewound(models: dict[str, Model], start_ms: int | None) -> dict[str, Model]:
    """Exports that have seen the records which are to compare them with a fitted model, as they began."""
    ends_ms = [model.training.end_ms for model in models.values() if not model.origin]
    if not ends_ms:
        return {}
    judged_from_ms = max(ends_ms) if start_ms is None else max(start_ms, *ends_ms)
    return {
        name: replace(Model.unseal(model.origin), policy=model.policy, frozen=model.frozen)
        for name, model in models.items()
        if model.origin and model.training.end_ms > judged_from_ms
    }


def _check_recipes(models: dict[str, Model], layout: Layout, name: str, labelling: Labelling) -> None:
    for path, model in models.items():
        if model.layout.recipe != layout.recipe:
            raise InputError(
                f"{name}: binned by recipe {layout.recipe}, but {path} is for recipe {model.layout.recipe}"
            )
    for labels in (labelling.labels, labelling.truth or Labels()):
        if labels.recipe not in (None, layout.recipe):
            raise InputError(f"{labels.case_files[0]}: binned by recipe {labels.recipe}, not {layout.recipe}")
