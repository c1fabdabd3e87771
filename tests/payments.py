"""Simulated card payments, and a model with entities and an amount that was fitted on their first half."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from tests.commands import ccrwatch

ENTITIES = ("card", "terminal")
RULES = """
[lists]
stolen = "stolen.txt"

[[rule]]
name = "stolen <card>"
always = "card in stolen"

[[rule]]
name = "large"
always = "amount > 400 and card_count_1d >= 0"

[[rule]]
name = "small online"
never = "amount <= 9.99 and channel == 'online'"
"""


@dataclass(eq=False)
class SimulatedPayments:
    folder: Path

    @classmethod
    def of(cls, folder, *options):
        ccrwatch("simulate", "-o", folder, *options)
        return cls(folder / "raw")

    table = property(lambda self: self.folder / "payments.csv")
    labels = property(lambda self: self.folder / "labels.csv")
    past = property(lambda self: [self.folder / "history.csv", "--labels", self.labels])

    def fit(self, name, *entities, alerts_per_day=20):
        model = self.folder / name
        recipe, roles = model.with_suffix(".json"), ["--id", "id", "--time", "time", "--amount", "amount"]
        ccrwatch("recipe", *self.past, *roles, *(f"--entity={each}" for each in entities), "-o", recipe)
        ccrwatch("fit", *self.past, "--recipe", recipe, "--alerts-per-day", alerts_per_day, "-o", model)
        return model


class Payments(SimulatedPayments):
    @staticmethod
    def simulate(folder):
        made = Payments.of(folder, "--records", 12_000, "--features", 1, "--days", 16, "--case-rate", 0.03)
        made.fit(made.model.name, *ENTITIES, alerts_per_day=6)
        (made.folder / "stolen.txt").write_text("\n".join(made.stolen))
        made.rules.write_text(RULES)
        return made

    truth = property(lambda self: self.folder / "truth.csv")
    model = property(lambda self: self.folder / "payments.model")
    recipe = property(lambda self: self.model.with_suffix(".json"))
    rules = property(lambda self: self.folder / "rules.toml")

    @cached_property
    def live(self):
        """With each row's `day`, and whether it is a `case`."""
        rows = pl.read_csv(self.folder / "live.csv", schema_overrides={"card": pl.String})
        cases = pl.read_csv(self.truth)["id"].to_list()
        return rows.with_columns(day=pl.col("time").str.slice(0, 10), case=pl.col("id").is_in(cases))

    @property
    def stolen(self):
        return self.live.filter("case")["card"].unique(maintain_order=True).to_list()[:6]
