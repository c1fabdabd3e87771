"""A deployment, from Python."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import polars as pl
from confluent_kafka import KafkaException

from ccrwatch.arguments import (
    Data,
    File,
    duration_ms_of,
    frame_of,
    path_of,
    paths_of,
    policy_of,
    reading,
    whole_of,
)
from ccrwatch.ingest.ccr.layout import read_layout
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.frames import Frame, is_frame
from ccrwatch.ingest.labels import LabelColumns, read_labels
from ccrwatch.ingest.tables.cells import as_text
from ccrwatch.scoring import Model, load
from ccrwatch.worker.admin import (
    alerts,
    comparison,
    labelling,
    matching,
    promotion,
    rollback,
    status,
    tenures,
)
from ccrwatch.worker.admin.model_words import TENURE_COLUMNS, tenure_row
from ccrwatch.worker.jobs.history import History
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.settings import load_settings


class Status(NamedTuple):
    state: str  # of the consumer group
    members: int
    model: str | None  # the id of the live one
    lag: int
    partitions: pl.DataFrame


class Client:
    """A deployment, as the commands reach it. It holds no connection between calls.

    What is not given comes from CCRWATCH_* variables and ccrwatch.toml. `kafka` holds librdkafka's
    properties, and `topics` other names for topics, by role.

    >>> ccrwatch.Client("kafka-1:9092", name="cards")
    Client('kafka-1:9092', name='cards')
    """

    def __init__(
        self,
        bootstrap: str | None = None,
        name: str | None = None,
        *,
        config: File | None = None,
        kafka: Mapping[str, object] | None = None,
        topics: Mapping[str, str] | None = None,
    ) -> None:
        flags = {
            "bootstrap": bootstrap,
            "name": name,
            "kafka": dict(kafka or {}),
            "topics": dict(topics or {}),
        }
        config = config or os.environ.get("CCRWATCH_CONFIG")
        with reading():
            self.settings = load_settings(flags, os.environ, Path(config) if config else None)

    def __repr__(self) -> str:
        return f"Client({self.settings.bootstrap!r}, name={self.settings.name!r})"

    def promote(
        self,
        model: Model | File,
        *,
        alerts_per_day: float | None = None,
        threshold: float | None = None,
        zone: str | None = None,
        rank: str | None = None,
        rules: File | None = None,
        frozen: bool | None = None,
        shadow: bool = False,
        force: bool = False,
        anew: bool = False,
    ) -> Model:
        """Put a model live, and return it as it went live: other options give it another id.

        One that is far worse than the live model raises InputError, unless `force`. A `shadow` scores and
        learns beside the live model. The live model's own file keeps what it has learned, unless `anew`.

        >>> live = client.promote("bank.model", alerts_per_day=20)
        >>> client.status().model == live.id
        True
        """
        stored = (model if isinstance(model, Model) else load(model)).stored
        options = policy_of(alerts_per_day, threshold, zone, rank, rules)
        with reading(), self._asking():
            promoted = promotion.promote_model(
                self.settings, stored, options, frozen, shadow=shadow, force=force, anew=anew
            )
        return Model(promoted.model)

    def rollback(self, to: str | None = None) -> Model:
        """Return to the previous model, or to the one with that id, as it had learned.

        >>> before = client.promote("bank.model", alerts_per_day=30)
        >>> _ = client.promote("bank.model", alerts_per_day=40)
        >>> client.rollback().id == before.id
        True
        """
        with self._asking():
            return Model(rollback.roll_back(self.settings, to).model)

    def models(self, *, pandas: bool = False) -> Frame:
        """The models that were live or the shadow, oldest first. `until` is empty while that lasts.

        >>> client.models().select("role", "start", "method").row(0)
        ('live', 'file', 'default')
        """
        with self._asking():
            table = pl.DataFrame(list(map(tenure_row, tenures.list_models(self.settings))), TENURE_COLUMNS)
        times = pl.col("since", "until", "trained_from", "trained_to")
        return frame_of(
            table.with_columns(times.str.to_datetime("%+", time_unit="ms", time_zone="UTC")), pandas
        )

    def compare(self) -> comparison.Comparison:
        """What the live model and its shadow would each have caught. Verdicts favour the live model.

        >>> shadow = client.promote("bank.model", frozen=True, shadow=True)
        >>> found = client.compare()
        >>> found.shadow.models == [shadow.id], found.more_cases["value"]
        (True, 0.0)
        >>> client.end_shadow()
        """
        with self._asking():
            return comparison.compare_models(self.settings)

    def end_shadow(self) -> None:
        """Stop the shadow. `compare` still gives its figures."""
        with self._asking():
            promotion.end_shadow(self.settings)

    def label(
        self,
        ids: str | int | Iterable[str | int] | None = None,
        *,
        labels: Data | None = None,
        id_column: str | None = None,
        time_column: str | None = None,
        type_column: str | None = None,
        history: Data | None = None,
        verdict: str | None = None,
        case_type: str = "",
        by: str | None = None,
        note: str = "",
        day: str | date | None = None,
        at: tuple[int, int] | None = None,
        label_delay: str | timedelta = "5d",
        layout: File | None = None,
    ) -> int:
        """Publish verdicts on `ids`, or those of a frame or files of `labels`, and return how many.

        The columns are for labels with names of their own, such as chargebacks. `history` holds records
        that the topics do not. `at` is a record's partition and offset. If a record cannot be found,
        the other verdicts are published before InputError is raised.

        >>> client.label(client.alerts()["id"][:2], case_type="10.4", by="ann")
        2
        """
        if (ids is None) == (labels is None):
            raise InputError("give either ids or labels")
        if is_frame(ids):
            ids, labels = None, ids
        with reading() as scratch, self._asking():
            stated_layout = read_layout(path_of(layout, "layout")) if layout else None
            columns = LabelColumns(id_column, time_column, type_column)
            stated = read_labels(paths_of(labels, "labels", scratch), stated_layout, columns)
            listed = [ids] if isinstance(ids, str) or not isinstance(ids, Iterable) else ids
            past = paths_of(history, "history", scratch)
            matched = matching.match(
                self.settings,
                stated if ids is None else list(map(as_text, listed)),
                label_delay_ms=duration_ms_of(label_delay),
                verdict=verdict,
                case_type=case_type,
                day=None if day is None else str(day),
                at=at,
                history=History(past, layout=stated_layout) if past else None,
            )
            by = labelling.user_name() if by is None else by
            labelling.publish_verdicts(self.settings, matched.verdicts, matched.records, by, note)
        if matched.problem:
            raise InputError(matched.problem)
        return len(matched.verdicts)

    def alerts(
        self,
        day: str | date | None = None,
        top: int | None = None,
        *,
        only_open: bool = False,
        pandas: bool = False,
    ) -> Frame:
        """The alerts in order of time or, with `top`, that many of the highest scores, flagged or not.

        Each has its context and the verdict that stands. `only_open` leaves out those that have one.

        >>> client.alerts(top=3).columns[:8]
        ['id', 'time', 'score', 'alert', 'partition', 'offset', 'model', 'reasons']
        """
        top = None if top is None else whole_of(top, "top", 1, 2**31)
        with self._asking():
            events = alerts.list_alerts(self.settings, None if day is None else str(day), top, only_open)
        rows = list(map(alerts.flat_row, events))
        table = pl.DataFrame({name: [row[name] for row in rows] for name in alerts.COLUMNS}, alerts.COLUMNS)
        return frame_of(table.with_columns(pl.col("time", "given_at").cast(pl.Datetime("ms", "UTC"))), pandas)

    def status(self) -> Status:
        """The group, the live model, and each partition's offset, lag and trouble.

        >>> client.status().lag
        0
        """
        with self._asking(), Reader(Cluster(self.settings)) as reader:
            group = status.group_status(reader)
        rows = [(each.partition, each.offset, each.lag, each.trouble) for each in group.partitions]
        table = pl.DataFrame(
            rows, {"partition": int, "offset": int, "lag": int, "trouble": str}, orient="row"
        )
        return Status(
            group.state,
            len(group.members),
            group.live.model.id if group.live else None,
            int(table["lag"].sum()),
            table,
        )

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            raise InputError(f"{self.settings.bootstrap}: {error.args[0].str()}") from error
