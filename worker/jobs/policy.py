"""A model's alert policy, changed by what the user asks for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.history import hash_texts
from ccrwatch.ingest.recipe.details import DetailColumns
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.model.rules.rule_set import RuleSet
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.model.scoring.policy import LOSS, SCORE, Policy


@dataclass(frozen=True)
class PolicyOptions:
    """What is None stays as the model has it."""

    alerts_per_day: float | None = None
    threshold: float | None = None
    zone: str | None = None
    rank: str | None = None
    rules: Path | None = None

    def __post_init__(self) -> None:
        if self.alerts_per_day is not None and self.threshold is not None:
            raise InputError("give --alerts-per-day or --threshold, not both")
        self._with_plain_options(Policy())  # before any long work

    def applied_to(self, before: Policy, recipe: Recipe | None) -> Policy:
        policy = self._with_plain_options(before)
        if policy.rank == LOSS and not (recipe and recipe.amount):
            raise InputError("--rank loss needs an amount: fit with a recipe from `ccrwatch recipe --amount`")
        return replace(policy, rules=_rules_in(self.rules, recipe)) if self.rules else policy

    def for_model(self, model: Model) -> Policy:
        policy = self.applied_to(model.policy, model.recipe)
        if policy.rank == LOSS and model.loss_shares is None:
            raise InputError(
                "--rank loss needs a model that was fitted with its --recipe at hand; fit it again"
            )
        return policy

    def _with_plain_options(self, policy: Policy) -> Policy:
        try:
            policy = replace(policy, zone=self.zone or policy.zone)
        except (KeyError, ValueError, OSError):
            raise InputError(f"--zone {self.zone!r} is not a time zone such as Europe/Amsterdam") from None
        try:
            if self.alerts_per_day is not None:
                policy = replace(policy, alerts_per_day=float(self.alerts_per_day), threshold=None)
            elif self.threshold is not None:
                policy = replace(policy, threshold=float(self.threshold), rank=SCORE)
            return replace(policy, rank=self.rank or policy.rank)
        except ValueError as error:
            raise InputError(str(error)) from None


def _rules_in(path: Path, recipe: Recipe | None) -> RuleSet | None:
    """Without a recipe, rules have the score alone. A file with no rule takes a model's rules away."""
    from ccrwatch.worker.jobs.rule_files import read_rules  # it loads polars

    columns = DetailColumns(recipe) if recipe else None
    rules = (
        read_rules(path, columns.kinds, columns.hash_texts) if columns else read_rules(path, {}, hash_texts)
    )
    return rules if rules.names else None
