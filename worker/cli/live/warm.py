"""`ccrwatch warm`"""

from pathlib import Path
from typing import Any

import click

from ccrwatch.ingest.labels import read_labels
from ccrwatch.ingest.recipe import encoding
from ccrwatch.ingest.times import format_time
from ccrwatch.worker.admin.warming import warm
from ccrwatch.worker.cli import history_options as options
from ccrwatch.worker.cli.files.table_options import date_order_option, decimal_option, show_notes
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.cli.tables import printable
from ccrwatch.worker.jobs.model_files import read_model
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.settings import Settings


@click.command()
@click.argument("table", type=options.PATH)
@options.labels_option
@click.option(
    "--model", "model_path", type=options.PATH, help="One that is about to be promoted (the live one)."
)
@options.label_delay_option
@decimal_option
@date_order_option
@kafka_options
def command(
    settings: Settings, table: Path, label_paths: tuple[Path, ...], model_path: Path | None, **reading: Any
) -> None:
    """Load past events and cases into the entity history. Nothing is scored."""
    reading["labels"] = read_labels(label_paths) if label_paths else None
    with Reader(Cluster(settings)) as reader:
        done = warm(
            Feeds(reader), table, encoding.Settings(**reading), read_model(model_path) if model_path else None
        )
    show_notes(done.notes)
    entities = "".join(f"; {name}: {count:,}" for name, count in done.entities.items())
    summary = (
        f"warmed with {done.events:,} events and {done.cases:,} cases, up to {format_time(done.last_ms)}"
    )
    click.echo(printable(summary + entities))
