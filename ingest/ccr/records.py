"""Raw records to batches, and back."""

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.batch import Batch, id_bytes
from ccrwatch.ingest.ccr.layout import MARKER, Layout
from ccrwatch.ingest.ccr.stamps import format_stamps, parse_stamps
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Bytes, kernel

SOUND, BAD_MARKER, BAD_TIMESTAMP, BAD_ID = range(4)
FAULTS = {BAD_MARKER: "bad_marker", BAD_TIMESTAMP: "bad_timestamp", BAD_ID: "bad_id"}

_SPACE, _LAST_PRINTABLE = b" ~"
_MARKER_WORD = int.from_bytes(MARKER)


def decode(rows: Bytes, layout: Layout, features: int) -> tuple[Batch, NDArray[np.int8]]:
    """Every row as a record, and its fault: SOUND or a key of FAULTS. The batch shares no memory."""
    codes = rows[:, layout.prefix_bytes : layout.prefix_bytes + features].copy()
    if rows.shape[1] < layout.prefix_bytes + features:
        raise ValueError(f"rows of {rows.shape[1]} bytes do not hold {features} features")
    prefixes = rows[:, : layout.prefix_bytes].copy()
    ids, faults = _read_ids(prefixes, layout.id_bytes)
    stamps = prefixes[:, layout.id_bytes : -len(MARKER)]
    times_ms, has_time = parse_stamps(stamps, layout.time_format, layout.zone)
    faults[~has_time & (faults != BAD_MARKER)] = BAD_TIMESTAMP
    return Batch(ids.view(f"S{layout.id_bytes}")[:, 0], times_ms, codes), faults


def encode(batch: Batch, layout: Layout) -> Bytes:
    """Raw records without a terminator, holding as many slots as the batch has codes."""
    ids = id_bytes(batch.ids)
    if (is_too_long := ids[:, layout.id_bytes :].any(axis=1)).any():
        too_long = batch.ids[is_too_long][0].decode(errors="replace")
        raise InputError(f"the id {too_long!r} is longer than the layout's {layout.id_bytes} bytes")
    ids = ids[:, : layout.id_bytes]
    rows = np.empty((len(batch), layout.prefix_bytes + batch.codes.shape[1]), np.uint8)
    _put(rows, 0, np.frombuffer(MARKER.rjust(layout.prefix_bytes), np.uint8)[None])
    _put(rows, 0, np.maximum(ids, np.full(ids.shape, _SPACE, np.uint8)))
    _put(
        rows,
        layout.id_bytes,
        format_stamps(batch.times_ms, layout.time_format, layout.zone, layout.time_bytes),
    )
    _put(rows, layout.prefix_bytes, batch.codes)
    return rows


def _put(rows: Bytes, start: int, part: Bytes) -> None:
    """As one item in each row, since numpy is slow along short rows."""
    if width := part.shape[1]:
        rows[:, start : start + width].view(f"V{width}")[:] = np.ascontiguousarray(part).view(f"V{width}")


def with_slots(batch: Batch, slots: int) -> Batch:
    """The same records with exactly this many codes: unused slots are 0."""
    if batch.codes.shape[1] == slots:
        return batch
    codes = np.zeros((len(batch), slots), np.uint8)
    codes[:, : batch.codes.shape[1]] = batch.codes[:, :slots]
    return Batch(batch.ids, batch.times_ms, codes, batch.details)


def describe_fault(row: Bytes, fault: int, layout: Layout) -> str:
    """What is wrong with one raw record, for a person."""
    prefix = row[: layout.prefix_bytes].tobytes().decode("latin-1")
    if fault == BAD_MARKER:
        return f"{prefix[-len(MARKER) :]!a} stands where the marker DATA should be"
    if fault == BAD_TIMESTAMP:
        return f"the timestamp {prefix[layout.id_bytes : -len(MARKER)]!a} is not a valid {layout.time_format}"
    return f"the id {prefix[: layout.id_bytes].strip(' ')!a} is empty or not printable ASCII"


@kernel
def _read_ids(prefixes: Bytes, width: int) -> tuple[Bytes, NDArray[np.int8]]:
    ids = np.zeros((len(prefixes), width), np.uint8)
    faults = np.zeros(len(prefixes), np.int8)
    for row in range(len(prefixes)):
        start, stop = 0, width
        while stop > 0 and prefixes[row, np.uint64(stop - 1)] == _SPACE:
            stop -= 1
        while start < stop and prefixes[row, start] == _SPACE:
            start += 1
        is_printable = start < stop
        for place in range(stop - start):
            byte = prefixes[row, np.uint64(start + place)]
            is_printable &= (byte >= _SPACE) & (byte <= _LAST_PRINTABLE)
            ids[row, place] = byte
        marker = 0
        for place in range(prefixes.shape[1] - 4, prefixes.shape[1]):
            marker = marker * 256 + prefixes[row, place]
        if marker != _MARKER_WORD:
            faults[row] = BAD_MARKER
        elif not is_printable:
            faults[row] = BAD_ID
    return ids, faults
