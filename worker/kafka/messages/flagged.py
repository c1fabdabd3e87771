"""The flagged topic: a copy of each alert's event, and how far an earlier release's alerts were copied."""

from __future__ import annotations

import json
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.jit import Flags
from ccrwatch.worker.kafka.messages.chunks import Outgoing
from ccrwatch.worker.kafka.messages.columns import RECIPE

COPIED_KEY = b"\0copied"  # no id is like it


class Copied(NamedTuple):
    """The alerts that lie before these offsets of the alerts topic are on the flagged topic too."""

    offsets: dict[int, int]

    def message(self) -> Outgoing:
        return Outgoing(COPIED_KEY, json.dumps(self.offsets).encode(), {})

    @staticmethod
    def parse(value: bytes | None) -> Copied | None:
        try:
            return Copied({int(each): int(offset) for each, offset in json.loads(value or b"").items()})
        except (ValueError, TypeError, AttributeError, RecursionError):
            return None


def flagged_copies(keys: list[bytes], events: list[bytes], alerts: Flags, layout: Layout) -> list[Outgoing]:
    """From the events of a batch, which are those of all its records or of its alerts alone."""
    rows = np.flatnonzero(alerts).tolist() if len(events) == len(alerts) else range(len(events))
    return [flagged_message(keys[row], events[row], layout.recipe) for row in rows]


def flagged_message(key: bytes | None, event: bytes | None, recipe: str, raised_ms: int = 0) -> Outgoing:
    """`raised_ms` is for a copy that is made later than its event."""
    return Outgoing(key, event, {RECIPE: recipe} | ({"raised-ms": str(raised_ms)} if raised_ms else {}))
