"""`ccrwatch publish`"""

import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from confluent_kafka import KafkaException

from ccrwatch.ingest.bounds import Bound, Range
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.recipe.rules import read_recipe
from ccrwatch.ingest.source import Source
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.admin.publishing import Publisher, Sender
from ccrwatch.worker.cli import history_options as options
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.jobs.history import History
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.instructions import event_source
from ccrwatch.worker.kafka.reader import Reader, is_denied
from ccrwatch.worker.settings import Settings


@click.command()
@click.argument("paths", metavar="CCR...|TABLE", nargs=-1, required=True, type=options.PATH)
@click.option("--rate", type=click.IntRange(1), metavar="N", help="Records a second (as fast as possible).")
@click.option("--recipe", type=options.FILE, help="Names a table's id and time (the live model's).")
@options.layout_option
@options.from_option
@options.to_option
@kafka_options
def command(
    settings: Settings,
    paths: tuple[Path, ...],
    rate: int | None,
    recipe: Path | None,
    layout: Layout | None,
    start: Bound | None,
    stop: Bound | None,
) -> None:
    """Send .ccr records to the input topic, or a table's rows as JSON events to the raw topic.

    Both are keyed by id. A table's rows go in time order.
    """
    if History(paths, layout=layout).is_table:
        _publish_table(paths, recipe, Range(start, stop), Cluster(settings), rate)
        return
    source = options.open_source(paths, layout, (), start, stop)
    # Read it all first: a file that fails halfway could not be sent again without repeats.
    records = sum(map(len, source.batches(features=0)))
    cluster = Cluster(settings)
    cluster.shape(settings.topics.transactions)
    publisher = Publisher(settings, _layout_to_send(source, _live_model(cluster)), rate)
    _send_all(publisher, publisher.publish, source.batches(), records, "records")


def _publish_table(
    paths: tuple[Path, ...], recipe_path: Path | None, wanted: Range, cluster: Cluster, rate: int | None
) -> None:
    from ccrwatch.ingest.events.table import TableEvents

    if len(paths) > 1:
        raise InputError("give one table at a time")
    with Reader(cluster) as reader:
        topic = event_source(reader).topic
    live = None if recipe_path else _live_model(cluster)
    recipe = read_recipe(recipe_path) if recipe_path else live.recipe if live else None
    events = TableEvents(paths[0], recipe, wanted)
    if events.absent:
        options.TERMINAL.warn(f"{paths[0]} lacks {', '.join(events.absent)}, which will count as empty")
    sender = Sender(cluster.settings, topic, rate)
    _send_all(sender, lambda batch: sender.send(*batch), events.batches(), len(events), "events")


def _send_all(
    sender: Sender, send: Callable[[Any], None], batches: Iterable[Any], count: int, what: str
) -> None:
    started = time.monotonic()
    with click.progressbar(length=count, file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:
        try:
            for batch in batches:
                send(batch)
                bar.update(sender.sent - bar.pos)
        finally:
            sender.flush()
            seconds = time.monotonic() - started
            click.echo(f"published {sender.sent:,} {what} to {sender.topic} in {seconds:.1f} s")


def _live_model(cluster: Cluster) -> Model | None:
    """If there is one, and this user may read it."""
    try:
        with Reader(cluster) as reader:
            live = Feeds(reader).latest_promotion() if cluster.find(cluster.topics.models) else None
    except KafkaException as error:
        if not is_denied(error):
            raise
        return None
    return live.model if live else None


def _layout_to_send(source: Source, model: Model | None) -> Layout:
    """With the live model's widths and time format."""
    if model is None:
        return source.layout
    file = source.files[0].path
    if model.layout.recipe != source.layout.recipe:
        raise InputError(
            f"{file}: binned by recipe {source.layout.recipe}, but the live model's is {model.layout.recipe}"
        )
    if source.slots < model.features:
        raise InputError(
            f"{file}: records have {source.slots:,} slots, but the live model needs {model.features:,}"
        )
    return replace(model.layout, slots=source.slots)
