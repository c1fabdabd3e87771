"""A model's alert policy, changed by what the user asks for."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.model.scoring.policy import SCORE, Policy


@dataclass(frozen=True)
class PolicyOptions:
    """What is None stays as the model has it."""

    alerts_per_day: float | None = None
    threshold: float | None = None
    zone: str | None = None

    def __post_init__(self) -> None:
        if self.alerts_per_day is not None and self.threshold is not None:
            raise InputError("give --alerts-per-day or --threshold, not both")
        self._with_plain_options(Policy())  # before any long work

    def applied_to(self, before: Policy, recipe: Recipe | None) -> Policy:
        return self._with_plain_options(before)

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
            return policy
        except ValueError as error:
            raise InputError(str(error)) from None
