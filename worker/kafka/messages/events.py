"""Scored events, as msgpack or JSON maps."""

from __future__ import annotations

import base64
import json
from functools import lru_cache
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from ccrwatch.model.scoring.exchange import Update
from ccrwatch.model.scoring.reasons import account_for
from ccrwatch.model.scoring.scorer import Scored
from ccrwatch.worker.kafka.messages.records import Parsed

Event = dict[str, Any]

_REQUIRED = {"id": str, "time": int, "score": float, "alert": bool, "partition": int, "offset": int}
_FLOAT64, _INT64, _STR8 = b"\xcb\xd3\xd9"  # msgpack's type bytes


def pack_events(
    parsed: Parsed, scored: Scored, update: Update, partition: int, emit: str, event_format: str
) -> tuple[list[bytes], list[bytes]]:
    """The keys and values to publish."""
    ids, flagged = parsed.batch.ids, np.flatnonzero(scored.alerts).tolist()
    if emit == "all" and event_format == "msgpack":
        values = _pack_unflagged(parsed, scored, update.model.id, partition)
        for row in flagged:
            values[row] = msgpack.packb(_event(row, parsed, scored, update, partition))
        return ids.tolist(), values
    rows = list(range(len(ids)) if emit == "all" else flagged)
    pack = msgpack.packb if event_format == "msgpack" else _pack_json
    return ids[rows].tolist(), [pack(_event(row, parsed, scored, update, partition)) for row in rows]


def unpack_event(value: bytes | None) -> Event | None:
    """In either format; None if it is not an event."""
    try:
        if value and value.startswith(b"{"):
            event = json.loads(value)
            if "record" in event:
                event["record"] = base64.b64decode(event["record"])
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
    if event["alert"]:
        codes, predictor = parsed.batch.codes[row], update.predictor
        account = account_for(predictor.explain(codes), codes, update.model, predictor.formulas)
        event |= {**account._asdict(), "record": parsed.messages[row].value()}
    return event


def _pack_json(event: Event) -> bytes:
    if "record" in event:
        event["record"] = base64.b64encode(event["record"]).decode()
    return json.dumps(event).encode()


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
