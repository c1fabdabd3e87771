"""Labelled history, as every method's `fit` sees it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.jit import Bytes, Ints, Keys
from ccrwatch.model.core.statistics import Statistics

Status = NDArray[np.int8]  # UNLABELLED, CASE or CLEARED


class Examples(NamedTuple):
    keys: Keys
    times_ms: Ints
    codes: Bytes  # as wide as the statistics
    status: Status
    case_types: NDArray[np.bytes_]  # empty unless a case has a type


@dataclass(frozen=True)
class TrainingSet:
    read: Callable[[], Iterator[Examples]]  # each call is a new pass; it may not fit in memory
    statistics: Statistics
    records: int
    cases: int  # at least one, and fewer than `records`
    start_ms: int
    end_ms: int
    unlabelled_weight: float  # the real records that an unlabelled one stands for: 1 / sampled
    label_delay_ms: int  # the median wait for a case's label
    # Labels that came after this are left out, so the latest records' are incomplete. None: all have come.
    labels_until_ms: int | None = field(default=None, kw_only=True)
