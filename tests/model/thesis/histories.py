"""Data drawn from the model itself, so that the right answers are known."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.model.core.objective import CASE, UNLABELLED
from ccrwatch.model.core.statistics import StatisticsBuilder
from ccrwatch.model.core.training import Examples, TrainingSet


class Stream(NamedTuple):
    codes: np.ndarray
    f: np.ndarray
    is_case: np.ndarray
    labelled: np.ndarray


def draw_labels(codes, f, c, rng):
    is_case = rng.random(len(f)) < f
    return Stream(codes, f, is_case, is_case & (rng.random(len(f)) < c))


def saturating(records, c, seed, features=3, link=special.expit, slope=0.15, middle=180):
    """The first feature drives f from 0 to nearly 1; the others are noise."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(1, 201, (records, features), dtype=np.uint8)
    return draw_labels(codes, link(slope * (codes[:, 0] - float(middle))), c, rng)


def history_of(stream, case_types=None, sampled=1.0, status=None, label_delay_ms=DAY_MS):
    if status is None:
        status = np.where(stream.labelled, CASE, UNLABELLED)
    if case_types is None:
        case_types = np.zeros(len(status), "S2")
    rows = np.flatnonzero(stream.labelled | (np.random.default_rng(0).random(len(status)) < sampled))
    columns = (
        rows.astype(np.uint64),
        rows,
        stream.codes[rows],
        status[rows].astype(np.int8),
        case_types[rows],
    )
    builder = StatisticsBuilder(stream.codes.shape[1])
    builder.add(columns[2])

    def read():
        for start in range(0, len(rows), 4096):
            yield Examples(*(column[start : start + 4096] for column in columns))

    cases = int(stream.labelled.sum())
    return TrainingSet(read, builder.build(), len(rows), cases, 0, len(status), 1 / sampled, label_delay_ms)


def thesis_example(records, features, share, intercept, weight, seed):
    """Selman (2015), §4.2: booleans; the first two hold for `share` of records and make the cases."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(201, 203, (records, features), dtype=np.uint8)
    traits = rng.random((records, 2)) < share
    codes[:, :2] = 201 + traits
    return draw_labels(codes, special.expit(intercept + weight * traits.sum(axis=1)), 0.9, rng)
