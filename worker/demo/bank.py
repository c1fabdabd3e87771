"""A simulated bank: a past to fit on and to warm with, and payments that are still to come."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import dropwhile, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from ccrwatch.ingest.labels import read_labels, write_labels
from ccrwatch.ingest.recipe.choices import Choices
from ccrwatch.ingest.recipe.encoding import Settings
from ccrwatch.ingest.recipe.learning import learn_recipe
from ccrwatch.ingest.simulator import Simulation
from ccrwatch.ingest.simulator.payments import Payments, payments
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.admin.promotion import promote
from ccrwatch.worker.admin.warming import warm
from ccrwatch.worker.jobs.fitting import FitOptions, fit
from ccrwatch.worker.jobs.history import History, Messages
from ccrwatch.worker.jobs.policy import PolicyOptions
from ccrwatch.worker.kafka.feeds import Feeds

PAYMENTS_A_DAY, PAST_DAYS, REVIEWS_A_DAY = 1000, 30, 12

_CASE_RATE = 0.01
_CHOICES = Choices(
    id_column="id",
    time_column="time",
    entities=("card", "terminal"),
    amount="amount",
    carry=("merchant", "category", "country", "channel"),
)
_SILENT = Messages(lambda _: None, lambda _: None)


def simulated_bank(live_days: int, seed: int = 0) -> Simulation:
    days = PAST_DAYS + live_days
    return Simulation(days * PAYMENTS_A_DAY, 1, days, seed, _CASE_RATE, history_share=PAST_DAYS / days)


def launch(bank: Simulation, feeds: Feeds) -> Model:
    """What `recipe`, `fit`, `promote` and `warm` do, on the bank's past."""
    past = list(takewhile(lambda part: not part.is_live, payments(bank)))
    with TemporaryDirectory(prefix="ccrwatch-demo-") as scratch:
        table, cases = Path(scratch, "payments.csv"), Path(scratch, "labels.csv")
        with_text_times(pl.concat(part.frame for part in past)).write_csv(table)
        write_labels(cases, (label for part in past for label in part.labels))
        labels = read_labels([cases])
        history = History([table], [cases], learn_recipe(table, _CHOICES, labels).recipe)
        model = fit(history, FitOptions(policy=PolicyOptions(REVIEWS_A_DAY)), _SILENT).model
        promote(model, feeds)
        warm(feeds, table, Settings(labels=labels))
    return model


def live_payments(bank: Simulation) -> Iterator[Payments]:
    return dropwhile(lambda part: not part.is_live, payments(bank))


def with_text_times(frame: pl.DataFrame) -> pl.DataFrame:
    """As the bank writes payments, in its files and its events alike."""
    return frame.with_columns(pl.col("time").dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ"), pl.col("amount").round(2))
