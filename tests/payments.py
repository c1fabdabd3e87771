"""Simulated card payments, and a model with entities and an amount that was fitted on their first half."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from tests.commands import ccrwatch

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
class Payments:
    folder: Path

    @staticmethod
    def simulate(folder):
        ccrwatch(
            "simulate", "-o", folder, "--records", 12_000, "--features", 1, "--days", 16, "--case-rate", 0.03
        )
        made = Payments(folder / "raw")
        history = [made.folder / "history.csv", "--labels", made.labels]
        roles = [
            "--id",
            "id",
            "--time",
            "time",
            "--entity",
            "card",
            "--entity",
            "terminal",
            "--amount",
            "amount",
        ]
        ccrwatch("recipe", *history, *roles, "-o", made.folder / "recipe.json")
        ccrwatch(
            "fit", *history, "--recipe", made.folder / "recipe.json", "--alerts-per-day", 6, "-o", made.model
        )
        (made.folder / "stolen.txt").write_text("\n".join(made.stolen))
        made.rules.write_text(RULES)
        return made

    table = property(lambda self: self.folder / "payments.csv")
    labels = property(lambda self: self.folder / "labels.csv")
    truth = property(lambda self: self.folder / "truth.csv")
    model = property(lambda self: self.folder / "payments.model")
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
