"""The headers that carry a record's `Details`: `context` for people, and `details` for the worker.

`context` is a JSON object. `details` is binary, little-endian:

    1 byte      the version, 1
    1 byte      E, the number of entities
    4 bytes     a checksum of the recipe's name and of its text columns
    4 bytes     a tag of the salt
    4 (1 + E)   a checksum of the name of the amount's column, and of each entity's
    8 bytes     the amount
    8 each      the hashes, the entities' first
    4 each      the real value of each feature
"""

import hashlib
import math
import struct
import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.batch import Batch, Details
from ccrwatch.ingest.history import Events
from ccrwatch.ingest.privacy import mask_cards
from ccrwatch.ingest.recipe.details import DetailColumns
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.tables.cells import as_text, column_key
from ccrwatch.ingest.tables.numbers import parse_number
from ccrwatch.ingest.texts import Texts

CONTEXT, DETAILS = "context", "details"
MAX_CONTEXT_BYTES = 16_384  # a longer header is taken for junk

_VERSION = 1
_START = struct.Struct("<BBI4s")
_MAX_DEPTH = 8
_decode = msgspec.json.Decoder(dict[str, Any]).decode

Header = bytes | None
Column = Sequence[Header] | NDArray[np.object_]


class Headers:
    """Writes and reads the headers of one recipe's records. `Encoder` makes the contexts."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self._columns = recipe, DetailColumns(recipe)
        self._salt_tag = hashlib.sha256(self._columns.salt.encode()).digest()[:4]
        self._tags = [_tag(name) for name in (recipe.amount or "", *recipe.entities)]
        shape = zlib.crc32(msgspec.json.encode([recipe.name, *self._columns.text_places]))
        start = _START.pack(_VERSION, len(recipe.entities), shape, self._salt_tag)
        self._prefix = start + struct.pack(f"<{len(self._tags)}I", *self._tags)
        self._row = _row_type(len(self._prefix), len(self._columns.text_places), len(recipe.features))

    def write(self, details: Details) -> list[bytes]:
        """Each record's `details` header. Its `context` header is in `details.contexts`."""
        rows = np.empty(len(details.amounts), self._row)
        rows["prefix"], rows["amount"] = np.frombuffer(self._prefix, np.uint8), details.amounts
        rows["hashes"], rows["values"] = details.hashes, details.values
        headers: list[bytes] = rows.view(f"V{self._row.itemsize}").tolist()
        return headers

    def read(self, contexts: Column, details: Column) -> Details:
        """Any header may be absent or junk.

        Another recipe's `details` give the amount and the entities that both recipes use. Without
        `details`, the context gives whichever of the recipe's columns it holds.
        """
        details = list(details)
        if all(details) and set(map(len, details)) == {self._row.itemsize}:  # type: ignore[arg-type]
            rows = np.frombuffer(b"".join(details), self._row)  # type: ignore[arg-type]
            if rows["prefix"].tobytes() == self._prefix * len(rows):
                return Details(
                    rows["amount"].copy(), rows["hashes"].copy(), rows["values"].copy(), _objects(contexts)
                )
        found, is_read = self._columns.empty(len(details)), np.zeros(len(details), np.bool_)
        for prefix, places in _by_prefix(details).items():
            is_read[places] = True
            self._read_alike(prefix, [details[at] or b"" for at in places], places, found)
        places = [at for at in np.flatnonzero(~is_read).tolist() if contexts[at]]
        if places:
            self._read_contexts([parse_context(contexts[at]) for at in places], places, found)
        return Details(found.amounts, found.hashes, found.values, _objects(contexts))

    def events(
        self,
        ids: Sequence[str],
        times_ms: Sequence[int],
        contexts: Sequence[Header],
        details: Sequence[Header],
    ) -> Events:
        """What this recipe's history takes of the records behind verdicts, whichever recipe wrote them."""
        records = Batch(
            Texts.of(ids).as_array(),
            np.array(times_ms, np.int64),
            np.zeros((len(ids), 0), np.uint8),
            self.read(contexts, details),
        )
        return self._columns.events(records)

    def _read_alike(self, prefix: bytes, headers: list[bytes], places: list[int], found: Details) -> None:
        if prefix == self._prefix and set(map(len, headers)) == {self._row.itemsize}:
            rows = np.frombuffer(b"".join(headers), self._row)
            found.amounts[places], found.hashes[places] = rows["amount"], rows["hashes"]
            found.values[places] = rows["values"]
            return
        _, entities, _, salt_tag = _START.unpack_from(prefix)
        amount_tag, *tags = struct.unpack_from(f"<{1 + entities}I", prefix, _START.size)
        row = _row_type(len(prefix), entities, 0)
        rows = np.frombuffer(b"".join(header[: row.itemsize] for header in headers), row)
        if amount_tag == self._tags[0]:
            found.amounts[places] = rows["amount"]
        for place, tag in enumerate(self._tags[1:]):
            if tag in tags and salt_tag == self._salt_tag:
                found.hashes[places, place] = rows["hashes"][:, tags.index(tag)]

    def _read_contexts(self, contexts: list[dict[str, Any]], places: list[int], found: Details) -> None:
        columns, spellings = self._columns, defaultdict(list)
        for key in sorted(set().union(*contexts)):
            spellings[column_key(key)].append(key)
        for name in [*columns.text_places, *columns.number_places]:
            cells: list[Any] = []
            for key in spellings.get(column_key(name), ()):
                more = [context.get(key) for context in contexts]
                cells = [b if a is None else a for a, b in zip(cells, more, strict=True)] if cells else more
            if cells and name in columns.text_places:
                hashes = columns.hash_column(name, Texts.of(map(_text, cells)))
                found.hashes[places, columns.text_places[name]] = hashes
            elif cells:
                numbers = np.array(list(map(_number, cells)))
                with np.errstate(over="ignore"):
                    found.values[places, columns.number_places[name]] = numbers
                if name == self._recipe.amount:
                    found.amounts[places] = numbers


