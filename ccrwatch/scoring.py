"""Load a model, and score frames with it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl

from ccrwatch.arguments import MESSAGES, File, frame_of, path_of, reading
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.frames import Frame, as_table, is_frame, is_pandas
from ccrwatch.ingest.jit import Bytes, Floats
from ccrwatch.ingest.recipe import rules
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.table_records import codes_by_row, columns_for_codes
from ccrwatch.model.core.arithmetic import sigmoids
from ccrwatch.model.core.learner import Predictor
from ccrwatch.model.scoring import fitted
from ccrwatch.model.scoring.reasons import account_for
from ccrwatch.worker.jobs.model_files import describe, read_model, with_recipe, write_model

_REASON_COLUMNS = {
    "row": int,
    "score": float,
    "rank": int,
    "feature": str,
    "value": str,
    "contribution": float,
}


class Model:
    """A fitted model, from `load` or `fit`. Scoring never changes it. Printing it describes it.

    >>> model = ccrwatch.load("bank.model")
    >>> print(model)
    model      ...
    method     default; c = ...
    """

    def __init__(self, stored: fitted.Model, name: str | None = None, summary: str | None = None) -> None:
        self.stored, self.name, self._summary = stored, name or stored.id, summary

    def __repr__(self) -> str:
        return self._summary or describe(self.stored)

    @property
    def id(self) -> str:
        """As events and `ccrwatch status` name it."""
        return self.stored.id

    @property
    def features(self) -> list[str]:
        return list(self.stored.feature_names)

    @property
    def recipe(self) -> Recipe | None:
        return self.stored.recipe

    def score(self, frame: Frame | File, *, recipe: Recipe | File | None = None) -> Floats:
        """The chance that each row is a case, in the frame's order.

        The frame is pandas's or polars's, or a table's path. It needs only the recipe's features.

        >>> frame = pl.DataFrame({"amount": [20.0, 900.0], "shop": ["food", "gold"], "age": [40, None]})
        >>> (ccrwatch.load("bank.model").score(frame) > 0.2).tolist()
        [False, True]
        """
        blocks = self._codes(frame, self._with(recipe))
        return sigmoids(np.concatenate([np.zeros(0), *map(self._predictor.score, blocks)]))

    def explain(self, frame: Frame | File, *, recipe: Recipe | File | None = None) -> Frame:
        """The reasons that an alert would give, up to five for each row, as a frame of the same library.

        `row` counts from 0, `rank` from 1, and `contribution` is in log-odds.

        >>> frame = pl.DataFrame({"amount": [900.0], "shop": ["gold"], "age": [40]})
        >>> reasons = ccrwatch.load("bank.model").explain(frame)
        >>> reasons.columns
        ['row', 'score', 'rank', 'feature', 'value', 'contribution']
        >>> reasons["feature"].to_list()[:2]
        ['amount', 'shop']
        """
        model, predictor = self._with(recipe), self._predictor
        tables, first = [pl.DataFrame(schema=_REASON_COLUMNS)], 0
        for block in self._codes(frame, model):
            scores = sigmoids(predictor.score(block)).tolist()
            reasons = [
                (first + row, scores[row], rank, each["feature"], each["value"], each["contribution"])
                for row, codes in enumerate(block)
                for rank, each in enumerate(
                    account_for(predictor.explain(codes), codes, model, predictor.formulas).reasons, 1
                )
            ]
            tables.append(pl.DataFrame(reasons, _REASON_COLUMNS, orient="row"))
            first += len(block)
        return frame_of(pl.concat(tables), is_pandas(frame))

    def save(self, path: File) -> None:
        """Write the file that the commands take.

        >>> model = ccrwatch.load("bank.model")
        >>> model.save("copy.model")
        >>> ccrwatch.load("copy.model").id == model.id
        True
        """
        with reading():
            write_model(self.stored, path_of(path, "path"))

    @cached_property
    def _predictor(self) -> Predictor:
        return self.stored.new_learner().predictor

    def _with(self, recipe: Recipe | File | None) -> fitted.Model:
        if recipe is None:
            return self.stored
        return with_recipe(
            self.stored, recipe if isinstance(recipe, Recipe) else read_recipe(recipe), self.name
        )

    def _codes(self, frame: Frame | File, model: fitted.Model) -> Iterator[Bytes]:
        if model.recipe is None:
            raise InputError(f"{self.name}: it carries no recipe to encode a table by; give it as recipe=")
        notes: list[str] = []
        with reading() as scratch:
            if is_frame(frame):
                path = scratch.enter_context(as_table(frame, "frame", columns_for_codes(model.recipe)))
            else:
                path = path_of(frame, "what is not a pandas or polars frame")
            yield from codes_by_row(path, model.recipe, notes)
        for note in notes:
            MESSAGES.note(note)


def load(path: File, recipe: Recipe | File | None = None) -> Model:
    """Read a model file. One that carries no recipe needs `recipe` to score frames.

    >>> ccrwatch.load("bank.model").recipe.label_column
    'is_fraud'
    """
    with reading():
        model = Model(read_model(path_of(path, "path")), str(path))
    return Model(model._with(recipe), model.name)


def read_recipe(path: File) -> Recipe:
    """Read the binning rules that `ccrwatch recipe` wrote.

    >>> recipe = ccrwatch.read_recipe("recipe.json")
    >>> recipe.feature_names
    ['amount', 'shop', 'age']
    >>> recipe.encode_row({"amount": 20, "shop": "food", "age": 40}, "tx1", "2025-03-01")[:3]
    b'tx1'
    """
    with reading():
        return rules.read_recipe(path_of(path, "recipe"))
