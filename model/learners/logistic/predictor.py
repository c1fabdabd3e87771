"""Scoring with a logistic model on generated features."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import ClassVar, Self

import numpy as np

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Bytes, Floats, kernel
from ccrwatch.model.core.learner import Explanation, State
from ccrwatch.model.formulas.file import from_json
from ccrwatch.model.formulas.program import Program
from ccrwatch.model.formulas.words import words

_BLOCK_ROWS = 2048  # their values stay in the cache
_MOST_INPUT = 1000.0  # far beyond history's values, yet small enough for any sum


@dataclass(frozen=True, eq=False)
class FeaturePredictor:
    kind: ClassVar[str] = "features"

    features_json: str
    slots: int
    means: Floats
    scales: Floats  # an input is (value − mean) × scale
    weights: Floats  # the intercept first

    @cached_property
    def formulas(self) -> tuple[str, ...]:
        return _compiled(self.features_json)[1]

    def score(self, codes: Bytes) -> Floats:
        logits = np.empty(len(codes))
        for first in range(0, len(codes), _BLOCK_ROWS):
            block = slice(first, first + _BLOCK_ROWS)
            logits[block] = self._standardise(self._program.evaluate(codes[block]))
        return logits

    def inputs(self, codes: Bytes) -> Floats:
        """[feature, record]"""
        values = self._program.evaluate(codes)
        self._standardise(values)
        return values

    def explain(self, codes: Bytes) -> Explanation:
        values = self._program.evaluate(codes[None])
        inputs = values.copy()
        self._standardise(inputs)
        contributions = np.concatenate([np.zeros(self.slots), self.weights[1:] * inputs[:, 0]])
        return Explanation(float(self.weights[0]), contributions, values[:, 0])

    def state(self) -> State:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def restore(cls, state: State) -> Self:
        try:
            predictor = cls(**state)
            count, arrays = len(predictor.formulas), (predictor.means, predictor.scales, predictor.weights)
            shapes = [array.shape for array in arrays]
            if shapes != [(count,), (count,), (count + 1,)] or predictor._program.slots > predictor.slots:
                raise ValueError("its weights do not fit its features")
        except (InputError, TypeError, AttributeError) as error:
            raise ValueError(str(error)) from error
        if not all(np.isfinite(array).all() for array in arrays):
            raise ValueError("its numbers are not finite")
        return predictor

    @cached_property
    def _program(self) -> Program:
        return _compiled(self.features_json)[0]

    def _standardise(self, values: Floats) -> Floats:
        return _standardise_and_score(values, self.means, self.scales, self.weights)


@lru_cache(maxsize=8)
def _compiled(features_json: str) -> tuple[Program, tuple[str, ...]]:
    """The program and the formulas in words. Every update of a model has the same features."""
    features = from_json(features_json).features
    return Program(features), tuple(words(feature.tree) for feature in features)


@kernel
def _standardise_and_score(values: Floats, means: Floats, scales: Floats, weights: Floats) -> Floats:
    """Turn values[feature, record] into inputs, in place, and return the logits."""
    logits = np.full(values.shape[1], weights[0])
    for feature in range(len(values)):
        mean, scale, weight, column = means[feature], scales[feature], weights[feature + 1], values[feature]
        for row in range(len(logits)):
            column[row] = min(max((column[row] - mean) * scale, -_MOST_INPUT), _MOST_INPUT)
            logits[row] += weight * column[row]
    return logits
