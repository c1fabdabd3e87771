"""A backtest from its options to its results."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from ccrwatch.ingest.bounds import Range
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.labels import Labels, read_labels
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.source import Source
from ccrwatch.ingest.verdict import DEFAULT_LABEL_DELAY_MS
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.jobs.backtest.cases_topic import with_cases_topic
from ccrwatch.worker.jobs.backtest.labelling import Labelling
from ccrwatch.worker.jobs.backtest.replay import Plan, Replay
from ccrwatch.worker.jobs.backtest.stream import FileStream, Stream
from ccrwatch.worker.jobs.backtest.topic import TopicStream
from ccrwatch.worker.jobs.history import History, Messages
from ccrwatch.worker.jobs.model_files import with_recipe
from ccrwatch.worker.jobs.policy import PolicyOptions
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.reports.backtest.outputs import Outputs, run_and_write
from ccrwatch.worker.reports.backtest.results.detection import Json
from ccrwatch.worker.settings import Settings

MOST_PARTITIONS = 1024
_REWOUND = (
    "{} is an export that has already learned from these records, "
    "so it starts as it was fitted and learns their labels again when they come."
)


def parse_offsets(text: str) -> tuple[int | None, slice]:
    typed = re.fullmatch(r"(?:([0-9]{1,9}):)?([0-9]{0,18})-([0-9]{0,18})", text.replace(" ", ""))
    if not typed or (typed[3] and int(typed[2] or 0) >= int(typed[3])):
        raise InputError(f"{text!r} is not a range of offsets such as 1000-5000, 1000- or 3:1000-5000")
    return int(typed[1]) if typed[1] else None, slice(int(typed[2] or 0), int(typed[3]) if typed[3] else None)


@dataclass(frozen=True)
class Topic:
    name: str
    settings: Settings
    offsets: Mapping[int | None, slice] = field(default_factory=dict)  # those under None are for all


@dataclass(frozen=True)
class BacktestOptions:
    topic: Topic | None = None  # in place of the history's files
    truth: Sequence[Path] = ()
    partitions: int | None = None
    frozen: bool = False
    in_sample: bool = False
    policy: PolicyOptions = field(default_factory=PolicyOptions)
    label_delay_ms: int = DEFAULT_LABEL_DELAY_MS
    sampled: float = 1.0
    threads: int | None = None
    explains: bool = False  # also work out what only the report shows
    name: str | None = None  # of the records, if their path would mean nothing


def backtest(
    history: History, fitted: dict[str, Model], options: BacktestOptions, outputs: Outputs, messages: Messages
) -> Json:
    """`fitted` holds the models by the names that the results give them."""
    if bool(history.paths) == bool(options.topic):
        raise InputError("give either .ccr files or --topic, or a table in place of the files")
    first, ids = next(iter(fitted.values())), {name: model.id for name, model in fitted.items()}
    recipe = history.given_recipe()
    models = {name: _as_run(name, model, recipe, options) for name, model in fitted.items()}
    with ExitStack() as opened:
        stream: Stream
        if options.topic:
            layout = history.layout or first.layout
            reader = opened.enter_context(Reader(Cluster(options.topic.settings)))
            labelling = _read_labelling(history, layout, options)
            times = Range(history.start, history.stop)
            stream = TopicStream(reader, options.topic.name, layout, times, options.topic.offsets)
            if options.partitions not in (None, stream.partitions):
                raise InputError(f"--partitions is for files: {stream.name} has its own {stream.partitions}")
            if not history.labels:
                labelling = with_cases_topic(labelling, Feeds(reader), first)
            places = {}
            start_ms = history.start if isinstance(history.start, int) else None
        else:
            history = replace(_with_layout(history, first), label_delay_ms=options.label_delay_ms)
            labelling = _read_labelling(history, history.layout, options)
            recipes = [_recipe_of(*each) for each in models.items()] if history.is_table else []
            has_rules = any(model.policy.rules for model in models.values())
            source, places = opened.enter_context(
                history.open(messages, recipes, _with_all_case_files(labelling, history.layout), has_rules)
            )
            labelling = (
                labelling if history.labels else replace(labelling, labels=_own_labels(source, labelling))
            )
            layout, stream = source.layout, FileStream(source, options.partitions or 1)
            start_ms = next((int(batch.times_ms[0]) for batch in source.batches(0)), None)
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
        )
        return run_and_write(Replay(plan, stream), outputs)


def _as_run(name: str, model: Model, recipe: Recipe | None, options: BacktestOptions) -> Model:
    model = with_recipe(model, recipe, name) if recipe and not model.recipe else model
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


def _recipe_of(name: str, model: Model) -> Recipe:
    if model.recipe is None:
        raise InputError(f"{name}: it carries no recipe to encode a table by; give it with --recipe")
    return model.recipe


def _read_labelling(history: History, layout: Layout | None, options: BacktestOptions) -> Labelling:
    truth = read_labels(options.truth, layout) if options.truth else None
    return Labelling(read_labels(history.labels, layout), truth, options.label_delay_ms)


def _with_all_case_files(labelling: Labelling, layout: Layout | None) -> Labels:
    """The labels whose case records join the stream: the truth's are replayed too."""
    if labelling.truth is None or not labelling.truth.case_files:
        return labelling.labels
    return read_labels([*labelling.labels.case_files, *labelling.truth.case_files], layout)


def _own_labels(source: Source, labelling: Labelling) -> Labels:
    """A table's label column, if it has one. The truth's case files teach nothing."""
    return labelling.labels if source.labels.case_files else source.labels


def _with_layout(history: History, model: Model) -> History:
    """Files without a header are taken to be laid out as the model's history was."""
    if history.layout or history.is_table or _can_open(history, None) or not _can_open(history, model.layout):
        return history
    return replace(history, layout=model.layout)


def _can_open(history: History, layout: Layout | None) -> bool:
    try:
        return bool(Source(history.paths, layout).files)
    except InputError:
        return False


def _check_recipes(models: dict[str, Model], layout: Layout, name: str, labelling: Labelling) -> None:
    for path, model in models.items():
        if model.layout.recipe != layout.recipe:
            raise InputError(
                f"{name}: binned by recipe {layout.recipe}, but {path} is for recipe {model.layout.recipe}"
            )
    for labels in (labelling.labels, labelling.truth or Labels()):
        if labels.recipe not in (None, layout.recipe):
            raise InputError(f"{labels.case_files[0]}: binned by recipe {labels.recipe}, not {layout.recipe}")
