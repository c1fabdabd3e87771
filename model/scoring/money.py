"""What a record puts at stake, and the loss to expect from it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.jit import Bytes, Floats, kernel
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.model.core.arithmetic import log
from ccrwatch.model.core.statistics import Statistics

_LEAST_LOSS = 1e-300  # so that an amount of 0 has a logarithm


def money_of(amounts: Floats) -> Floats:
    """For totals. A negative amount counts by its size, and an empty one as nothing."""
    return np.where(np.isfinite(amounts), np.abs(amounts), 0.0)


class Stakes(NamedTuple):
    """For ranking. A negative amount counts by its size, and an empty one as the history's median."""

    feature: int  # the amount's
    by_code: Floats

    def in_codes(self, codes: Bytes) -> Floats:
        return self.by_code[codes[:, self.feature]]

    def in_batch(self, batch: Batch) -> Floats:
        """A record that came without its real amount goes by its code."""
        if batch.details is None:
            return self.in_codes(batch.codes)
        amounts = batch.details.amounts
        return np.where(np.isfinite(amounts), np.abs(amounts), self.in_codes(batch.codes))


def stakes_of(recipe: Recipe | None, statistics: Statistics) -> Stakes | None:
    """None for a model without an amount."""
    if recipe is None or recipe.amount not in recipe.feature_names[: statistics.features]:
        return None
    feature = recipe.feature_names.index(recipe.amount)
    sizes = np.abs(recipe.values(feature))
    known = np.argsort(sizes, kind="stable")[: np.count_nonzero(np.isfinite(sizes))]
    reached = np.cumsum(statistics.counts[feature, known])
    median = sizes[known[reached.searchsorted(reached[-1] / 2)]]
    return Stakes(feature, np.where(np.isfinite(sizes), sizes, median))


@kernel
def log_losses(losses: Floats) -> Floats:
    """The budget counts these in the bins that otherwise hold logits."""
    logs = np.empty(len(losses))
    for row in range(len(losses)):
        logs[row] = log(max(losses[row], _LEAST_LOSS))
    return logs
