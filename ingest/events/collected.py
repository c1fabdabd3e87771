"""Raw events as a table in time order, with a column for every field that they have."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import polars as pl

from ccrwatch.ingest.batch import id_keys
from ccrwatch.ingest.bounds import Range
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.events.fields import Number, Text, Time, recipe_fields, scalar_text
from ccrwatch.ingest.events.objects import ObjectDecoder
from ccrwatch.ingest.events.parser import EventParser, refuse_framed
from ccrwatch.ingest.events.registry import Registry
from ccrwatch.ingest.jit import Ints
from ccrwatch.ingest.recipe.readers import EventReader
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.spool import Lines
from ccrwatch.ingest.tables.cells import column_key
from ccrwatch.ingest.tables.delimited import PLACE

MAX_OTHER_FIELDS = 1000  # beside those that the recipes read

_BLOCK_CELLS = 500_000
_ISO = "%Y-%m-%dT%H:%M:%S%.3fZ"

Row = dict[str, Any]


class CollectedEvents:
    """Events wait in a scratch file; memory holds a few numbers for each, to sort them by.

    The first recipe names the id and the time. The recipes' own fields are read as a worker reads them.
    """

    def __init__(self, recipes: Sequence[Recipe], registry: Registry | None, all_fields: bool) -> None:
        self._recipe = recipe = recipes[0]
        if not (recipe.id_column and recipe.time_column):
            raise InputError("raw events need an id and a time: learn the recipe with --id and --time")
        self._id, self._time = recipe.id_column, recipe.time_column
        self._fields = {name: field for each in recipes[::-1] for name, field in recipe_fields(each).items()}
        self._parser = EventParser(self._fields, self._id, self._time, recipe.id_bytes, registry)
        self._decoder = ObjectDecoder(None, registry.as_json if registry else refuse_framed)
        self._all_fields, self._rows = all_fields, Lines()
        self._types: dict[str, set[type]] = {name: set() for name in (self._id, self._time, *self._fields)}
        self._index = [np.zeros((0, 3), np.int64)]  # time, source, id key
        self.order: Ints = np.zeros(0, np.int64)
        self.times_ms, self.keys = self.order, self.order
        self.refused = self.resent = 0
        self.has_lost_fields = False

    def add(self, values: Sequence[bytes | None], source: int) -> None:
        """Events of one time are ordered by their `source`, and then as they were added."""
        parsed, reader = self._parser.parse(values), EventReader(self._recipe)
        frame = parsed.frame
        self.refused += len(parsed.reasons)
        objects, unsound = self._decoder.decode([values[place] for place in frame[PLACE].to_list()])
        for place in sorted(unsound):  # a field that no recipe reads may be unreadable by itself
            objects.insert(place, {})
        rows = [dict(_flat(each, "")) for each in objects]
        if not self._all_fields:
            rows = [{name: row.get(name) for name in self._fields} for row in rows]
        for name, field in self._fields.items():
            column = frame[name].dt.to_string(_ISO) if isinstance(field, Time) else frame[name]
            unread = {*parsed.wrong[name].tolist(), *parsed.words.get(name, ())}
            for place, (row, value) in enumerate(zip(rows, column.to_list(), strict=True)):
                if isinstance(field, Text) or place not in unread:
                    row[name] = value
                else:
                    row[name] = scalar_text(row.get(name)) or "#VALUE!"
        self._note_types(rows)
        self._rows.append(list(map(msgspec.msgpack.encode, rows)))
        keys = id_keys(reader.ids(frame)).view(np.int64)
        self._index.append(np.column_stack([reader.times_ms(frame), np.full(len(rows), source), keys]))

    def finish(self, wanted: Range) -> None:
        """Sort, and keep the first of each id that lies in the range."""
        times_ms, sources, keys = np.concatenate(self._index).T
        order = np.lexsort((sources, times_ms))
        order = order[np.sort(np.unique(keys[order], return_index=True)[1])]
        self.resent = len(keys) - len(order)
        self.order = order[slice(*wanted.positions_among(times_ms[order]))]
        self.times_ms, self.keys = times_ms[self.order], keys[self.order]

    def frames(
        self, shown: Callable[[pl.Series], pl.Series] = lambda column: column
    ) -> Iterator[pl.DataFrame]:
        """Every frame has the same types. `shown` may rewrite each column of text but the id."""
        schema, step = (
            {name: self._type_of(name) for name in self._types},
            _BLOCK_CELLS // len(self._types) + 1,
        )
        for start in range(0, len(self.order), step):
            rows = list(map(msgspec.msgpack.decode, self._rows.take(self.order[start : start + step])))
            columns = []
            for name, dtype in schema.items():
                cells = [row.get(name) for row in rows]
                if name == self._time:
                    columns.append(
                        pl.Series(name, self.times_ms[start : start + step]).cast(pl.Datetime("ms", "UTC"))
                    )
                elif dtype == pl.String:
                    column = Text().column(cells)[0].alias(name)
                    columns.append(column if name == self._id else shown(column))
                else:
                    columns.append(pl.Series(name, cells, dtype, strict=False))
            yield pl.DataFrame(columns)

    def _note_types(self, rows: list[Row]) -> None:
        found = defaultdict(set)
        for row in rows:
            for name, value in row.items():
                if type(value) in (int, float) and abs(value) >= 1e11:  # a card's number, or too long to pack
                    row[name] = value = scalar_text(value)
                found[name].add(type(value))
        taken = set(map(column_key, self._types))
        for name, types in found.items():
            if name not in self._types and name.strip() and column_key(name) not in taken:
                if len(self._types) >= len(self._fields) + MAX_OTHER_FIELDS:
                    self.has_lost_fields = True
                    continue
                self._types[name] = set()
                taken.add(column_key(name))
            self._types.get(name, set()).update(types - {type(None)})

    def _type_of(self, name: str) -> type[pl.DataType]:
        types = self._types[name]
        if types == {int} or types == {bool}:
            return pl.Int64 if int in types else pl.Boolean
        is_number = types <= {int, float} and (types or isinstance(self._fields.get(name), Number))
        return pl.Float64 if is_number else pl.String


def _flat(event: Row, prefix: str) -> Iterator[tuple[str, Any]]:
    """Nested fields as `a.b`, and arrays as their JSON."""
    for name, value in event.items():
        if type(value) is dict:
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, msgspec.json.encode(value).decode() if type(value) is list else value
