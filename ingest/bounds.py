"""The ends of a range of history: a time, or a percentage of the records."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Flags, Ints
from ccrwatch.ingest.times import format_time, parse_time_ms

Bound = int | Fraction  # a time in milliseconds, or a share of the records


def parse_bound(text: str) -> Bound:
    percentage = re.fullmatch(r"\s*(\d{1,3}(?:[.,]\d{1,9})?)\s*%\s*", text)
    if percentage and (share := Fraction(percentage[1].replace(",", ".")) / 100) <= 1:
        return share
    try:
        return parse_time_ms(text)
    except InputError:
        raise InputError(
            f"{text!r} is not a percentage from 0% to 100%, nor a time such as 2025-01-31"
        ) from None


@dataclass(frozen=True)
class Range:
    """From `start` up to but not including `stop`, so that one bound splits records in two."""

    start: Bound | None = None
    stop: Bound | None = None

    def __post_init__(self) -> None:
        start, stop = self.start, self.stop
        if start is not None and stop is not None and type(start) is type(stop) and start >= stop:
            raise InputError(f"--from {_format_bound(start)} is not before --to {_format_bound(stop)}")

    @staticmethod
    def of(start: Bound | str | None, stop: Bound | str | None) -> Range:
        return Range(*(parse_bound(bound) if isinstance(bound, str) else bound for bound in (start, stop)))

    @property
    def is_timed(self) -> bool:
        return isinstance(self.start, int) or isinstance(self.stop, int)

    def before(self, since_ms: int) -> Range | None:
        """From this time up to the start, unless that is nothing."""
        if self.start is None or (isinstance(self.start, int) and self.start <= since_ms):
            return None
        return Range(since_ms, self.start)

    def positions(self, records: int) -> tuple[int, int]:
        """What the percentages leave of this many records."""
        first = math.floor(self.start * records) if isinstance(self.start, Fraction) else 0
        return first, math.floor(self.stop * records) if isinstance(self.stop, Fraction) else records

    def positions_among(self, times_ms: Ints) -> tuple[int, int]:
        """What the range leaves of records in time order."""
        first, stop = self.positions(len(times_ms))
        first = int(times_ms.searchsorted(self.start)) if isinstance(self.start, int) else first
        stop = int(times_ms.searchsorted(self.stop)) if isinstance(self.stop, int) else stop
        return first, max(first, stop)

    def holds(self, times_ms: Ints) -> Flags:
        """What the times leave."""
        is_inside = np.ones(len(times_ms), np.bool_)
        if isinstance(self.start, int):
            is_inside &= times_ms >= self.start
        if isinstance(self.stop, int):
            is_inside &= times_ms < self.stop
        return is_inside


def _format_bound(bound: Bound) -> str:
    return format_time(bound) if isinstance(bound, int) else f"{float(bound * 100):g}%"
