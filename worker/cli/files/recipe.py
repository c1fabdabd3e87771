"""`ccrwatch recipe`"""

import csv
from collections import Counter
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from ccrwatch.ingest.bounds import Range
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.recipe.choices import Choices
from ccrwatch.ingest.recipe.readings import Reading
from ccrwatch.ingest.times import parse_duration_ms
from ccrwatch.worker.cli.files.table_options import date_order_option, decimal_option, show_notes
from ccrwatch.worker.cli.history_options import (
    PATH,
    Parsed,
    from_option,
    label_delay_option,
    labels_option,
    to_option,
    together,
)
from ccrwatch.worker.jobs.tables import write_recipe


def _parse_ordinal(text: str) -> tuple[str, list[str]]:
    column, _, order = text.partition("=")
    levels = [level.strip() for row in csv.reader(order.splitlines(), skipinitialspace=True) for level in row]
    if len(levels) < 2:
        raise InputError(f"{text!r} is not a column and its levels, such as size=small,medium,large")
    return column, levels


def _parse_unit_ms(text: str) -> int:
    return parse_duration_ms(text if text[:1].isdigit() else f"1{text}")


def _show_readings(readings: list[Reading]) -> None:
    rows = [("column", "kind", "a cell", "read as"), *readings]
    widths = [min(32, max(len(row[place]) for row in rows)) for place in range(3)]
    for *cells, result in rows:
        click.echo("  ".join([*map(str.ljust, cells, widths), result]))


column_options = together(
    click.option("--id", "id_column", metavar="COL", help="The column that names each row."),
    click.option("--time", "time_column", metavar="COL", help="The column with each row's time."),
    click.option(
        "--time-unit",
        "time_unit_ms",
        type=Parsed("unit", _parse_unit_ms),
        help="What it counts: ms, s, m, h, d.",
    ),
    click.option("--label", "label_column", metavar="COL", help="The column that marks cases."),
    click.option(
        "--positive",
        metavar="VALUE",
        multiple=True,
        help="A label of a case; repeats.  [default: 1, true or yes]",
    ),
    click.option(
        "--entity",
        "entities",
        metavar="COL",
        multiple=True,
        help="A card, shop or the like, to keep a history of; repeats.",
    ),
    click.option("--amount", metavar="COL", help="The column with each row's amount of money."),
    click.option("--carry", metavar="COL", multiple=True, help="Show a column with each alert; repeats."),
    click.option("--ignore", "ignored", metavar="COL", multiple=True, help="Leave a column out."),
    click.option("--numeric", metavar="COL", multiple=True, help="Bin a column as numbers."),
    click.option(
        "--nominal", metavar="COL", multiple=True, help="Treat a column as names, even if they are digits."
    ),
    click.option(
        "--ordinal",
        metavar="COL=a,b,c",
        type=Parsed("ordinal", _parse_ordinal),
        multiple=True,
        help="A column's levels, from low to high.",
    ),
)


def choices_of(given: Mapping[str, Any]) -> Choices:
    plain = {
        each.name: given[each.name] for each in fields(Choices) if each.name not in ("ordinal", "bounds")
    }
    return Choices(ordinal=dict(given["ordinal"]), bounds=Range(given["start"], given["stop"]), **plain)


@click.command()
@click.argument("table", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="The recipe to write, as JSON.")
@column_options
@click.option("--zone", default="UTC", help="Of the hour and weekday, such as Europe/Amsterdam.")
@labels_option
@label_delay_option
@from_option
@to_option
@click.option("--seed", type=click.IntRange(0), default=0, help="Shuffles a table that has no time column.")
@decimal_option
@date_order_option
def command(table: Path, output: Path, **given: Any) -> None:
    """Learn binning rules from a CSV or Parquet table.

    Every column becomes a feature, except the id, the time, the label, entities and any that are ignored.
    Entities get features from their earlier events, and from the cases confirmed on them.
    """
    recipe, sample, notes, readings = write_recipe(
        table, output, choices_of(given), given["label_paths"], given["label_delay_ms"]
    )
    _show_readings(readings)
    show_notes(notes)
    own = [feature.kind for feature in recipe.column_features]
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in Counter(own).most_common())
    if recipe.history:
        kinds += f"{', ' * bool(own)}{len(recipe.history_features):,} from history"
    rows = f"{sample.rows_in_range:,} rows"
    if sample.rows_in_range < sample.table_rows:
        rows = f"{sample.rows_in_range:,} of {sample.table_rows:,} rows"
    if sample.frame.height < sample.rows_in_range:
        rows = f"a sample of {sample.frame.height:,} from {rows}"
    click.echo(
        f"{output}: recipe {recipe.name}, {len(recipe.features):,} features ({kinds}), learned from {rows}"
    )
