"""A batch of message values as a table's frame."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ccrwatch.ingest import codes
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.ccr.stamps import FIRST_MS, LAST_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.events.fields import Field, Text, Time, scalar_text, time_column
from ccrwatch.ingest.events.objects import NotAnEventError, ObjectDecoder
from ccrwatch.ingest.events.registry import Registry
from ccrwatch.ingest.jit import Bytes, Floats, Ints
from ccrwatch.ingest.tables.cells import PADDING
from ccrwatch.ingest.tables.delimited import PLACE

_NO_ROWS = np.zeros(0, np.int64)


class Events(NamedTuple):
    """A batch's messages: each is either a row of `frame` or a key of `reasons`."""

    frame: pl.DataFrame  # a column for each field, and PLACE: the row's place among the messages
    reasons: dict[int, str]  # by place, why a message is not an event
    missing: dict[str, Ints]  # by field, the frame's rows where it is absent, null, or reads as no value
    wrong: dict[str, Ints]  # by field, the rows where it has a wrong type; these too are null in the frame
    words: dict[str, dict[int, int]]  # by field and row, the code of a word in place of a number, as NO_HIT

    def mark_unreadable(self, row_codes: Bytes, columns: Sequence[str]) -> None:
        """After encoding the frame, give words their codes and make wrong types technical errors.

        `columns` names each slot of `row_codes`.
        """
        for slot, column in enumerate(columns):
            if len(rows := self.wrong.get(column, _NO_ROWS)):
                row_codes[rows, slot] = codes.TECHNICAL_ERROR
            if words := self.words.get(column):
                row_codes[list(words), slot] = list(words.values())


class EventParser:
    """Reads JSON objects and, given a registry, values in its framing. One topic may hold both.

    The frame's types follow `fields` alone, so the table encoding has no spelling left to guess, and no
    message's result depends on its batch. A message whose id or time a record cannot hold is not an event.

    >>> parser = EventParser({"id": Text(), "at": Time(), "card.number": Text()}, "id", "at")
    >>> events = parser.parse([b"?", b'{"id": 7, "at": 1735689600, "card": {"number": 4000000000000002}}'])
    >>> events.frame["card.number"].to_list(), list(events.reasons)
    (['4000000000000002'], [0])
    """

    def __init__(
        self,
        fields: Mapping[str, Field],
        id_field: str,
        time_field: str,
        id_bytes: int = Layout.id_bytes,
        registry: Registry | None = None,
    ) -> None:
        self._fields = {id_field: Text(), time_field: Time(), **fields}
        self._id_field, self._time_field, self._id_bytes = id_field, time_field, id_bytes
        time = self._fields[time_field]
        self._time = time if isinstance(time, Time) else Time()
        self._registry = registry
        try:
            self._decoder = ObjectDecoder(self._fields, registry.as_json if registry else refuse_framed)
        except ValueError:
            raise InputError("a field's name cannot hold a quote, backslash or control character") from None

    def parse(self, values: Sequence[bytes | None]) -> Events:
        """Raises RegistryUnavailableError if a schema cannot be fetched: wait, and pass the batch again."""
        if self._registry:
            self._registry.forget_refusals()
        objects, reasons = self._decoder.decode(values)
        places = np.delete(np.arange(len(values)), list(reasons)) if reasons else np.arange(len(values))
        ids, id_faults = self._ids(objects)
        times_ms, time_faults = self._times_ms(objects)
        if faults := time_faults | id_faults:
            reasons |= {int(places[row]): fault for row, fault in faults.items()}
            is_event = np.ones(len(objects), np.bool_)
            is_event[list(faults)] = False
            objects, ids = (list(compress(each, is_event.tolist())) for each in (objects, ids))
            places, times_ms = places[is_event], times_ms[is_event]

        columns = {self._id_field: pl.Series(ids, dtype=pl.String), self._time_field: time_column(times_ms)}
        missing, wrong = dict.fromkeys(self._fields, _NO_ROWS), dict.fromkeys(self._fields, _NO_ROWS)
        words = {}
        for name, field in self._fields.items():
            if name in columns:
                continue
            cells = self._decoder.values(objects, name)
            columns[name], unreadable = field.column(cells)
            if columns[name].null_count() > len(unreadable):
                is_missing = columns[name].is_null().to_numpy(writable=True)
                is_missing[unreadable] = False
                missing[name] = np.flatnonzero(is_missing)
            if unreadable:
                words[name] = _word_codes(field, cells, unreadable)
                wrong[name] = np.array([row for row in unreadable if row not in words[name]], np.int64)
        frame = pl.DataFrame(columns | {PLACE: pl.Series(places)})
        return Events(frame, dict(sorted(reasons.items())), missing, wrong, words)

    def _ids(self, objects: list[Any]) -> tuple[list[str], dict[int, str]]:
        values = self._decoder.values(objects, self._id_field)
        if set(map(type, values)) != {str}:
            values = [each if type(each) is str else scalar_text(each) or "" for each in values]
        joined, lengths = "".join(values), set(map(len, values))
        is_plain = joined.isascii() and joined.isprintable() and " " not in joined
        faults = {}
        if not is_plain or 0 in lengths or max(lengths, default=0) > self._id_bytes:
            values = [value.strip(PADDING) for value in values]
            for row, value in enumerate(values):
                if not value:
                    faults[row] = f"it lacks its id, {self._id_field!r}"
                elif len(value) > self._id_bytes:
                    faults[row] = f"its id, {self._id_field!r}, is longer than {self._id_bytes} characters"
                elif not (value.isascii() and value.isprintable()):
                    faults[row] = f"its id, {self._id_field!r}, is not printable ASCII"
        return values, faults

    def _times_ms(self, objects: list[Any]) -> tuple[Floats, dict[int, str]]:
        values = self._decoder.values(objects, self._time_field)
        times_ms, _ = self._time.times_ms(values)
        return times_ms, {
            row: f"it lacks its time, {self._time_field!r}"
            if values[row] in (None, "")
            else f"its time, {self._time_field!r}, is not one such as 2025-01-31T09:30:00Z"
            for row in np.flatnonzero(~((times_ms >= FIRST_MS) & (times_ms <= LAST_MS))).tolist()
        }


def _word_codes(field: Field, cells: list[Any], rows: list[int]) -> dict[int, int]:
    if isinstance(field, Text) or field.word_code is None:
        return {}
    found = {row: field.word_code(cells[row].strip(PADDING)) for row in rows if type(cells[row]) is str}
    return {row: code for row, code in found.items() if code != codes.TECHNICAL_ERROR}


def refuse_framed(_: bytes) -> bytes:
    raise NotAnEventError("not JSON: it starts as Avro does, and no schema registry is set")
