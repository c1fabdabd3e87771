"""`ccrwatch encode`"""

from pathlib import Path
from typing import Any

import click

from ccrwatch.ingest.recipe.encoding import UNTIMED_DAYS, Settings
from ccrwatch.ingest.times import format_time
from ccrwatch.worker.cli.files.table_options import date_order_option, decimal_option, show_notes
from ccrwatch.worker.cli.history_options import PATH, TIME, label_delay_option, labels_option
from ccrwatch.worker.jobs.tables import write_records


@click.command()
@click.argument("table", type=PATH)
@click.option("--recipe", "recipe_path", type=PATH, required=True, help="From `ccrwatch recipe`.")
@click.option("-o", "--output", type=PATH, required=True, help="The .ccr file to write.")
@click.option("--labels-out", type=PATH, help="Write the table's cases here, as a labels table.")
@labels_option
@label_delay_option
@click.option("--start", "start_ms", type=TIME, help="With no time column: the first record's time.")
@click.option(
    "--days", type=click.IntRange(1, 36_500), default=UNTIMED_DAYS, help="With no time column: the span."
)
@decimal_option
@date_order_option
def command(
    table: Path,
    recipe_path: Path,
    output: Path,
    labels_out: Path | None,
    label_paths: tuple[Path, ...],
    **settings: Any,
) -> None:
    """Turn a table into .ccr records, in time order.

    A copy of the recipe is left beside the output, where `fit` finds the features' names.
    If the recipe has entities, --labels give their history its confirmed cases.
    """
    recipe, encoded, cases, is_stream = write_records(
        table, recipe_path, output, labels_out, Settings(**settings), label_paths
    )
    show_notes(encoded.notes)
    span = f"{format_time(encoded.times_ms[0])} to {format_time(encoded.times_ms[-1])}"
    click.echo(
        f"{output}: {encoded.records:,} records of {len(recipe.features):,} features, {span}", err=is_stream
    )
    if labels_out:
        click.echo(f"{labels_out}: {cases:,} cases", err=is_stream)
    elif recipe.label_column:
        click.echo(
            f"No labels were written: --labels-out saves the cases in {recipe.label_column}.", err=True
        )
