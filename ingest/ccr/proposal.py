"""Propose a layout for a file without a CCR1 header, from the spacing of its markers."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from ccrwatch.ingest.ccr.layout import MARKER, MAX_HEADER_BYTES, MAX_ID_BYTES, MAX_TIME_BYTES, Layout
from ccrwatch.ingest.ccr.stamps import parse_stamps, usual_format
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Bytes

_PROBED_BYTES = MAX_HEADER_BYTES + (3 << 20)
_PLAUSIBLE_MS = (631_152_000_000, 4_102_444_800_000)  # 1990 to 2100
_DATES = ("YYYY-MM-DD", "YYYY/MM/DD", "DD-MM-YYYY", "DD/MM/YYYY", "DD.MM.YYYY", "MM/DD/YYYY")
_PATTERNS = [
    *(usual_format(width) for width in (23, 20, 17, 14)),
    *(
        f"{date}{between}hh:mm:ss{fraction}{zone}"
        for date in _DATES
        for between in "T "
        for fraction in (".SSSSSS", ".SSS", "")
        for zone in ("Z", "")
    ),
]
_FORMATS = [(pattern, len(pattern)) for pattern in _PATTERNS] + [("epoch_ms", 13), ("epoch_s", 10)]


def propose_layout(path: Path) -> Layout:
    """A file cannot show its zone or recipe, so those keep their defaults."""
    with path.open("rb") as stream:
        head = stream.read(_PROBED_BYTES)
    try:
        return _propose(head, path.stat().st_size)
    except InputError as error:
        raise InputError(f"{path}: no layout can be proposed: {error}") from None


def _propose(head: bytes, file_bytes: int) -> Layout:
    markers = [found.start() for found in re.finditer(MARKER, head)]
    record_bytes = _spacing(markers)
    phases = Counter(marker % record_bytes for marker in markers)
    regular = [phase for phase, count in phases.items() if count >= max(phases.values()) - 1][:8]
    for phase in regular:  # ids or slots may spell DATA in every record too
        own = [marker for marker in markers if marker % record_bytes == phase]
        if layout := _layout_at(head, file_bytes, own, record_bytes):
            return layout
    raise InputError(f"records are {record_bytes:,} bytes apart, but no known timestamp stands before DATA")


def _spacing(markers: list[int]) -> int:
    """The shortest distance at which most markers have another."""
    known, first = set(markers), markers[:2000]
    gaps = Counter(b - a for near in (1, 2, 3) for a, b in zip(first, first[near:], strict=False))
    repeats = {gap: sum(marker + gap in known for marker in first) for gap, _ in gaps.most_common(20)}
    if not repeats:
        raise InputError("it takes two records with the marker DATA, and the file does not start with two")
    return min(gap for gap, count in repeats.items() if count >= 0.9 * max(repeats.values()))


def _layout_at(head: bytes, file_bytes: int, markers: list[int], record_bytes: int) -> Layout | None:
    reach = min(markers[0], record_bytes - len(MARKER), MAX_ID_BYTES + MAX_TIME_BYTES)
    if not reach:
        return None
    before = np.array([np.frombuffer(head, np.uint8, reach, marker - reach) for marker in markers[:1000]])
    stamp = _stamp_format(before)
    if stamp is None:
        return None
    time_format, time_bytes = stamp
    is_text = (before.min(axis=0) >= ord(" ")) & (before.max(axis=0) <= ord("~"))
    text_bytes = int(np.append(is_text[::-1], False).argmin())
    # A whole file ends where a record would start. Failing that, the record starts where the text does.
    by_end = (markers[0] - file_bytes) % record_bytes
    ends_whole = time_bytes < by_end <= text_bytes
    start = markers[0] - (by_end if ends_whole else text_bytes)
    ends = {head[end - 2 : end] for end in range(start + record_bytes, len(head) + 1, record_bytes)}
    terminator = "\r\n" if ends == {b"\r\n"} else "\n" if {end[1:] for end in ends} == {b"\n"} else ""
    return Layout(
        header_bytes=start,
        id_bytes=markers[0] - start - time_bytes,
        time_bytes=time_bytes,
        time_format=time_format,
        slots=start + record_bytes - markers[0] - len(MARKER) - len(terminator),
        terminator=terminator,
    )


def _stamp_format(before: Bytes) -> tuple[str, int] | None:
    """The format that reads what stands before the markers; of several, the one with the shortest span."""
    spans = {}
    for time_format, width in _FORMATS:
        if width < before.shape[1]:
            times_ms, is_sound = parse_stamps(before[:, -width:], time_format, "UTC")
            is_sound &= (times_ms >= _PLAUSIBLE_MS[0]) & (times_ms < _PLAUSIBLE_MS[1])
            if is_sound.mean() > 0.9:
                spans[time_format, width] = (time_format.startswith("epoch"), int(np.ptp(times_ms[is_sound])))
    return min(spans, key=spans.__getitem__, default=None)
