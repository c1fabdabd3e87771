"""`ccrwatch report`"""

import json
from pathlib import Path

import click

from ccrwatch.worker.casebook.book import Book
from ccrwatch.worker.cli.history_options import DURATION
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.cli.tables import printable, text_or_json_option
from ccrwatch.worker.files import replacing
from ccrwatch.worker.reports.live.results import live_results
from ccrwatch.worker.reports.live.terminal import summary
from ccrwatch.worker.settings import Settings


@click.command()
@click.option("--last", "last_ms", type=DURATION, help="Only the records of this long, such as 7d (all).")
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write an HTML page too."
)
@text_or_json_option
@kafka_options
def command(settings: Settings, last_ms: int | None, output: Path | None, output_format: str) -> None:
    """Say what really happened: precision, cases and money caught and missed, and what awaits a verdict."""
    with Book(settings) as book:
        results = live_results(book.catch_up(), last_ms)
    for line in [json.dumps(results)] if output_format == "json" else summary(results):
        click.echo(printable(line))
    if output:
        from ccrwatch.worker.reports.live.page import render_page

        with replacing(output) as scratch:
            scratch.write_text(render_page(results), encoding="utf-8")
        click.echo(f"wrote {output}", err=True)
