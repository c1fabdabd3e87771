"""Verdicts that wait for event time to pass their `labelled_at`, as they do in a table."""

from __future__ import annotations

import msgpack
import numpy as np

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.history import EMPTY, Events, Verdicts
from ccrwatch.ingest.jit import Ints

_STRAY_MS = 365 * DAY_MS  # an event this far ahead of the others lets no verdict through
_COLUMNS = [("serial", "<i8"), ("due_ms", "<i8"), ("id", "<u8"), ("time_ms", "<i8"), ("amount", "<f8")]
_COLUMNS += [("labelled_at_ms", "<i8"), ("is_case", "?")]


class PendingVerdicts:
    """Sorted by when they fall due. Packed ones name their entities, so they outlive a recipe."""

    def __init__(self, entities: tuple[str, ...]) -> None:
        self._entities = entities
        self._rows = np.zeros(0, _row_type(len(entities)))

    def __len__(self) -> int:
        return len(self._rows)

    def pack(self) -> bytes:
        return _pack(self._entities, self._rows)

    def continued_as(self, entities: tuple[str, ...]) -> PendingVerdicts:
        successor = PendingVerdicts(entities)
        successor.add(self.pack())
        return successor

    def add(self, packed: bytes) -> None:
        """The latest verdict on an event stands, so it ends earlier ones that would fall due after it."""
        if not packed:
            return
        rows = np.concatenate([self._rows, self._unpack(packed)])
        by_id = np.lexsort((-rows["serial"], rows["id"]))
        is_kept, ids, due_ms = np.ones(len(rows), np.bool_), rows["id"][by_id], rows["due_ms"][by_id]
        for place in np.flatnonzero(ids[1:] == ids[:-1]).tolist():
            is_kept[by_id[place + 1]] = due_ms[place + 1] <= due_ms[place]
            due_ms[place + 1] = min(due_ms[place + 1], due_ms[place])
        rows = rows[is_kept]
        self._rows = rows[np.lexsort((rows["serial"], rows["due_ms"]))]

    def take_due(self, times_ms: Ints, now_ms: int) -> tuple[Verdicts, Ints]:
        """Those that fall due among these events, and the event that each comes before."""
        if len(times_ms) and times_ms.max() > now_ms + _STRAY_MS:
            usual_ms = max(
                now_ms, int(np.sort(times_ms)[(len(times_ms) - 1) // 2]) if len(times_ms) > 2 else 0
            )
            times_ms = np.where(times_ms > usual_ms + _STRAY_MS, now_ms, times_ms)
        count = int(self._rows["due_ms"].searchsorted(times_ms.max())) if len(times_ms) else 0
        rows = self.drop(count)
        events = Events(
            rows["id"].copy(), rows["time_ms"].copy(), rows["hashes"].T.copy(), rows["amount"].copy()
        )
        verdicts = Verdicts(events, rows["labelled_at_ms"].copy(), rows["is_case"].copy())
        return verdicts, verdicts.due(times_ms)

    def drop(self, count: int) -> np.ndarray:
        dropped, self._rows = self._rows[:count], self._rows[count:]
        return dropped

    def _unpack(self, packed: bytes) -> np.ndarray:
        entities, content = msgpack.unpackb(packed)
        theirs = np.frombuffer(content, _row_type(len(entities)))
        rows = np.zeros(len(theirs), self._rows.dtype)
        for name, _ in _COLUMNS:
            rows[name] = theirs[name]
        for place, entity in enumerate(self._entities):
            rows["hashes"][:, place] = (
                theirs["hashes"][:, entities.index(entity)] if entity in entities else EMPTY
            )
        return rows


def pack_verdicts(verdicts: Verdicts, serials: Ints, entities: tuple[str, ...]) -> bytes:
    """`serials` give their order of arrival."""
    events, rows = verdicts.events, np.zeros(len(verdicts), _row_type(len(entities)))
    rows["serial"], rows["id"], rows["time_ms"], rows["amount"] = (
        serials,
        events.ids,
        events.times_ms,
        events.amounts,
    )
    rows["labelled_at_ms"], rows["is_case"], rows["hashes"] = (
        verdicts.labelled_at_ms,
        verdicts.is_case,
        events.hashes.T,
    )
    rows["due_ms"] = np.maximum(verdicts.labelled_at_ms, events.times_ms)
    return _pack(entities, rows)


def _pack(entities: tuple[str, ...], rows: np.ndarray) -> bytes:
    packed: bytes = msgpack.packb([entities, rows.tobytes()]) if len(rows) else b""
    return packed


def _row_type(entities: int) -> np.dtype[np.void]:
    return np.dtype([*_COLUMNS, ("hashes", "<u8", (entities,))])
