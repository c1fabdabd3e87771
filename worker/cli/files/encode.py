"""`ccrwatch encode`"""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from ccrwatch.ingest.ccr.files import CcrWriter
from ccrwatch.ingest.labels import write_labels
from ccrwatch.ingest.recipe.encoding import UNTIMED_DAYS, EncodedTable, Settings
from ccrwatch.ingest.recipe.rules import read_recipe, recipe_beside
from ccrwatch.ingest.times import format_time
from ccrwatch.worker.cli.files.table_options import (
    date_order_option,
    decimal_option,
    refuse_overwriting,
    show_notes,
)
from ccrwatch.worker.cli.history_options import PATH, TIME
from ccrwatch.worker.files import replacing


@click.command()
@click.argument("table", type=PATH)
@click.option("--recipe", "recipe_path", type=PATH, required=True, help="From `ccrwatch recipe`.")
@click.option("-o", "--output", type=PATH, required=True, help="The .ccr file to write.")
@click.option("--labels-out", type=PATH, help="Write the table's cases here, as a labels table.")
@click.option("--start", "start_ms", type=TIME, help="With no time column: the first record's time.")
@click.option(
    "--days", type=click.IntRange(1, 36_500), default=UNTIMED_DAYS, help="With no time column: the span."
)
@decimal_option
@date_order_option
def command(table: Path, recipe_path: Path, output: Path, labels_out: Path | None, **settings: Any) -> None:
    """Turn a table into .ccr records, in time order.

    A copy of the recipe is left beside the output, where `fit` finds the features' names.
    """
    recipe = read_recipe(recipe_path)
    is_stream = output.exists() and not output.is_file()
    copy = (
        None
        if is_stream or recipe_beside(output).resolve() == recipe_path.resolve()
        else recipe_beside(output)
    )
    refuse_overwriting([table, recipe_path], [path for path in (output, labels_out, copy) if path])
    with ExitStack() as outputs:
        records_path = outputs.enter_context(replacing(output))
        labels_path = labels_out and outputs.enter_context(replacing(labels_out))
        encoded = EncodedTable(
            table,
            recipe,
            Settings(with_labels=labels_out is not None, **settings),
            None if is_stream else output.parent,
        )
        with records_path.open("wb") as stream:
            writer = CcrWriter(stream, recipe.layout)
            for batch in encoded.batches():
                writer.write(batch)
        labels = encoded.labels()
        if labels_path:
            write_labels(labels_path, labels)
        if copy:
            outputs.enter_context(replacing(copy)).write_text(recipe.to_json(), encoding="utf-8")

    show_notes(encoded.notes)
    span = f"{format_time(encoded.times_ms[0])} to {format_time(encoded.times_ms[-1])}"
    click.echo(
        f"{output}: {encoded.records:,} records of {len(recipe.features):,} features, {span}", err=is_stream
    )
    if labels_out:
        click.echo(f"{labels_out}: {len(labels):,} cases", err=is_stream)
    elif recipe.label_column:
        click.echo(
            f"No labels were written: --labels-out saves the cases in {recipe.label_column}.", err=True
        )
