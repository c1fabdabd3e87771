"""The part of the boosted learner that scores: an ensemble that never changes."""

from __future__ import annotations

from typing import ClassVar, Self

import numpy as np

from ccrwatch.ingest.jit import Bytes, Floats, Ints
from ccrwatch.model.core.learner import Explanation, State
from ccrwatch.model.learners.boosted.ensemble import Ensemble, Evaluator


class BoostedPredictor:
    kind: ClassVar[str] = "boosted"

    def __init__(self, model: Ensemble, columns: Ints, features: int) -> None:
        """The model numbers the features by their place in `columns`."""
        self._model, self._columns, self._features = model, columns, features
        self._evaluator = Evaluator(model, columns)

    @property
    def formulas(self) -> tuple[str, ...]:
        return ()

    def score(self, codes: Bytes) -> Floats:
        if codes.shape[1] < self._features:
            raise ValueError(f"records have {codes.shape[1]} features, not {self._features}")
        return self._evaluator(codes)

    def explain(self, codes: Bytes) -> Explanation:
        base, contributions = self._evaluator.explain(codes[: self._features])
        return Explanation(base, contributions, np.zeros(0))

    def state(self) -> State:
        return self._model.state() | {"columns": self._columns, "features": self._features}

    @classmethod
    def restore(cls, state: State) -> Self:
        try:
            columns, features = state["columns"], state["features"]
            check_columns(columns, features)
            return cls(Ensemble.restore(state, len(columns)), columns, features)
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"it is not a boosted predictor's state: {error}") from error


def check_columns(columns: Ints, features: int) -> None:
    if columns.dtype != np.int64 or columns.ndim != 1 or ((columns < 0) | (columns >= features)).any():
        raise ValueError("it uses a feature that records do not have")
