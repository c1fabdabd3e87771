"""`ccrwatch promote`"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.admin.promotion import promote
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.cli.policy_options import choose_policy, policy_options
from ccrwatch.worker.jobs.model_files import read_model
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.kafka.topics import check_topics
from ccrwatch.worker.settings import Settings


@click.command()
@click.argument("path", metavar="MODEL", type=click.Path(path_type=Path))
@click.option("--frozen/--learning", default=None, help="Score without learning, or learn again.")
@policy_options
@click.option(
    "--records-per-day",
    type=click.IntRange(1, 10**12),
    metavar="N",
    help="The whole input's traffic, if it differs from the history's.",
)
@kafka_options
def command(
    settings: Settings, path: Path, frozen: bool | None, records_per_day: int | None, **policy: Any
) -> None:
    """Put MODEL live on every shard. To roll back, promote the earlier model."""
    model = read_model(path)
    changes: dict[str, Any] = {
        "policy": choose_policy(model.policy, **policy),
        "frozen": model.frozen if frozen is None else frozen,
        "rhythm": model.rhythm.scaled(records_per_day) if records_per_day else model.rhythm,
    }
    if any(value != getattr(model, name) for name, value in changes.items()):
        model = replace(model, **changes)
    cluster = Cluster(settings)
    check_topics(cluster)
    with Reader(cluster) as reader:
        try:
            promote(model, Feeds(reader))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    click.echo(f"promoted model {model.id}{' (frozen)' * model.frozen}; alerts: {model.policy}")
