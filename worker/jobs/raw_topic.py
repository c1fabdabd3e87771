"""A topic of raw events as a table, for `dump` and `backtest --topic`. It only reads."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

import polars as pl
from confluent_kafka import Message

from ccrwatch.ingest.bounds import Range
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.events.collected import MAX_OTHER_FIELDS, CollectedEvents
from ccrwatch.ingest.events.registry import RegistryUnavailableError
from ccrwatch.ingest.privacy import mask_cards_in_column
from ccrwatch.ingest.recipe.details import DetailColumns
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.spreadsheet import as_text_cell
from ccrwatch.ingest.verdict import Verdict
from ccrwatch.worker.files import replacing
from ccrwatch.worker.jobs.backtest.topic import asked_spans
from ccrwatch.worker.jobs.dump import all_verdicts, verdicts_on
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.instructions import event_source
from ccrwatch.worker.kafka.messages.instructions import EventSource
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.kafka.topics import has_history
from ccrwatch.worker.reports.words import counted
from ccrwatch.worker.stages.history.making import event_recipe, registry_of

_BATCH_EVENTS = 8192


class RawTopic:
    def __init__(
        self,
        reader: Reader,
        topic: str,
        recipes: Sequence[Recipe],
        wanted: Range,
        offsets: Mapping[int | None, slice],
        all_fields: bool = False,
    ) -> None:
        """Reads to the topic's end, since an event may have come long after its time."""
        cluster, self.name = reader.cluster, topic
        source = event_source(reader) if has_history(cluster) else EventSource(topic, [], True, "")
        registry = registry_of(cluster.settings, source)
        self.events = CollectedEvents(recipes, registry, all_fields)
        kept = cluster.spans(topic)
        self._has_lost_some = any(span.start for span in kept.values())
        try:
            for partition, span in asked_spans(topic, kept, offsets).items():
                with closing(reader.messages(topic, partition, span)) as messages:
                    while values := list(map(Message.value, islice(messages, _BATCH_EVENTS))):
                        self.events.add(values, partition)
        except RegistryUnavailableError as error:
            raise InputError(str(error)) from None
        self.events.finish(wanted)
        if not len(self.events.order):
            raise InputError(" ".join([f"{topic} holds no event in that range.", *self.notes]))

    @property
    def notes(self) -> list[str]:
        events = self.events
        notes = {
            f"Left out {counted(events.refused, 'message')} with no sound event.": events.refused,
            f"Left out {counted(events.resent, 'event')} whose id had been sent before.": events.resent,
            f"Left out fields past the limit of {MAX_OTHER_FIELDS:,}.": events.has_lost_fields,
            f"Retention has removed older events from {self.name}.": self._has_lost_some,
        }
        return [note for note, holds in notes.items() if holds]


def dump_events(feeds: Feeds, wanted: Range, output: Path) -> tuple[RawTopic, list[Verdict]]:
    """Write the deployment's raw events with stand-ins for card numbers. Returns the verdicts on them too."""
    name, model = event_source(feeds.reader).topic, feeds.live_model()
    recipe = event_recipe(model)
    topic, stand_in = (
        RawTopic(feeds.reader, name, [recipe], wanted, {}, all_fields=True),
        DetailColumns(recipe).without_cards,
    )
    frames = topic.events.frames(lambda column: mask_cards_in_column(column, stand_in))
    with replacing(output) as file:
        (write_csv if output.suffix.lower() == ".csv" else write_parquet)(frames, file)
    return topic, verdicts_on(topic.events.keys, all_verdicts(feeds, model))


def write_parquet(frames: Iterable[pl.DataFrame], path: Path) -> None:
    from pyarrow.parquet import ParquetWriter

    tables = (frame.to_arrow() for frame in frames)
    first = next(tables)
    with ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def write_csv(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""
    with path.open("wb") as stream:
        for place, frame in enumerate(frames):
            guarded = pl.DataFrame([_guarded(column).alias(as_text_cell(column.name)) for column in frame])
            text = guarded.write_csv(include_header=not place, datetime_format="%Y-%m-%dT%H:%M:%S%.3fZ")
            stream.write(text.encode())


def _guarded(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column
    is_suspect = column.str.contains(r"^[' ]*[-=+@\t\r\n]") & column.cast(pl.Float64, strict=False).is_null()
    suspects = column.filter(is_suspect).unique().to_list()
    return column.replace(suspects, list(map(as_text_cell, suspects))) if suspects else column
