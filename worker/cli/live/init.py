"""`ccrwatch init`"""

import click

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.times import parse_duration_ms, parse_time_ms
from ccrwatch.worker.admin.creation import (
    DEFAULT_PARTITIONS,
    LATEST_LABEL_MS,
    USUAL_REPLICAS,
    create_topics,
    topic_warnings,
)
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.messages.journal import REQUEST, Entry, Kind, parse_entries
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.kafka.topics import check_topics
from ccrwatch.worker.kafka.writer import send, transaction
from ccrwatch.worker.settings import Settings

_MOST_PARTITIONS = 4096
_MOST_REPLICAS = 32


@click.command()
@click.option(
    "--partitions",
    type=click.IntRange(1, _MOST_PARTITIONS),
    help=f"Of the input topic, if it has to be created ({DEFAULT_PARTITIONS}).",
)
@click.option(
    "--replicas",
    type=click.IntRange(1, _MOST_REPLICAS),
    help=f"Of each topic that is created ({USUAL_REPLICAS}, or as many as there are brokers).",
)
@click.option("--start", metavar="earliest|latest|TIME", help="Where a new group begins to score (earliest).")
@click.option("--label-delay", default=f"{LATEST_LABEL_MS // DAY_MS}d", help="How late the last labels come.")
@click.option(
    "--retention",
    metavar="DURATION",
    help="How long to keep the input and the events (130d, or longer for a longer label delay). "
    "If given, it also changes those of the deployment's own topics that exist.",
)
@kafka_options
def command(
    settings: Settings,
    partitions: int | None,
    replicas: int | None,
    start: str | None,
    label_delay: str,
    retention: str | None,
) -> None:
    """Create the topics that are missing, and check those that are there. Safe to repeat."""
    start = start and start.strip().lower()
    start_ms = None if start in (None, "earliest", "latest") else parse_time_ms(str(start))
    label_delay_ms = parse_duration_ms(label_delay)
    retention_ms = parse_duration_ms(retention) if retention else None
    cluster = Cluster(settings)
    for line in create_topics(cluster, partitions, replicas, retention_ms, label_delay_ms):
        click.echo(line)
    check_topics(cluster)
    for warning in topic_warnings(cluster, label_delay_ms):
        click.echo(f"warning: {warning}", err=True)
    if start:
        _request_start(cluster, start, start_ms)
    click.echo(f"the topics of {settings.name} are ready")


def _request_start(cluster: Cluster, start: str, start_ms: int | None) -> None:
    """Fixed as offsets now, so that every worker agrees, however late it comes."""
    topics = cluster.topics
    spans = cluster.spans(topics.transactions)
    offsets = {each: span.start if start == "earliest" else span.stop for each, span in spans.items()}
    if start_ms is not None:
        offsets = cluster.offsets_at(topics.transactions, spans, start_ms)
    with Reader(cluster) as reader:
        begun = {
            each
            for each, span in cluster.spans(topics.journal).items()
            if any(
                entry.sequence != REQUEST
                for entry in parse_entries(reader.messages(topics.journal, each, span))
            )
        }
    if begun:
        click.echo(f"warning: --start does not move the {len(begun)} partitions that have begun", err=True)
    if fresh := offsets.keys() - begun:
        with transaction(cluster.settings, "init") as producer:
            for partition in fresh:
                send(producer, topics.journal, partition, [Entry(Kind.START, offsets[partition]).message()])
