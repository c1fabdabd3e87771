"""Options shared by the commands that read history."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import click

from ccrwatch.ingest.bounds import Bound, parse_bound
from ccrwatch.ingest.ccr.layout import Layout, read_layout
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.labels import read_labels
from ccrwatch.ingest.source import Source
from ccrwatch.ingest.times import parse_duration_ms, parse_time_ms
from ccrwatch.worker.cli.tables import printable
from ccrwatch.worker.jobs.history import History, Messages, parse_fraction


class Parsed(click.ParamType):  # type: ignore[type-arg]  # generic only in the newest click
    """An option's text, read by one of ingest's parsers."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> object:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except InputError as error:
            raise click.ClickException(f"{param.opts[0]}: {error}" if param else str(error)) from None


PATH = click.Path(path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
TIME = Parsed("time", parse_time_ms)
DURATION = Parsed("duration", parse_duration_ms)
FRACTION = Parsed("fraction", parse_fraction)
_BOUND = Parsed("time|percent", parse_bound)

labels_option = click.option(
    "--labels",
    "label_paths",
    type=PATH,
    multiple=True,
    help="A labels table, a case file or a folder of them. Repeat it for more.",
)
recipe_option = click.option(
    "--recipe",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Encodes a table. For .ccr files it names the features (the copy beside them).",
)
layout_option = click.option(
    "--layout",
    type=Parsed("file", read_layout),
    help="A TOML file that describes .ccr files without a CCR1 header.",
)
from_option = click.option(
    "--from", "start", type=_BOUND, help="Start at this time, or after this share (60%)."
)
to_option = click.option(
    "--to", "stop", type=_BOUND, help="Stop before this time, or after this share (60%)."
)
label_delay_option = click.option(
    "--label-delay",
    "label_delay_ms",
    type=DURATION,
    default="5d",
    help="When a label without labelled_at arrives, after its record.",
)
sampled_option = click.option(
    "--sampled",
    type=FRACTION,
    default=1.0,
    help="The files hold every labelled case, but only this share of the other records.",
)


def together(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Several options as one decorator."""
    return lambda command: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


TERMINAL = Messages(
    inform=lambda text: click.echo(printable(text), err=True),
    warn=lambda text: click.echo(f"warning: {printable(text)}", err=True),
)


def history_of(given: Mapping[str, Any]) -> History:
    """From the values of a command's options."""
    same_name = ("recipe", "layout", "start", "stop", "decimal", "date_order")
    return History(given["paths"], given["label_paths"], **{name: given[name] for name in same_name})


def open_source(
    paths: Sequence[Path],
    layout: Layout | None = None,
    label_paths: Sequence[Path] = (),
    start: Bound | None = None,
    stop: Bound | None = None,
) -> Source:
    """The history that these options name. Its labels are `source.labels`."""
    return Source(paths, layout, read_labels(label_paths, layout), start, stop)
