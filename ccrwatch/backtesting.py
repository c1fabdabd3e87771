"""`ccrwatch.backtest`, and its result."""

from __future__ import annotations

import html
import weakref
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import polars as pl

from ccrwatch.arguments import (
    MESSAGES,
    Data,
    File,
    Moment,
    duration_ms_of,
    flat,
    fraction_of,
    frame_of,
    history_of,
    path_of,
    paths_of,
    policy_of,
    reading,
    whole_of,
)
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.frames import Frame, is_frame, is_pandas
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.spreadsheet import from_text_cell
from ccrwatch.ingest.tables.moments import DateOrder
from ccrwatch.ingest.tables.numbers import DecimalMark
from ccrwatch.scoring import Model, load
from ccrwatch.worker.jobs.backtest import job
from ccrwatch.worker.jobs.backtest.options import MOST_PARTITIONS, BacktestOptions, Topic, parse_offsets
from ccrwatch.worker.jobs.history import check_outputs
from ccrwatch.worker.reports.backtest import terminal
from ccrwatch.worker.reports.backtest.outputs import Outputs

if TYPE_CHECKING:
    from ccrwatch.client import Client


class Backtest:
    """What a backtest found. A notebook shows it as the report, and `print` as the command's summary.

    Its tables have a `model` column. They are pandas frames if the input was one, and otherwise polars's.

    >>> result = ccrwatch.backtest("payments.csv", "bank.model")
    >>> result.summary.select("model", "records").row(0)
    ('bank.model', 2400)
    >>> result.by_day["alerts"].sum() == result.scores["alert"].sum()
    True
    """

    def __init__(self, results: dict[str, Any], scores: Path, as_pandas: bool) -> None:
        self.results = results  # as --json writes them
        self._scores, self._as_pandas = scores, as_pandas

    def __repr__(self) -> str:
        return "\n".join([*terminal.summary(self.results), *(f"note: {note}" for note in self.notes)])

    def _repr_html_(self) -> str:
        """In a frame of its own, so that the page's styles leave the notebook's alone."""
        style = "width: 100%; height: 900px; border: 0"
        return f'<iframe sandbox title="Backtest" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'

    @cached_property
    def html(self) -> str:
        """The report, as one page."""
        from ccrwatch.worker.reports.backtest.page import render_page

        return render_page(self.results)

    @property
    def notes(self) -> list[str]:
        return list(self.results["notes"])

    @property
    def summary(self) -> Frame:
        """A row for each model. The figures that it would have had frozen start with `frozen_`."""
        return self._frame(
            {"model": model["name"]}
            | {name: value for name, value in flat(model).items() if name not in ("name", "if_frozen")}
            | {f"frozen_{name}": value for name, value in flat(model["if_frozen"] or {}).items()}
            for model in self.results["models"]
        )

    @property
    def scores(self) -> Frame:
        """`id`, `score`, `alert` and, with an entity, `repeat` of each record; then `score_2` and so on."""
        table = pl.read_csv(self._scores, schema_overrides={"id": pl.String}, glob=False)
        guarded = table["id"].filter(table["id"].str.starts_with("'")).unique().to_list()
        ids = table["id"].replace(guarded, list(map(from_text_cell, guarded))) if guarded else table["id"]
        return frame_of(
            table.with_columns(ids, pl.col("^(alert|repeat).*$").cast(pl.Boolean)), self._as_pandas
        )

    @property
    def by_day(self) -> Frame:
        return self._table("by_day")

    @property
    def by_type(self) -> Frame:
        return self._table("by_type")

    @property
    def thresholds(self) -> Frame:
        return self._table("thresholds")

    @property
    def calibration(self) -> Frame:
        return self._table("calibration")

    @property
    def features(self) -> Frame:
        return self._table("features")

    @property
    def rules(self) -> Frame:
        return self._table("rules")

    @property
    def missed(self) -> Frame:
        return self._table("missed")

    def _table(self, name: str) -> Frame:
        models = self.results["models"]
        return self._frame({"model": model["name"]} | flat(row) for model in models for row in model[name])

    def _frame(self, rows: Iterable[dict[str, Any]]) -> Frame:
        return frame_of(pl.DataFrame(list(rows), infer_schema_length=None), self._as_pandas)


