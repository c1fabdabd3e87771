"""Samples that depend on the ids alone."""

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.batch import Batch, id_keys
from ccrwatch.ingest.jit import Bytes, Floats
from ccrwatch.model.core.arithmetic import uniforms

_SAMPLE_RECORDS = 4096
_SALT = 0x5A3D1E  # the budget draws on the same ids


def id_draws(ids: NDArray[np.bytes_]) -> Floats:
    """A number in [0, 1) for each id."""
    return uniforms(id_keys(ids) ^ np.uint64(_SALT))


class HashSample:
    """The records whose ids draw the lowest numbers: a uniform sample that no cut of the input changes."""

    def __init__(self, features: int) -> None:
        self._draws = [np.zeros(0)]
        self._codes = [np.zeros((0, features), np.uint8)]
        self._bar, self._held = 1.0, 0

    def add(self, batch: Batch) -> None:
        draws = id_draws(batch.ids)
        if len(rows := np.flatnonzero(draws < self._bar)):
            self._draws.append(draws[rows])
            self._codes.append(batch.codes[rows])
            self._held += len(rows)
        if self._held > 1.25 * _SAMPLE_RECORDS:
            self._thin()

    def codes(self) -> Bytes:
        self._thin()
        return self._codes[0]

    def _thin(self) -> None:
        draws = np.concatenate(self._draws)
        kept = np.argsort(draws, kind="stable")[:_SAMPLE_RECORDS]
        self._draws, self._codes, self._held = [draws[kept]], [np.concatenate(self._codes)[kept]], len(kept)
        if self._held == _SAMPLE_RECORDS:
            self._bar = draws[kept[-1]]
