"""Load a model, and score frames with it."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import timedelta
from functools import cached_property

import numpy as np
import polars as pl

from ccrwatch.arguments import MESSAGES, Data, File, duration_ms_of, frame_of, path_of, paths_of, reading
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.frames import Frame, as_table, is_frame, is_pandas
from ccrwatch.ingest.jit import Floats
from ccrwatch.ingest.labels import read_labels
from ccrwatch.ingest.recipe import rules
from ccrwatch.ingest.recipe.encoding import Settings
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.table_records import Rows, columns_for_codes, rows_of
from ccrwatch.model.core.arithmetic import sigmoids
from ccrwatch.model.core.learner import Predictor
from ccrwatch.model.scoring import fitted
from ccrwatch.model.scoring.reasons import account_of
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

    def score(
        self,
        frame: Frame | File,
        labels: Data | None = None,
        *,
        recipe: Recipe | File | None = None,
        label_delay: str | timedelta = "5d",
    ) -> Floats:
        """The chance that each row is a case, in the frame's order.

        The frame is pandas's or polars's, or a table's path. It needs only the recipe's features.

        If the recipe has entities, the frame also needs them and the time. Their history starts empty and
        is built from the frame's own rows in time order, so include some weeks before the rows that matter.
        `labels`, or else the recipe's label column, give it each case from the time of its label.

        >>> frame = pl.DataFrame({"amount": [20.0, 900.0], "shop": ["food", "gold"], "age": [40, None]})
        >>> (ccrwatch.load("bank.model").score(frame) > 0.2).tolist()
        [False, True]
        """
        places, logits = [np.zeros(0, np.int64)], [np.zeros(0)]
        for rows in self._rows(frame, self._with(recipe), labels, label_delay):
            places.append(rows.places)
            logits.append(self._predictor.score(rows.batch.codes))
        return sigmoids(np.concatenate(logits))[np.argsort(np.concatenate(places), kind="stable")]

    def explain(
        self,
        frame: Frame | File,
        labels: Data | None = None,
        *,
        recipe: Recipe | File | None = None,
        label_delay: str | timedelta = "5d",
    ) -> Frame:
        """The reasons that an alert would give, up to five for each row, as a frame of the same library.

        `row` counts from 0, `rank` from 1, and `contribution` is in log-odds. History is as in `score`.

        >>> frame = pl.DataFrame({"amount": [900.0], "shop": ["gold"], "age": [40]})
        >>> reasons = ccrwatch.load("bank.model").explain(frame)
        >>> reasons.columns
        ['row', 'score', 'rank', 'feature', 'value', 'contribution']
        >>> reasons["feature"].to_list()[:2]
        ['amount', 'shop']
        """
        model, predictor = self._with(recipe), self._predictor
        tables = [pl.DataFrame(schema=_REASON_COLUMNS)]
        for places, batch in self._rows(frame, model, labels, label_delay):
            scores = sigmoids(predictor.score(batch.codes)).tolist()
            reasons = [
                (place, scores[row], rank, each["feature"], each["value"], each["contribution"])
                for row, place in enumerate(places.tolist())
                for rank, each in enumerate(account_of(batch, row, model, predictor).reasons, 1)
            ]
            tables.append(pl.DataFrame(reasons, _REASON_COLUMNS, orient="row"))
        return frame_of(pl.concat(tables).sort("row", "rank"), is_pandas(frame))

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

    def _rows(
        self, frame: Frame | File, model: fitted.Model, labels: Data | None, label_delay: str | timedelta
    ) -> Iterator[Rows]:
        if (recipe := model.recipe) is None:
            raise InputError(f"{self.name}: it carries no recipe to encode a table by; give it as recipe=")
        notes: list[str] = []
        with reading() as scratch:
            if is_frame(frame):
                optional = filter(None, (recipe.id_column, recipe.label_column) if recipe.history else ())
                path = scratch.enter_context(
                    as_table(frame, "frame", columns_for_codes(recipe), list(optional))
                )
            else:
                path = path_of(frame, "what is not a pandas or polars frame")
            given = None if labels is None else read_labels(paths_of(labels, "labels", scratch))
            yield from rows_of(
                path, recipe, Settings(labels=given, label_delay_ms=duration_ms_of(label_delay)), notes
            )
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