def backtest(
    data: Data | None = None,
    model: Model | File | Sequence[Model | File] | Mapping[str, Model | File] = (),
    labels: Data | None = None,
    *,
    truth: Data | None = None,
    recipe: Recipe | File | None = None,
    start: Moment | None = None,
    stop: Moment | None = None,
    frozen: bool = False,
    in_sample: bool = False,
    partitions: int | None = None,
    alerts_per_day: float | None = None,
    threshold: float | None = None,
    zone: str | None = None,
    rank: str | None = None,
    rules: File | None = None,
    sampled: float | str = 1.0,
    label_delay: str | timedelta = "5d",
    scores: File | None = None,
    report: File | None = None,
    json: File | None = None,
    topic: str | None = None,
    offsets: str | Sequence[str] = (),
    client: Client | None = None,
    layout: File | None = None,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
    threads: int | None = None,
) -> Backtest:
    """Replay .ccr files, a frame, a table or a `topic` through models, as `ccrwatch backtest` does.

    `model` is one, a list, or a dict by name. Each encodes a table by its own recipe. `start` and
    `stop` are --from and --to, and `client` says where a topic is.

    >>> print(ccrwatch.backtest(pl.read_csv("payments.csv"), ccrwatch.load("bank.model"), frozen=True))
    records    2,400 from ...
    model      bank.model (...), frozen
    ...
    """
    models = _by_name(model)
    folder = TemporaryDirectory(prefix="ccrwatch-")  # the scores wait here until they are asked for
    with reading() as scratch:
        scratch.push(lambda failure, *_: folder.cleanup() if failure else None)
        history = history_of(scratch, data, labels, recipe, layout, start, stop, decimal, date_order)
        options = BacktestOptions(
            topic=_topic(topic, offsets, client),
            truth=paths_of(truth, "truth", scratch),
            partitions=None if partitions is None else whole_of(partitions, "partitions", 1, MOST_PARTITIONS),
            frozen=frozen,
            in_sample=in_sample,
            policy=policy_of(alerts_per_day, threshold, zone, rank, rules),
            label_delay_ms=duration_ms_of(label_delay),
            sampled=fraction_of(sampled, "sampled"),
            threads=None if threads is None else whole_of(threads, "threads", 1, 2**16),
            explains=True,
            name="the frame" if is_frame(data) else None,
        )
        scores_path = Path(folder.name, "scores.csv") if scores is None else path_of(scores, "scores")
        outputs = Outputs(
            scores_path, *(path_of(each, "an output") if each else None for each in (json, report))
        )
        check_outputs(
            outputs, [*history.inputs, *options.truth, *(Path(each.name) for each in models.values())]
        )
        stored = {name: each.stored for name, each in models.items()}
        result = Backtest(
            job.backtest(history, stored, options, outputs, MESSAGES), scores_path, is_pandas(data)
        )
    weakref.finalize(result, folder.cleanup)
    return result


def _by_name(given: Model | File | Sequence[Model | File] | Mapping[str, Model | File]) -> dict[str, Model]:
    if isinstance(given, Mapping):
        models = {str(name): each if isinstance(each, Model) else load(each) for name, each in given.items()}
    else:
        listed: Any = given if isinstance(given, list | tuple) else [given]
        models = {
            each.name: each for each in (each if isinstance(each, Model) else load(each) for each in listed)
        }
    if not models:
        raise InputError("a backtest needs a model")
    return models


def _topic(name: str | None, offsets: str | Sequence[str], client: Client | None) -> Topic | None:
    if name is None:
        if offsets:
            raise InputError("offsets are for a topic; cut files with start and stop")
        return None
    from ccrwatch.client import Client

    ranges = map(parse_offsets, [offsets] if isinstance(offsets, str) else offsets)
    return Topic(name, (client or Client()).settings, dict(ranges))
