"""Scored events, as msgpack or JSON maps."""

from __future__ import annotations

import base64
import json
import math
from functools import lru_cache
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.context import CONTEXT, DETAILS, shown_context
from ccrwatch.model.scoring.exchange import Update
from ccrwatch.model.scoring.reasons import account_of
from ccrwatch.model.scoring.scorer import Scored
from ccrwatch.worker.kafka.messages.records import Parsed

Event = dict[str, Any]

_REQUIRED = {"id": str, "time": int, "score": float, "alert": bool, "partition": int, "offset": int}
_BINARY = ("record", "details")
_FLOAT64, _INT64, _STR8 = b"\xcb\xd3\xd9"  # msgpack's type bytes


def pack_events(
    parsed: Parsed, scored: Scored, update: Update, partition: int, emit: str, event_format: str
) -> tuple[list[bytes], list[bytes]]:
    """The keys and values to publish."""
    ids = parsed.batch.ids
    if emit == "all" and event_format == "msgpack":
        values = _pack_unflagged(parsed, scored, update.model.id, partition)
        for row in np.flatnonzero(scored.alerts | scored.held).tolist():
            values[row] = _pack_msgpack(_event(row, parsed, scored, update, partition))
        return ids.tolist(), values
    rows = list(range(len(ids))) if emit == "all" else np.flatnonzero(scored.alerts).tolist()
    pack = _pack_msgpack if event_format == "msgpack" else _pack_json
    return ids[rows].tolist(), [pack(_event(row, parsed, scored, update, partition)) for row in rows]


def unpack_event(value: bytes | None) -> Event | None:
    """In either format; None if it is not an event."""
    try:
        if value and value.startswith(b"{"):
            event = json.loads(value)
            event |= {name: base64.b64decode(event[name]) for name in _BINARY if event.get(name) is not None}
        else:
            event = msgpack.unpackb(value)
        return dict(event) if all(isinstance(event[key], kind) for key, kind in _REQUIRED.items()) else None
    except (ValueError, TypeError, LookupError, RecursionError):
        return None


def _event(row: int, parsed: Parsed, scored: Scored, update: Update, partition: int) -> Event:
    event: Event = {
        "id": parsed.batch.ids[row].decode(),
        "time": parsed.batch.times_ms.item(row),
        "score": scored.scores.item(row),
        "alert": scored.alerts.item(row),
        "partition": partition,
        "offset": parsed.offsets.item(row),
        "model": update.model.id,
    }
    if event["alert"] or scored.held[row]:
        event["rule"] = update.model.policy.rule_name(scored.ruling.rule.item(row))
    return event | _for_review(row, parsed, scored, update) if event["alert"] else event


def _for_review(row: int, parsed: Parsed, scored: Scored, update: Update) -> Event:
    model, predictor, record = update.model, update.predictor, parsed.batch[row : row + 1]
    account = account_of(record, 0, model, predictor)
    entity, amount = model.entities_in(record).item(), model.amounts_in(record).item()
    headers = {name: column[row] for name, column in parsed.messages.headers.items()}
    return {
        **account._asdict(),
        "value": scored.values.item(row),
        "repeat": row in scored.reviews,
        "review": scored.reviews.get(row, record.ids[0]).decode(),
        "entity": f"{entity:016x}" if entity else None,
        "amount": amount if math.isfinite(amount) else None,
        "context": shown_context(headers.get(CONTEXT)),
        "details": headers.get(DETAILS),
        "record": parsed.messages.value(row),
    }


def _pack_msgpack(event: Event) -> bytes:
    packed: bytes = msgpack.packb(event, default=str)  # a context's integer may need more than 64 bits
    return packed


def _pack_json(event: Event) -> bytes:
    texts = {name: base64.b64encode(event[name]).decode() for name in _BINARY if event.get(name) is not None}
    return json.dumps(event | texts).encode()


def _pack_unflagged(parsed: Parsed, scored: Scored, model_id: str, partition: int) -> list[bytes]:
    """The map that `_event` gives an unflagged row, for every row at once, by filling in a template."""
    ids = parsed.batch.ids
    template = _template(model_id, partition, ids.itemsize)
    packed = np.tile(template.view(np.uint8), len(ids)).view(template.dtype)
    packed["time"], packed["score"], packed["offset"] = parsed.batch.times_ms, scored.scores, parsed.offsets
    packed["id_bytes"], packed["id"] = np.strings.str_len(ids), ids
    # The id comes last, so numpy drops its filling of zero bytes.
    values: list[bytes] = packed.view(f"S{packed.itemsize}").tolist()
    return values


@lru_cache(maxsize=4096)
def _template(model_id: str, partition: int, id_bytes: int) -> NDArray[np.void]:
    fixed = {"alert": False, "partition": partition, "model": model_id}
    holes = {"time": (_INT64, ">i8"), "score": (_FLOAT64, ">f8"), "offset": (_INT64, ">i8")}
    packed = msgpack.Packer().pack_map_header(len(fixed) + len(holes) + 1) + msgpack.packb(fixed)[1:]
    places: Any = {}  # each field's type and first byte
    for name, (type_byte, dtype) in holes.items():
        packed += msgpack.packb(name) + bytes([type_byte])
        places[name] = (dtype, len(packed))
        packed += bytes(8)
    packed += msgpack.packb("id") + bytes([_STR8])
    places |= {"id_bytes": ("u1", len(packed)), "id": (f"S{id_bytes}", len(packed) + 1)}
    return np.frombuffer(packed + bytes(1 + id_bytes), np.dtype(places))
