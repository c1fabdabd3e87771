"""What a backtest is asked for."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.verdict import DEFAULT_LABEL_DELAY_MS
from ccrwatch.worker.jobs.policy import PolicyOptions
from ccrwatch.worker.settings import Settings

MOST_PARTITIONS = 1024


def parse_offsets(text: str) -> tuple[int | None, slice]:
    typed = re.fullmatch(r"(?:([0-9]{1,9}):)?([0-9]{0,18})-([0-9]{0,18})", text.replace(" ", ""))
    if not typed or (typed[3] and int(typed[2] or 0) >= int(typed[3])):
        raise InputError(f"{text!r} is not a range of offsets such as 1000-5000, 1000- or 3:1000-5000")
    return int(typed[1]) if typed[1] else None, slice(int(typed[2] or 0), int(typed[3]) if typed[3] else None)


@dataclass(frozen=True)
class Topic:
    name: str
    settings: Settings
    offsets: Mapping[int | None, slice] = field(default_factory=dict)  # those under None are for all


@dataclass(frozen=True)
class BacktestOptions:
    topic: Topic | None = None  # in place of the history's files
    truth: Sequence[Path] = ()
    partitions: int | None = None
    frozen: bool = False
    in_sample: bool = False
    policy: PolicyOptions = field(default_factory=PolicyOptions)
    label_delay_ms: int = DEFAULT_LABEL_DELAY_MS
    sampled: float = 1.0
    threads: int | None = None
    explains: bool = False  # also work out what only the report shows
    compares: bool = True  # also run each model frozen, and by its other ranking
    name: str | None = None  # of the records, if their path would mean nothing
