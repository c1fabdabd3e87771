"""Python's values as the jobs take them. Text is read as the commands read it."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import date, timedelta
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import polars as pl

from ccrwatch.ingest.bounds import Bound, parse_bound
from ccrwatch.ingest.ccr.layout import read_layout
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.frames import Frame, as_table, is_frame
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.tables.moments import DateOrder
from ccrwatch.ingest.tables.numbers import DecimalMark
from ccrwatch.ingest.times import parse_duration_ms
from ccrwatch.worker.jobs.history import History, Messages, parse_fraction
from ccrwatch.worker.jobs.policy import PolicyOptions

File = str | PathLike[str]
Data = File | Sequence[File] | Frame
Moment = str | date  # or a share of the records, as "60%"

_PACKAGE_FRAMES = 3  # a warning is raised this far below the caller's line, or farther

MESSAGES = Messages(
    inform=logging.getLogger("ccrwatch").info,
    warn=lambda text: warnings.warn(text, stacklevel=_PACKAGE_FRAMES),
)


@contextmanager
def reading() -> Iterator[ExitStack]:
    """Holds frames' scratch files. A file that cannot be opened is bad input like any other."""
    try:
        with ExitStack() as scratch:
            yield scratch
    except OSError as error:
        if error.filename is None:
            raise
        raise InputError(f"{error.filename}: {error.strerror}") from error


def path_of(file: File, name: str) -> Path:
    if not isinstance(file, str | PathLike):
        raise InputError(f"{name} must be a path, not a {type(file).__name__}")
    return Path(file).expanduser()


def paths_of(data: Data | None, name: str, scratch: ExitStack) -> list[Path]:
    if is_frame(data):
        return [scratch.enter_context(as_table(data, name))]
    if data is None:
        return []
    if not isinstance(data, str | PathLike | list | tuple):
        raise InputError(f"{name} must be a pandas or polars frame or paths, not a {type(data).__name__}")
    return [path_of(each, name) for each in (data if isinstance(data, list | tuple) else [data])]


def history_of(
    scratch: ExitStack,
    data: Data | None,
    labels: Data | None,
    recipe: Recipe | File | None,
    layout: File | None,
    start: Moment | None,
    stop: Moment | None,
    decimal: DecimalMark | None,
    date_order: DateOrder | None,
) -> History:
    for name, value, kind in (("decimal", decimal, DecimalMark), ("date_order", date_order, DateOrder)):
        if value not in (None, *get_args(kind)):
            raise InputError(f"{name} must be {' or '.join(get_args(kind))}, not {value!r}")
    return History(
        paths_of(data, "frame", scratch),
        paths_of(labels, "labels", scratch),
        recipe if recipe is None or isinstance(recipe, Recipe) else path_of(recipe, "recipe"),
        None if layout is None else read_layout(path_of(layout, "layout")),
        bound_of(start),
        bound_of(stop),
        decimal,
        date_order,
    )


def policy_of(
    alerts_per_day: float | None,
    threshold: float | None,
    zone: str | None,
    rank: str | None,
    rules: File | None,
) -> PolicyOptions:
    return PolicyOptions(
        alerts_per_day, threshold, zone, rank, None if rules is None else path_of(rules, "rules")
    )


def bound_of(moment: Moment | None) -> Bound | None:
    return None if moment is None else parse_bound(str(moment))


def duration_ms_of(duration: str | timedelta) -> int:
    return parse_duration_ms(
        f"{duration.total_seconds():f}s" if isinstance(duration, timedelta) else str(duration)
    )


def fraction_of(value: float | str, name: str) -> float:
    try:
        return parse_fraction(str(value))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def whole_of(value: int, name: str, least: int, most: int) -> int:
    if not isinstance(value, Integral) or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return int(value)


def frame_of(table: pl.DataFrame, as_pandas: bool) -> Frame:
    if not as_pandas:
        return table
    import pandas

    return pandas.DataFrame({column.name: column.to_numpy() for column in table})  # needs no pyarrow


def flat(row: Mapping[str, Any]) -> dict[str, Any]:
    """The plain fields of a row of results. An estimate becomes `name`, `name_low` and `name_high`."""
    fields: dict[str, Any] = {}
    for name, value in row.items():
        if isinstance(value, dict) and "low" in value:
            fields |= {name: value["value"], f"{name}_low": value["low"], f"{name}_high": value["high"]}
        elif not isinstance(value, dict | list):
            fields[name] = value
    return fields
