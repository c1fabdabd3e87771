"""From a trained learner to a model: measure its scores, and say what a user should know of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.batch import DAY_MS, id_key
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Floats
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.model.core.learner import Learner
from ccrwatch.model.core.objective import CASE, UNLABELLED
from ccrwatch.model.core.training import Examples
from ccrwatch.model.evaluation.ranks import Ranking
from ccrwatch.model.scoring.budget import BINS, Policy, count_logits
from ccrwatch.model.scoring.fitted import Model, Training, gives_finite_scores, pack_learner
from ccrwatch.model.scoring.ledger import Ledger
from ccrwatch.worker.jobs.training import LabelledSet

_FEW_CASES, _FEW_ALERTS, _CHANCE_AUC = 20, 30, 0.55


class Measured(NamedTuple):
    ranking: Ranking
    logit_shares: Floats


def measure(learner: Learner, read: Callable[[], Iterator[Examples]], unlabelled_weight: float) -> Measured:
    """Score the examples without learning. Labelled cases are ranked against all the rest."""
    case_logits = [learner.score(examples.codes[examples.status == CASE]) for examples in read()]
    ranking, histogram = Ranking(np.concatenate([np.zeros(0), *case_logits])), np.zeros(BINS)
    for examples in read():
        logits = learner.score(examples.codes)
        ranking.add_others(logits[examples.status != CASE], unlabelled_weight)
        count_logits(logits, np.where(examples.status == UNLABELLED, unlabelled_weight, 1.0), histogram)
    return Measured(ranking, histogram / max(histogram.sum(), 1.0))


def build_model(
    method: str,
    learner: Learner,
    history: LabelledSet,
    layout: Layout,
    recipe: Recipe | None,
    policy: Policy,
) -> tuple[Model, Ranking]:
    if not gives_finite_scores(learner, history.statistics.features):
        raise InputError(f"the {method} fit did not converge: its scores are not finite")
    measured = measure(learner, history.read, history.unlabelled_weight)
    ledger = Ledger()
    for verdict in history.verdicts:
        ledger.record(id_key(verdict.id), verdict.finding)
    training = Training(
        method,
        history.start_ms,
        history.end_ms,
        history.records,
        history.cases,
        1 / history.unlabelled_weight,
        history.verdicts[-1].labelled_at_ms,
    )
    model = Model(
        layout=layout,
        recipe_json=recipe.to_json() if recipe else None,
        statistics=history.statistics,
        training=training,
        packed_learner=pack_learner(learner),
        ledger_state=ledger.state(),
        rhythm=history.rhythm,
        logit_shares=measured.logit_shares,
        policy=policy,
    )
    return model, measured.ranking


def doubts(model: Model, ranking: Ranking) -> list[str]:
    training, policy, found = model.training, model.policy, []
    if (ranking.auc or 0) < _CHANCE_AUC:
        found.append(
            f"the model ranks even its own training cases no better than chance (AUC {ranking.auc:.2f})"
        )
    if training.cases < _FEW_CASES:
        found.append(f"only {training.cases} labelled cases: expect weak detection until more are confirmed")
    if policy.threshold is not None:
        return found
    days = (training.end_ms - training.start_ms) / DAY_MS
    if policy.alerts_per_day >= model.rhythm.per_day:
        found.append(
            f"the history has {model.rhythm.per_day:.3g} records a day, so a budget of "
            f"{policy.alerts_per_day:g} makes every record an alert; set --alerts-per-day"
        )
    elif days < 0.9 or days * policy.alerts_per_day * training.sampled < _FEW_ALERTS:
        found.append(
            f"the history ({days:.2g} days, {training.records:,} records) is too short to place "
            f"the threshold for {policy.alerts_per_day:g} alerts a day; the first days may be off budget"
        )
    return found
