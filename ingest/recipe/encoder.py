"""A frame as records: the one way for a table's rows and for live events."""

from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from ccrwatch.ingest.batch import DAY_MS, Batch, Details
from ccrwatch.ingest.history import Events, History, Verdicts
from ccrwatch.ingest.jit import Bytes, Flags, Floats, Ints
from ccrwatch.ingest.recipe.coding import LevelCoder, ScaleCoder
from ccrwatch.ingest.recipe.contexts import context_headers
from ccrwatch.ingest.recipe.details import DetailColumns
from ccrwatch.ingest.recipe.features import NUMERIC, RELATIVE_DATE, TIME_OF_DAY, Scale
from ccrwatch.ingest.recipe.readers import EventReader, Reader
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.tables.columns import Parsed, clock_s, spans
from ccrwatch.ingest.texts import Texts
from ccrwatch.ingest.times import format_time


class Marks(Protocol):
    """What `EventParser.parse` returns: it knows the cells that it could not read."""

    def mark_unreadable(self, row_codes: Bytes, columns: list[str]) -> None: ...


class Encoded(NamedTuple):
    batch: Batch
    is_resent: Flags  # the history has met this id before, and did not count it again


class Encoder:
    """Live, call `encode`. A table calls its two halves, since it sorts its rows by time in between.

    parser = EventParser(recipe_fields(recipe), recipe.id_column, recipe.time_column, recipe.id_bytes)
    parsed = parser.parse(values)
    batch, is_resent = encoder.encode(parsed.frame, history, verdicts, marks=parsed, contexts=True)
    """

    def __init__(self, recipe: Recipe, reader: Reader | None = None) -> None:
        """Without a `reader`, frames are `EventParser`'s."""
        self.recipe, self.columns = recipe, DetailColumns(recipe)
        self._reader = reader or EventReader(recipe)
        self._features = features = recipe.column_features
        self._slots = {feature.column: slot for slot, feature in enumerate(features)}
        self._scales = {slot: each for slot, each in enumerate(features) if isinstance(each, Scale)}
        self._texts = {
            each.column: LevelCoder(each.word_code if isinstance(each, Scale) else each.code)
            for each in features
        }
        self._own = ScaleCoder(self._scales)
        self._derived = ScaleCoder(dict(enumerate(recipe.history_features, len(features))), np.float32)

    def encode(
        self,
        frame: pl.DataFrame,
        history: History | None,
        verdicts: Verdicts | None = None,
        before: Ints | None = None,
        *,
        marks: Marks | None = None,
        contexts: bool = False,
    ) -> Encoded:
        """`verdicts` and `before` are as `History.update` takes them."""
        return self.add_history(self.read(frame, marks, contexts=contexts), history, verdicts, before)

    def events(self, frame: pl.DataFrame) -> Events:
        """Only what a history takes of the frame."""
        recipe, reader = self.recipe, self._reader
        hashes = np.empty((len(recipe.entities), frame.height), np.uint64)
        for place, name in enumerate(recipe.entities):
            hashes[place] = self.columns.hash_column(name, spans(reader.column(frame, name)))
        scale, amounts = recipe.amount_feature, np.full(frame.height, np.nan)
        if scale:
            amounts = _finite(reader.numbers(frame, scale).values)
        nothing = np.zeros((frame.height, 0), np.uint8)
        details = Details(amounts, hashes.T, nothing.astype(np.float32))
        return self.columns.events(Batch(reader.ids(frame), reader.times_ms(frame), nothing, details))

    def read(
        self, frame: pl.DataFrame, marks: Marks | None = None, *, details: bool = True, contexts: bool = False
    ) -> Batch:
        """All that a row gives by itself: the features of its own columns, and none of the history's."""
        recipe, reader, rows = self.recipe, self._reader, frame.height
        ids, times_ms = reader.ids(frame), reader.times_ms(frame)
        codes = np.empty((rows, len(self._features)), np.uint8)
        hashes = np.empty((len(self.columns.text_places), rows * details), np.uint64)
        shown: dict[str, Texts | Floats] = {}
        wanted = recipe.context_columns if contexts else ()
        amounts = np.full(rows, np.nan)
        names = [
            name for name in self.columns.text_places if details or name in wanted or name in self._slots
        ]
        for name, cells in zip(names, reader.texts(frame, names), strict=True):
            if details:
                hashes[self.columns.text_places[name]] = self.columns.hash_column(name, cells)
            if name in self._slots:
                codes[:, self._slots[name]] = self._texts[name].codes(cells)
            if name in wanted:
                shown[name] = cells
        numbers = self._code_scales(frame, times_ms, codes)
        for feature, column in zip(self._scales.values(), numbers, strict=True):
            if feature.column == recipe.amount:
                amounts = _finite(column)
            if feature.column in wanted:
                shown[feature.column] = column if feature.kind == NUMERIC else self._dates(feature, frame)
        if marks:
            marks.mark_unreadable(codes, list(self._slots))
        if not details:
            return Batch(ids, times_ms, codes)
        values = np.full(codes.shape, np.nan, np.float32)
        with np.errstate(over="ignore"):
            values[:, list(self._scales)] = numbers.T
        headers = context_headers({name: shown[name] for name in wanted}, rows) if contexts else None
        return Batch(ids, times_ms, codes, Details(amounts, hashes.T, values, headers))

    def add_history(
        self,
        batch: Batch,
        history: History | None,
        verdicts: Verdicts | None = None,
        before: Ints | None = None,
    ) -> Encoded:
        """Complete what `read` gave, and move the history on.

        A recipe without entities needs no history. Given one, it still tells resent ids.
        """
        if history is None:
            if self.recipe.history:
                raise ValueError("the recipe has entities, so it needs a history")
            return Encoded(batch, np.zeros(len(batch), np.bool_))
        derived, is_resent = history.update(self.columns.events(batch), verdicts, before)
        if self.recipe.history is None or batch.details is None:
            return Encoded(batch, is_resent)
        codes = np.empty((len(batch), len(self.recipe.features)), np.uint8)
        codes[:, : len(self._features)] = batch.codes
        self._derived.code(derived, codes)
        details = replace(batch.details, values=np.hstack([batch.details.values, derived]))
        return Encoded(Batch(batch.ids, batch.times_ms, codes, details), is_resent)

    def _code_scales(self, frame: pl.DataFrame, times_ms: Ints, codes: Bytes) -> Floats:
        """Fill in their codes, and give their values as [scale, record]."""
        numbers, unreadable = np.empty((len(self._scales), frame.height)), {}
        for place, (slot, feature) in enumerate(self._scales.items()):
            numbers[place], unreadable[slot] = self._parse(feature, frame, times_ms)
        self._own.code(numbers.T, codes)
        for slot, rows in unreadable.items():
            if len(rows):
                name = self._scales[slot].column
                codes[rows, slot] = self._texts[name].codes(
                    spans(self._reader.column(frame, name).gather(rows))
                )
        return numbers

    def _parse(self, feature: Scale, frame: pl.DataFrame, times_ms: Ints) -> Parsed:
        if feature.kind == NUMERIC:
            return self._reader.numbers(frame, feature)
        if feature.kind == TIME_OF_DAY:
            return clock_s(self._reader.column(frame, feature.column))
        moments_ms, unreadable = self._reader.moments_ms(frame, feature)
        return Parsed((moments_ms - (times_ms if feature.kind == RELATIVE_DATE else 0)) / DAY_MS, unreadable)

    def _dates(self, feature: Scale, frame: pl.DataFrame) -> Texts:
        if feature.kind == TIME_OF_DAY:
            return spans(self._reader.column(frame, feature.column))
        moments_ms = self._reader.moments_ms(frame, feature).values.tolist()
        return Texts.of(
            format_time(each).removesuffix("T00:00:00Z") if each == each else "" for each in moments_ms
        )


def _finite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, np.nan)
