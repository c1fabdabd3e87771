"""How one column becomes a code, and what each code stands for."""

from __future__ import annotations

import math
import sys
from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ccrwatch.ingest import codes
from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.jit import Floats
from ccrwatch.ingest.tables.cells import FLAGS, MISSING, level_key
from ccrwatch.ingest.times import format_time

NUMERIC, DATE, RELATIVE_DATE = "numeric", "date", "relative date"
NOMINAL, ORDINAL, BOOLEAN = "nominal", "ordinal", "boolean"

UNSEEN_LEVEL = codes.ABOVE_MAXIMUM  # levels run from common to rare, and this one is rarer than all
_LEVELS_SHOWN = 3


@dataclass(frozen=True)
class Scale:
    """A column of numbers. A date counts days from 1970, and a relative date from the record's time."""

    column: str
    kind: str
    top_values: dict[int, float]  # by code
    bins: dict[int, float]  # by code: where each bin starts
    maximum: float  # where the last bin ends
    is_whole: bool = False
    unit: str = ""  # typed after each number, as in "12 kg"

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
        return self.top_values, self.bins, self.maximum, self.unit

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
            return codes.describe_code(code)
        return f"{text} days from the record" if self.kind == RELATIVE_DATE else f"{text} {self.unit}".strip()

    def values(self) -> Floats:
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

    def _format(self, value: float) -> str:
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

    def __post_init__(self) -> None:
        for code, names in self.levels.items():
            is_text = isinstance(names, list) and names and all(isinstance(name, str) for name in names)
            if not is_text or not codes.FIRST_BIN <= code <= codes.LAST_TOP_VALUE:
                raise ValueError(f"the levels of {self.column!r} are not lists of text under codes 1–210")

    @property
    def rule(self) -> object:
        """All that decides a code."""
        return sorted(self._codes.items())

    def code(self, text: str) -> int:
        unknown = codes.TECHNICAL_ERROR if self.kind == BOOLEAN else UNSEEN_LEVEL
        return self._codes.get(level_key(text), unknown)

    def describe(self, code: int) -> str:
        if code not in self.levels:
            return "a level not seen before" if code == UNSEEN_LEVEL else codes.describe_code(code)
        names = self.levels[code]
        more = f" or {len(names) - _LEVELS_SHOWN:,} more" if len(names) > _LEVELS_SHOWN else ""
        return ", ".join(names[:_LEVELS_SHOWN]) + more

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


Feature = Scale | Levels
