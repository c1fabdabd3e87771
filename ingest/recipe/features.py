"""How one column becomes a code, and what each code stands for."""

from __future__ import annotations

import hashlib
import math
import sys
from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ccrwatch.ingest import codes
from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.jit import Floats
from ccrwatch.ingest.privacy import mask_cards
from ccrwatch.ingest.tables.cells import FLAGS, MISSING, as_text, level_key
from ccrwatch.ingest.tables.moments import SERIAL_ORIGIN_MS, USUAL_LAST_YEAR, DateStyle
from ccrwatch.ingest.tables.numbers import label_key
from ccrwatch.ingest.times import format_time

NUMERIC, DATE, RELATIVE_DATE, TIME_OF_DAY = "numeric", "date", "relative date", "time of day"
NOMINAL, ORDINAL, BOOLEAN = "nominal", "ordinal", "boolean"
SERIAL = "serial"  # the unit of dates that are a spreadsheet's day numbers

UNSEEN_LEVEL = codes.ABOVE_MAXIMUM  # levels run from common to rare, and this one is rarer than all
_LEVELS_SHOWN = 3


@dataclass(frozen=True)
class Scale:
    """A column of numbers.

    A date counts days from 1970, a relative date days from the record's time, and a time of day seconds.
    """

    column: str
    kind: str
    top_values: dict[int, float]  # by code
    bins: dict[int, float]  # by code: where each bin starts
    maximum: float  # where the last bin ends
    is_whole: bool = False
    unit: str = ""  # typed after each number, as in "12 kg"
    words: dict[int, str] = field(default_factory=dict)  # by spare code: what stands for a number, as NO_HIT
    last_year: int = USUAL_LAST_YEAR  # the latest that a date's two digits can mean

    def __post_init__(self) -> None:
        edges, tops = list(self.bins.values()), list(self.top_values.values())
        if not edges or sorted(set(edges)) != edges or self.maximum < edges[-1]:
            raise ValueError(f"the bins of {self.column!r} do not rise to its maximum")
        if not all(map(math.isfinite, [*edges, *tops, self.maximum])) or not isinstance(self.unit, str):
            raise ValueError(
                f"{self.column!r} has a value that is not a finite number, or a unit that is not text"
            )
        if not codes.FIRST_BIN <= min(self.bins) <= max(self.bins) <= codes.LAST_BIN or not all(
            codes.FIRST_TOP_VALUE <= code <= codes.LAST_TOP_VALUE for code in self.top_values
        ):
            raise ValueError(f"{self.column!r} has bins outside 1–200 or top values outside 201–210")
        if type(self.last_year) is not int or not all(
            codes.FIRST_SPARE <= code <= codes.LAST_SPARE and isinstance(word, str)
            for code, word in self.words.items()
        ):
            raise ValueError(f"{self.column!r} has words outside 211–250, or a last_year that is no year")

    @cached_property
    def steps(self) -> tuple[list[float], list[int]]:
        """Rising thresholds, and the code from each up to the next: the whole rule but for NaN."""
        steps = {-math.inf: codes.LOGICAL_ERROR, -sys.float_info.max: codes.BELOW_MINIMUM}
        steps |= {edge: code for code, edge in self.bins.items()}
        steps |= {math.nextafter(self.maximum, math.inf): codes.ABOVE_MAXIMUM, math.inf: codes.LOGICAL_ERROR}
        edges = list(steps)
        for after in (math.nextafter(value, math.inf) for value in self.top_values.values()):
            steps[after] = steps[edges[bisect_right(edges, after) - 1]]
        steps |= {value: code for code, value in self.top_values.items()}
        thresholds = sorted(steps)
        return thresholds, [steps[threshold] for threshold in thresholds]

    @property
    def rule(self) -> object:
        """All that decides a code."""
        rule = self.top_values, self.bins, self.maximum, self.unit
        return (
            (*rule, self.words, self.last_year) if self.words or self.last_year != USUAL_LAST_YEAR else rule
        )

    @property
    def date_style(self) -> DateStyle:
        return date_style(self.unit, self.last_year)

    @cached_property
    def _word_codes(self) -> dict[str, int]:
        return {level_key(word): code for code, word in self.words.items()}

    def word_code(self, text: str) -> int:
        """The code of a cell that is no number."""
        return self._word_codes.get(level_key(text), codes.TECHNICAL_ERROR)

    def code(self, value: float) -> int:
        thresholds, step_codes = self.steps
        return codes.EMPTY if math.isnan(value) else step_codes[bisect_right(thresholds, value) - 1]

    def describe(self, code: int) -> str:
        if code in self.top_values:
            text = self._format(self.top_values[code])
        elif code in self.bins:
            low, high = map(self._format, self._ranges[code])
            text = low if low == high else f"{low}{' to ' if '-' in low else '–'}{high}"
        elif code == codes.BELOW_MINIMUM:
            text = f"{'before' if self.kind == DATE else 'below'} {self._format(min(self.bins.values()))}"
        elif code == codes.ABOVE_MAXIMUM:
            text = f"{'after' if self.kind == DATE else 'above'} {self._format(self.maximum)}"
        else:
            return self.words.get(code) or codes.describe_code(code)
        return self._with_unit(text)

    def show(self, value: float) -> str:
        """One value, with its unit."""
        return self._with_unit(self._format(value))

    def values(self) -> Floats:
        return self._values.copy()

    @cached_property
    def _values(self) -> Floats:
        """Every alert's reasons ask for them."""
        values = np.full(codes.CODES, np.nan)
        values[list(self.bins)] = [low / 2 + high / 2 for low, high in self._ranges.values()]
        values[list(self.top_values)] = list(self.top_values.values())
        values[[codes.BELOW_MINIMUM, codes.ABOVE_MAXIMUM]] = min(self.bins.values()), self.maximum
        return values

    @cached_property
    def _ranges(self) -> dict[int, tuple[float, float]]:
        edges = list(self.bins.values())
        highs = [edge - self.is_whole for edge in edges[1:]] + [self.maximum]
        return dict(zip(self.bins, zip(edges, highs, strict=True), strict=True))

    def _with_unit(self, text: str) -> str:
        unit = {NUMERIC: self.unit, RELATIVE_DATE: "days from the record"}.get(self.kind, "")
        return f"{text} {unit}".strip()

    def _format(self, value: float) -> str:
        if self.kind == TIME_OF_DAY:
            return format_time(int(value) * 1000)[11:19]
        if self.kind == DATE:
            return format_time(round(value * DAY_MS)).removesuffix("T00:00:00Z")
        if self.kind == RELATIVE_DATE:
            value = round(value, 4)
        is_year = self.is_whole and min(self.bins.values()) >= 1000 and self.maximum < 3000
        return f"{value + 0.0:{'' if is_year else ','}.12g}"


