"""`ccrwatch export`"""

from pathlib import Path

import click

from ccrwatch.worker.admin.export import export_model
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.jobs.model_files import describe, write_model
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.settings import Settings


@click.command()
@click.option(
    "-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), metavar="MODEL"
)
@kafka_options
def command(settings: Settings, output: Path) -> None:
    """Save the live model, with all that it has learned, to backtest or promote."""
    with Reader(Cluster(settings)) as reader:
        model = export_model(Feeds(reader))
    write_model(model, output)
    click.echo(describe(model))
