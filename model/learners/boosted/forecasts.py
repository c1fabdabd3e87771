"""Forecasts: the logits that each part of the model gave a record before it learned from it.

Trees learn their own cases by heart, so only forecasts show how good each part really is.
They are stored as three more codes after the record's own.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.jit import Bytes, Flags, Floats, Ints, kernel
from ccrwatch.model.core.learner import State
from ccrwatch.model.learners.boosted.ensemble import NO_TREES, Ensemble, Evaluator
from ccrwatch.model.learners.boosted.linear import Linear
from ccrwatch.model.learners.boosted.trees.forest import Forest

PARTS = 3
NO_FORECAST = 0
_LOWEST_LOGIT, _CODES_PER_LOGIT = -24.0, 8


class Parts(NamedTuple):
    """Three whole models of the same records."""

    forest: Forest
    strong_ridge: Linear
    weak_ridge: Linear  # on the same features

    def state(self) -> State:
        return {name: part._asdict() for name, part in self._asdict().items()}

    @staticmethod
    def restore(state: State, features: int) -> Parts:
        parts = Parts(
            Forest(**state["forest"]), Linear(**state["strong_ridge"]), Linear(**state["weak_ridge"])
        )
        for part in parts:
            part.check(features)
        return parts


class Forecaster:
    def __init__(self, parts: Parts, features: int) -> None:
        models = (
            Ensemble(parts.forest),
            Ensemble(NO_TREES, parts.strong_ridge),
            Ensemble(NO_TREES, parts.weak_ridge),
        )
        self._evaluators = [Evaluator(model, np.arange(features)) for model in models]

    def fill_in(self, codes: Bytes) -> None:
        """Write the forecasts into the rows' last columns."""
        for column, evaluator in enumerate(self._evaluators, codes.shape[1] - PARTS):
            _encode(evaluator(codes), codes, column)


def has_forecast(codes: Bytes) -> Flags:
    return np.asarray(codes[:, -1] != NO_FORECAST)


def forecast_logits(codes: Bytes, rows: Ints) -> Floats:
    """[row, part]"""
    return _LOWEST_LOGIT + (codes[rows, -PARTS:] + 0.5) / _CODES_PER_LOGIT


@kernel
def _encode(logits: Floats, codes: Bytes, column: int) -> None:
    for row in range(len(logits)):
        code = (logits[row] - _LOWEST_LOGIT) * _CODES_PER_LOGIT
        codes[row, column] = int(min(max(code, NO_FORECAST + 1), 255))
