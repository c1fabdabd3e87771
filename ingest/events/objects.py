"""Message values as JSON objects, each decoded by itself so that none can spoil another."""

import codecs
import re
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from ccrwatch.ingest.jit import Bytes, Ints, kernel

MAX_EVENT_BYTES = 2**20
MAX_DEPTH = 200

_QUOTE, _BACKSLASH, _OPEN_ARRAY, _OPEN_OBJECT, _CLOSE_ARRAY, _CLOSE_OBJECT = b'"\\[{]}'
_STRING_OR_CONSTANT = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|NaN|Infinity', re.DOTALL)
_CONSTANTS = {b"NaN": b"null", b"Infinity": b"1e999"}


class NotAnEventError(Exception):
    """The message says why, and quotes nothing from the value, which may hold a card number."""


class ObjectDecoder:
    """Keeps only the wanted fields. `a.b` is the field of that very name, or else `b` inside `a`."""

    def __init__(self, names: Iterable[str] | None, from_framed: Callable[[bytes], bytes]) -> None:
        """Without `names`, objects are dicts of all their fields."""
        keys = dict.fromkeys(key for name in names or () for key in (name, name.partition(".")[0]))
        self._attributes = {key: f"field{place}" for place, key in enumerate(keys)}
        shape: Any = dict[str, Any]
        if names is not None:
            shape = msgspec.defstruct(
                "Event",
                [(attribute, Any, None) for attribute in self._attributes.values()],
                rename={attribute: key for key, attribute in self._attributes.items()},
                gc=False,
            )
        self._decode = msgspec.json.Decoder(shape).decode
        self._decode_infinite = msgspec.json.Decoder(shape, float_hook=float).decode
        self._from_framed = from_framed

    def decode(self, values: Sequence[bytes | None]) -> tuple[list[Any], dict[int, str]]:
        """The objects in order, and by its place in `values` the reason for each value that is not one."""
        checked = [value or b"" for value in values]
        objects, reasons, decode = [], _over_limits(checked), self._decode
        for place in reasons:
            checked[place] = b""
        for place, value in enumerate(checked):
            try:
                objects.append(decode(value))
            except (ValueError, RecursionError):
                try:
                    objects.append(self._decode_unusual(value))
                except NotAnEventError as error:
                    reasons.setdefault(place, str(error))
        return objects, reasons

    def values(self, objects: list[Any], name: str) -> list[Any]:
        """One field of each object; None where it is absent or null."""
        flat = list(map(attrgetter(self._attributes[name]), objects))
        outer, *inner = name.split(".")
        if not inner:
            return flat
        nested = self.values(objects, outer)
        for key in inner:
            nested = [each.get(key) if type(each) is dict else None for each in nested]
        if flat.count(None) == len(flat):
            return nested
        return [second if first is None else first for first, second in zip(flat, nested, strict=True)]

    def _decode_unusual(self, value: bytes) -> Any:
        if not value:
            raise NotAnEventError("the message is empty")
        if value[0] == 0:
            value = self._from_framed(value)
            if reasons := _over_limits([value]):
                raise NotAnEventError(reasons[0])
        if b"NaN" in value or b"Infinity" in value:  # as Python's json module writes a table's empty cell
            value = _STRING_OR_CONSTANT.sub(lambda found: _CONSTANTS.get(found[0], found[0]), value)
        try:
            return self._decode_infinite(value.removeprefix(codecs.BOM_UTF8))
        except msgspec.ValidationError as error:
            raise NotAnEventError(f"not a JSON object that can be read: {error}") from None
        except UnicodeDecodeError:
            raise NotAnEventError("not JSON: the text is not UTF-8") from None
        except (ValueError, RecursionError) as error:
            raise NotAnEventError(f"not JSON: {str(error).removeprefix('JSON is malformed: ')}") from None


def _over_limits(values: list[bytes]) -> dict[int, str]:
    if max(map(len, values), default=0) <= 2 * MAX_DEPTH:  # too short to nest deeper
        return {}
    large = [place for place, value in enumerate(values) if len(value) > MAX_EVENT_BYTES]
    long = [place for place, value in enumerate(values) if 2 * MAX_DEPTH < len(value) <= MAX_EVENT_BYTES]
    texts = [values[place] for place in long]
    depths = _depths(np.frombuffer(b"".join(texts), np.uint8), np.fromiter(map(len, texts), np.int64))
    deep = [long[index] for index in np.flatnonzero(depths > MAX_DEPTH)]
    return dict.fromkeys(large, f"larger than the limit of {MAX_EVENT_BYTES >> 20} MiB") | dict.fromkeys(
        deep, f"nested deeper than the limit of {MAX_DEPTH}"
    )


@kernel
def _depths(joined: Bytes, lengths: Ints) -> Ints:
    """The decoder's own limit is the room left on Python's stack, which differs from caller to caller."""
    depths, start = np.zeros(len(lengths), np.int64), 0
    for row, length in enumerate(lengths):
        text = joined[start : start + length]
        start += length
        openings = 0
        for place in range(length):
            openings += (text[place] == _OPEN_ARRAY) | (text[place] == _OPEN_OBJECT)
        if openings <= MAX_DEPTH or text[0] == 0:  # Avro is measured once it is JSON
            continue
        depth, in_string, is_escaped = 0, False, False
        for byte in text:
            if in_string:
                in_string, is_escaped = is_escaped or byte != _QUOTE, not is_escaped and byte == _BACKSLASH
            else:
                in_string = byte == _QUOTE
                depth += int(byte in (_OPEN_ARRAY, _OPEN_OBJECT)) - int(byte in (_CLOSE_ARRAY, _CLOSE_OBJECT))
                depths[row] = max(depths[row], depth)
    return depths
