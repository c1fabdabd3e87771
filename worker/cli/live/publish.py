"""`ccrwatch publish`"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import click
from confluent_kafka import KafkaException

from ccrwatch.ingest.bounds import Bound
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.source import Source
from ccrwatch.worker.admin.publishing import Publisher
from ccrwatch.worker.cli import history_options as options
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import Reader, is_denied
from ccrwatch.worker.settings import Settings


@click.command()
@click.argument("paths", metavar="CCR...", nargs=-1, required=True, type=options.PATH)
@click.option("--rate", type=click.IntRange(1), metavar="N", help="Records a second (as fast as possible).")
@options.layout_option
@options.from_option
@options.to_option
@kafka_options
def command(
    settings: Settings,
    paths: tuple[Path, ...],
    rate: int | None,
    layout: Layout | None,
    start: Bound | None,
    stop: Bound | None,
) -> None:
    """Send records to the input topic, keyed by id."""
    source = options.open_source(paths, layout, (), start, stop)
    # Read it all first: a file that fails halfway could not be sent again without repeats.
    records = sum(map(len, source.batches(features=0)))
    cluster = Cluster(settings)
    cluster.shape(settings.topics.transactions)
    publisher, started = Publisher(settings, _layout_to_send(source, cluster), rate), time.monotonic()
    with click.progressbar(length=records, file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:
        try:
            for batch in source.batches():
                publisher.publish(batch)
                bar.update(len(batch))
        finally:
            publisher.flush()
            seconds = time.monotonic() - started
            click.echo(
                f"published {publisher.sent:,} records to {settings.topics.transactions} in {seconds:.1f} s"
            )


def _layout_to_send(source: Source, cluster: Cluster) -> Layout:
    """The live model's widths and time format, if there is one and this user may read it."""
    try:
        with Reader(cluster) as reader:
            live = Feeds(reader).latest_promotion() if cluster.find(cluster.topics.models) else None
    except KafkaException as error:
        if not is_denied(error):
            raise
        live = None
    if live is None:
        return source.layout
    model, file = live.model, source.files[0].path
    if model.layout.recipe != source.layout.recipe:
        raise InputError(
            f"{file}: binned by recipe {source.layout.recipe}, but the live model's is {model.layout.recipe}"
        )
    if source.slots < model.features:
        raise InputError(
            f"{file}: records have {source.slots:,} slots, but the live model needs {model.features:,}"
        )
    return replace(model.layout, slots=source.slots)
