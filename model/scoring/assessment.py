"""What can be said of each record by itself: its score, what it is ranked by, and the rules that hit it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.jit import Floats
from ccrwatch.model.core.arithmetic import sigmoids
from ccrwatch.model.rules.rule_set import NO_RULE, SCORE, Decisions
from ccrwatch.model.scoring.exchange import NonFiniteError
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.model.scoring.money import log_losses
from ccrwatch.model.scoring.policy import LOSS


class Assessment(NamedTuple):
    logits: Floats
    scores: Floats
    values: Floats  # what the policy ranks by: the scores, or the expected losses
    levels: Floats  # the values on the scale of the budget's bins
    ruling: Decisions


def assess(model: Model, batch: Batch, logits: Floats) -> Assessment:
    if not np.isfinite(logits).all():
        raise NonFiniteError
    scores = sigmoids(logits)
    values, levels = scores, logits
    if model.policy.rank == LOSS:
        assert model.stakes
        values = scores * model.stakes.in_batch(batch)
        levels = log_losses(values)
    return Assessment(logits, scores, values, levels, _ruling(model, batch, scores))


def _ruling(model: Model, batch: Batch, scores: Floats) -> Decisions:
    rules, records = model.policy.rules, len(batch)
    if rules is None:
        none = np.zeros(records, np.bool_)
        return Decisions(np.full(records, NO_RULE), none, none, np.zeros((0, records), np.bool_))
    if (columns := model.columns) is None:
        return rules.decide(records, {SCORE: scores}, {})
    details = batch.details or columns.empty(records)
    numbers = columns.numbers(details, rules.number_columns) | {SCORE: scores}
    return rules.decide(
        records, numbers, {name: details.hashes[:, columns.text_places[name]] for name in rules.text_columns}
    )