def parse_context(header: Header) -> dict[str, Any]:
    """The header's object, or an empty one for junk. Show it only through `shown_context`."""
    try:
        return _decode(header) if header and len(header) <= MAX_CONTEXT_BYTES else {}
    except (ValueError, RecursionError):
        return {}


def shown_context(header: Header) -> dict[str, Any]:
    """The header's object with card numbers masked, since another producer may have left them whole.

    >>> shown_context(b'{"card": 4111111111111111, "amount": 12.5}')
    {'card': '****1111', 'amount': 12.5}
    """
    return {mask_cards(key): _masked(value, 1) for key, value in parse_context(header).items()}


def _masked(value: Any, depth: int) -> Any:
    if type(value) in (dict, list) and depth > _MAX_DEPTH:
        return None
    if type(value) is dict:
        return {mask_cards(key): _masked(each, depth + 1) for key, each in value.items()}
    if type(value) is list:
        return [_masked(each, depth + 1) for each in value]
    text = value if type(value) is str else f"{value:.0f}" if type(value) is float else str(value)
    return value if (shown := mask_cards(text)) == text else shown


def _by_prefix(details: Sequence[Header]) -> dict[bytes, list[int]]:
    """The places of the sound headers."""
    places = defaultdict(list)
    for place, header in enumerate(details):
        if header and len(header) > _START.size and header[0] == _VERSION:
            length = _START.size + 4 * (1 + header[1])
            if len(header) >= length + 8 * (1 + header[1]):
                places[header[:length]].append(place)
    return places


def _row_type(prefix_bytes: int, hashes: int, values: int) -> np.dtype[np.void]:
    arrays = [("hashes", "<u8", (hashes,)), ("values", "<f4", (values,))]
    return np.dtype([("prefix", "u1", (prefix_bytes,)), ("amount", "<f8", ()), *arrays])


def _tag(column: str) -> int:
    return zlib.crc32(column_key(column).encode())


def _objects(contexts: Column) -> NDArray[np.object_]:
    return np.asarray(contexts, np.object_)


def _text(value: Any) -> str:
    if type(value) in (dict, list):
        return ""
    return str(value).lower() if type(value) is bool else as_text(value)


def _number(value: Any) -> float:
    try:
        number = float(value) if type(value) in (int, float) else parse_number(_text(value), "point")
    except (ValueError, OverflowError):
        return math.nan
    return number if math.isfinite(number) else math.nan
