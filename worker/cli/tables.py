"""Rows for a terminal, a spreadsheet or a script."""

from __future__ import annotations

import csv
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice

import click

from ccrwatch.ingest.spreadsheet import as_text_cell

Row = Mapping[str, object]

format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "csv", "json"], case_sensitive=False),
    default="table",
    help="json is one object a line.",
)
text_or_json_option = click.option(
    "--format", "output_format", type=click.Choice(["text", "json"], case_sensitive=False), default="text"
)


def print_rows(rows: Iterable[Row], columns: Sequence[str], output_format: str) -> None:
    """A list is aligned as a whole. Any other iterable is printed as it comes, with columns that widen."""
    if output_format == "json":
        for row in rows:
            click.echo(json.dumps(row))
    elif output_format == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        for cells in chain([columns], ([_csv_cell(row[name]) for name in columns] for row in rows)):
            writer.writerow(cells)
            sys.stdout.flush()
    else:
        _print_table(rows, columns)


def _print_table(rows: Iterable[Row], columns: Sequence[str]) -> None:
    lines: Iterable[list[str]] = ([_table_cell(row[name]) for name in columns] for row in rows)
    first = list(lines) if isinstance(rows, list) else list(islice(lines, 1))
    widths = [max(map(len, column)) for column in zip(columns, *first, strict=True)]
    for cells in chain([columns], first, lines):
        widths = [max(width, len(cell)) for width, cell in zip(widths, cells, strict=True)]
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip())


def _csv_cell(value: object) -> object:
    return as_text_cell(value) if isinstance(value, str) else int(value) if isinstance(value, bool) else value


def _table_cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
    return printable(text)


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return text if text.isprintable() else repr(text)[1:-1]