@dataclass(frozen=True)
class Levels:
    """A column of names. Where there are more than codes, the rarer ones share."""

    column: str
    kind: str
    levels: dict[int, list[str]] = field(default_factory=dict)  # by code
    hashed: dict[int, list[str]] = field(default_factory=dict)  # by code: the `level_hash` of further levels

    def __post_init__(self) -> None:
        for code, names in (*self.levels.items(), *self.hashed.items()):
            is_text = isinstance(names, list) and names and all(isinstance(name, str) for name in names)
            if not is_text or not codes.FIRST_BIN <= code <= codes.LAST_TOP_VALUE:
                raise ValueError(f"the levels of {self.column!r} are not lists of text under codes 1–210")

    @property
    def rule(self) -> object:
        """All that decides a code."""
        rule = sorted(self._codes.items())
        return (rule, sorted(self._hash_codes.items())) if self.hashed else rule

    def code(self, text: str) -> int:
        key = level_key(text)
        if key in self._codes:
            return self._codes[key]
        if self.kind == BOOLEAN:
            flag = label_key(text)
            return self._codes[str(flag).lower()] if isinstance(flag, bool) else codes.TECHNICAL_ERROR
        if self.hashed:
            return self._hash_codes.get(level_hash(key), UNSEEN_LEVEL)
        return self._float_codes.get(key, UNSEEN_LEVEL)

    def describe(self, code: int) -> str:
        names, hidden = self.levels.get(code, []), len(self.hashed.get(code, ()))
        if names:
            others = len(names[_LEVELS_SHOWN:]) + hidden
            return mask_cards(", ".join(names[:_LEVELS_SHOWN])) + (f" or {others:,} more" if others else "")
        if hidden:
            return f"hashed level {code}" if hidden == 1 else f"one of {hidden:,} hashed levels ({code})"
        return "a level not seen before" if code == UNSEEN_LEVEL else codes.describe_code(code)

    def values(self) -> Floats:
        values = np.full(codes.CODES, np.nan)
        if self.kind != NOMINAL:
            values[sorted(self.levels)] = range(len(self.levels))
        return values

    @cached_property
    def _codes(self) -> dict[str, int]:
        known = {level_key(name): code for code, names in self.levels.items() for name in names}
        if self.kind == BOOLEAN:
            known = {
                word: known.get(str(flag).lower(), codes.TECHNICAL_ERROR) for word, flag in FLAGS.items()
            }
        return dict.fromkeys([""] if self.kind == NOMINAL else MISSING, codes.EMPTY) | known

    @cached_property
    def _hash_codes(self) -> dict[str, int]:
        return {digest: code for code, digests in self.hashed.items() for digest in digests}

    @cached_property
    def _float_codes(self) -> dict[str, int]:
        """Recipes of format 1 hold a 32-bit 9.99 as the level 9.989999771118164."""
        found = {}
        for key, code in self._codes.items():
            with suppress(ValueError):
                if key == repr(float(key)):
                    found[as_text(float(key))] = code
        return found


def level_hash(key: str) -> str:
    return hashlib.blake2b(key.encode(errors="replace"), digest_size=8, person=b"ccrwatch").hexdigest()


def date_style(unit: str, last_year: int) -> DateStyle:
    return DateStyle(None, DAY_MS, SERIAL_ORIGIN_MS) if unit == SERIAL else DateStyle(last_year=last_year)


Feature = Scale | Levels
