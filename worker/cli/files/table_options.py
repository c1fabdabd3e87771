"""What `recipe` and `encode` share."""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import click

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.tables.cells import DateOrder, DecimalMark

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


def refuse_overwriting(inputs: Sequence[Path], outputs: Sequence[Path]) -> None:
    taken = {path.resolve() for path in inputs}
    for path in outputs:
        if path.resolve() in taken:
            raise InputError(f"{path}: this command already reads or writes that file; choose another name")
        taken.add(path.resolve())
