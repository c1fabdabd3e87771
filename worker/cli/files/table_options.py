"""What `recipe` and `encode` share."""

from collections.abc import Sequence
from typing import get_args

import click

from ccrwatch.ingest.tables.moments import DateOrder
from ccrwatch.ingest.tables.numbers import DecimalMark

_NOTES_SHOWN = 20

decimal_option = click.option(
    "--decimal",
    type=click.Choice(get_args(DecimalMark), case_sensitive=False),
    help="The decimal mark, if the table does not show what 1,234 means.",
)
date_order_option = click.option(
    "--date-order",
    type=click.Choice(get_args(DateOrder), case_sensitive=False),
    help="If the table does not show what 01/02/2025 means.",
)


def show_notes(notes: Sequence[str]) -> None:
    for note in notes[:_NOTES_SHOWN]:
        click.echo(note, err=True)
    if len(notes) > _NOTES_SHOWN:
        click.echo(f"… and {len(notes) - _NOTES_SHOWN:,} more notes.", err=True)
