"""The shadow topic: the records that the live model or its shadow flagged, while both were scoring."""

from __future__ import annotations

from typing import NamedTuple

import msgpack

from ccrwatch.worker.kafka.messages.chunks import Outgoing

REPORT_KEY = b"shadow"  # of the shadow's reports in the samples topic

_VERSION = 1


class Pick(NamedTuple):
    id: str
    time_ms: int
    amount: float | None
    entity: int  # a hash of the first entity's value, or 0
    # How much each model wanted it reviewed, in its own units; None if it raised no alert.
    live_priority: float | None
    shadow_priority: float | None


class Picks(NamedTuple):
    """Those of one batch."""

    shadow_position: int  # in the models topic
    live_model: str
    picks: list[Pick]

    def message(self) -> Outgoing:
        return Outgoing(None, msgpack.packb([_VERSION, *self]), {})


def parse_picks(value: bytes | None) -> Picks | None:
    """None if something else wrote it."""
    try:
        version, position, live_model, rows = msgpack.unpackb(value)
        picks = [
            Pick(str(key), int(time_ms), _number(amount), int(entity), _number(live), _number(shadow))
            for key, time_ms, amount, entity, live, shadow in rows
        ]
        return Picks(int(position), str(live_model), picks) if version == _VERSION else None
    except (ValueError, TypeError, OverflowError):
        return None


def _number(value: float | None) -> float | None:
    return None if value is None else float(value)
