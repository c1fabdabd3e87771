"""From a table to a backtest in one go: a recipe and a model from its first part, judged on the rest."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from ccrwatch.ingest.bounds import Range
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.labels import read_labels
from ccrwatch.ingest.recipe.choices import Choices
from ccrwatch.ingest.recipe.learning import learn_recipe
from ccrwatch.worker.jobs.backtest.job import backtest
from ccrwatch.worker.jobs.backtest.options import BacktestOptions
from ccrwatch.worker.jobs.fitting import Fit, FitOptions, fit
from ccrwatch.worker.jobs.history import History, Messages
from ccrwatch.worker.reports.backtest.outputs import Outputs
from ccrwatch.worker.reports.backtest.results.detection import Json


class Trial(NamedTuple):
    fit: Fit
    results: Json


def try_table(
    history: History,
    choices: Choices,
    fitting: FitOptions,
    judging: BacktestOptions,
    outputs: Outputs,
    name: str,
    messages: Messages,
) -> Trial:
    """`history` ends where the backtest begins. The results call the model `name`."""
    table, recipe = history.paths[0], history.given_recipe()
    if not history.is_table:
        raise InputError(f"{table}: not a CSV or Parquet table; for .ccr files, use `fit` and `backtest`")
    if not (history.labels or (recipe or choices).label_column):
        raise InputError(
            "name the cases: --label COL for a column of the table, or --labels for a file of ids"
        )
    if history.labels and not (recipe or choices).id_column:
        raise InputError("--labels needs --id, the column that holds the labelled ids")
    history, labels = replace(history, label_delay_ms=fitting.label_delay_ms), read_labels(history.labels)
    if recipe is None:
        choices = replace(choices, bounds=Range(history.start, history.stop))
        recipe, _, notes, _ = learn_recipe(
            table, choices, labels if history.labels else None, fitting.label_delay_ms
        )
        for note in notes:
            messages.note(note)
        messages = messages.without(notes)
    records = history.read_table(messages, [recipe], labels, details=bool(fitting.policy.rules))
    if Range(history.stop).positions_among(records.times_ms)[0] == records.records:
        raise InputError(f"{table}: no row is left after --to to judge the model on")
    history = replace(history, recipe=recipe, records=records)
    fitted = fit(history, fitting, messages)
    rest = replace(history, start=None if fitting.holdout else history.stop, stop=None)
    return Trial(fitted, backtest(rest, {name: fitted.model}, judging, outputs, messages))
