"""What a backtest reads: .ccr files, a table, or a topic of records or raw events, with its labels."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ccrwatch.ingest.bounds import Range
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.labels import Labels, read_labels
from ccrwatch.ingest.recipe.details import Place
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.source import Source
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.jobs.backtest.cases_topic import with_cases_topic
from ccrwatch.worker.jobs.backtest.options import BacktestOptions, Topic
from ccrwatch.worker.jobs.backtest.topic import TopicStream, holds_raw_events
from ccrwatch.worker.jobs.history import History, Messages
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.replay.labelling import Labelling
from ccrwatch.worker.replay.stream import FileStream, Stream

_COLD = "The history starts empty at the topic's first event; a live one also holds what `warm` gave it."


class Input(NamedTuple):
    stream: Stream
    layout: Layout
    labelling: Labelling
    places: dict[str, Place]
    start_ms: int | None


def open_input(
    history: History,
    models: dict[str, Model],
    options: BacktestOptions,
    messages: Messages,
    opened: ExitStack,
) -> Input:
    history = replace(history, label_delay_ms=options.label_delay_ms)
    if options.topic:
        return _open_topic(history, models, options, messages, opened)
    history = _with_layout(history, next(iter(models.values())))
    return _open_files(
        history, models, _read_labelling(history, history.layout, options), options, messages, opened
    )


def _open_files(
    history: History,
    models: dict[str, Model],
    labelling: Labelling,
    options: BacktestOptions,
    messages: Messages,
    opened: ExitStack,
) -> Input:
    if history.is_table and history.records is None:
        has_rules = any(model.policy.rules for model in models.values())
        recipes = [_recipe_of(*each) for each in models.items()]
        history = replace(history, records=history.read_table(messages, recipes, labelling.labels, has_rules))
    source, places = opened.enter_context(
        history.open(messages, (), _with_all_case_files(labelling, history.layout))
    )
    if not history.labels:
        labelling = replace(labelling, labels=_own_labels(source, labelling))
    start_ms = next((int(batch.times_ms[0]) for batch in source.batches(0)), None)
    stream = FileStream(source, options.partitions or 1, next(iter(models.values())))
    return Input(stream, source.layout, labelling, places, start_ms)


def _open_topic(
    history: History,
    models: dict[str, Model],
    options: BacktestOptions,
    messages: Messages,
    opened: ExitStack,
) -> Input:
    assert options.topic is not None
    first, name, offsets = next(iter(models.values())), options.topic.name, options.topic.offsets
    layout = history.layout or first.layout
    reader = opened.enter_context(Reader(Cluster(options.topic.settings)))
    labelling = _read_labelling(history, layout, options)
    if not history.labels:
        labelling = with_cases_topic(labelling, Feeds(reader), first)
    if holds_raw_events(reader, name, layout):
        from ccrwatch.worker.jobs.raw_topic import RawTopic, write_parquet

        recipes = [_recipe_of(*each) for each in models.items()]
        raw = RawTopic(reader, name, recipes, Range(), offsets)
        table = Path(opened.enter_context(TemporaryDirectory(prefix="ccrwatch-")), name)
        write_parquet(raw.events.frames(), table)
        notes = [*labelling.notes, *raw.notes, *[_COLD] * any(recipe.history for recipe in recipes)]
        history, labelling = replace(history, paths=[table], layout=None), replace(labelling, notes=notes)
        found = _open_files(history, models, labelling, options, messages, opened)
        found.stream.name = name
        return found
    stream = TopicStream(
        reader, name, layout, Range(history.start, history.stop), offsets, _reading_details(models)
    )
    if options.partitions not in (None, stream.partitions):
        raise InputError(f"--partitions is for files: {stream.name} has its own {stream.partitions}")
    return Input(stream, layout, labelling, {}, history.start if isinstance(history.start, int) else None)


def _reading_details(models: dict[str, Model]) -> Model | None:
    """The model for which the records' headers are read, if any has a use for them."""
    if not any(model.needs_details for model in models.values()):
        return None
    if len({model.recipe and model.recipe.variant for model in models.values()}) > 1:
        raise InputError("on a topic of records the models need the same recipe; compare these on a table")
    return max(models.values(), key=lambda model: (model.needs_details, model.features))


def live_model_of(topic: Topic) -> Model | None:
    """The one whose salt is in the records' hashes, if the topic is a deployment's input."""
    cluster = Cluster(topic.settings)
    if topic.name != cluster.topics.transactions or not cluster.find(cluster.topics.models):
        return None
    with Reader(cluster) as reader:
        latest = Feeds(reader).latest_promotion()
    return latest.model if latest else None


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
