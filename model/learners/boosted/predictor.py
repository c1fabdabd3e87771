"""The part of the boosted learner that scores: a forest that never changes."""

from __future__ import annotations

from typing import ClassVar, Self

import numpy as np

from ccrwatch.ingest.jit import Bytes, Floats, Ints
from ccrwatch.model.core.learner import Explanation, State
from ccrwatch.model.learners.boosted.trees.forest import Forest, Scorer, blank_forest, trace


class BoostedPredictor:
    kind: ClassVar[str] = "boosted"

    def __init__(self, forest: Forest, columns: Ints, features: int) -> None:
        """The trees number the features by their place in `columns`."""
        self._forest, self._columns, self._features = forest, columns, features
        self._scorer = Scorer(forest, columns)

    @property
    def formulas(self) -> tuple[str, ...]:
        return ()

    def score(self, codes: Bytes) -> Floats:
        if codes.shape[1] < self._features:
            raise ValueError(f"records have {codes.shape[1]} features, not {self._features}")
        return self._scorer(codes)

    def explain(self, codes: Bytes) -> Explanation:
        by_column, by_feature = np.zeros(len(self._columns)), np.zeros(self._features)
        base = trace(self._forest, codes[self._columns], by_column, np.empty(self._forest.trees, np.int64))
        by_feature[self._columns] = by_column
        return Explanation(base, by_feature, np.zeros(0))

    def state(self) -> State:
        forest = self._forest._asdict()
        del forest["support"]  # only learning needs it
        return {"forest": forest, "columns": self._columns, "features": self._features}

    @classmethod
    def restore(cls, state: State) -> Self:
        try:
            forest = blank_forest(len(state["forest"]["splits"]))._replace(**state["forest"])
            columns, features = state["columns"], state["features"]
            if columns.dtype != np.int64 or ((columns < 0) | (columns >= features)).any():
                raise ValueError("it uses a feature that records do not have")
            forest.check(len(columns))
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"it is not a boosted predictor's state: {error}") from error
        return cls(forest, columns, features)
