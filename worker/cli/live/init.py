"""`ccrwatch init`"""

import click

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.times import parse_duration_ms
from ccrwatch.worker.admin.creation import (
    DEFAULT_PARTITIONS,
    LATEST_LABEL_MS,
    USUAL_REPLICAS,
    create_topics,
    topic_warnings,
)
from ccrwatch.worker.admin.earlier_alerts import copy_earlier_alerts
from ccrwatch.worker.admin.starting import name_event_source, parse_start, start_scorers_at
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.topics import check_topics, has_history
from ccrwatch.worker.settings import Settings

_MOST_PARTITIONS = 4096
_MOST_REPLICAS = 32


@click.command()
@click.option(
    "--events", metavar="TOPIC", help="Feed it raw events from this topic, which may be another team's."
)
@click.option("--schema-registry", metavar="URL", help="For raw events in Avro.")
@click.option("--start-empty", is_flag=True, help="Let the entity history start without `warm`.")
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
    events: str | None,
    start_empty: bool,
    partitions: int | None,
    replicas: int | None,
    start: str | None,
    label_delay: str,
    retention: str | None,
) -> None:
    """Create the topics that are missing, and check those that are there. Safe to repeat."""
    start_at = parse_start(start) if start else None
    label_delay_ms = parse_duration_ms(label_delay)
    retention_ms = parse_duration_ms(retention) if retention else None
    cluster = Cluster(settings)
    for line in create_topics(cluster, partitions, replicas, retention_ms, label_delay_ms, events):
        click.echo(line)
    check_topics(cluster)
    for line in copy_earlier_alerts(cluster):
        click.echo(line)
    warnings = list(topic_warnings(cluster, label_delay_ms))
    if events or start_empty or has_history(cluster):
        warnings += name_event_source(cluster, events, start_at, start_empty)
    elif start_at is not None:
        warnings += start_scorers_at(cluster, start_at)
    for warning in warnings:
        click.echo(f"warning: {warning}", err=True)
    click.echo(f"the topics of {settings.name} are ready")
