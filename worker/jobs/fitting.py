"""Fit a model: train a learner, measure its scores, and say what a user should know of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ccrwatch.ingest.batch import DAY_MS, id_key
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.files import read_limited
from ccrwatch.ingest.jit import Floats
from ccrwatch.ingest.labels import parse_case_type
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.verdict import DEFAULT_LABEL_DELAY_MS
from ccrwatch.model.core.arithmetic import sigmoids
from ccrwatch.model.core.learner import Learner
from ccrwatch.model.core.objective import CASE, UNLABELLED
from ccrwatch.model.core.training import Examples
from ccrwatch.model.evaluation.ranks import Ranking
from ccrwatch.model.scoring.budget import BINS, count_logits
from ccrwatch.model.scoring.fitted import Model, Training, gives_finite_scores, pack_learner
from ccrwatch.model.scoring.ledger import Ledger
from ccrwatch.model.scoring.money import Stakes, log_losses, stakes_of
from ccrwatch.model.scoring.policy import Policy
from ccrwatch.worker.jobs.history import History, Messages
from ccrwatch.worker.jobs.model_files import describe
from ccrwatch.worker.jobs.policy import PolicyOptions
from ccrwatch.worker.jobs.thesis import checked_options, fit_thesis
from ccrwatch.worker.jobs.training import LabelledSet, Selection, load_history

METHODS = ("default", "thesis", "em", "gibbs")
_FEW_CASES, _FEW_ALERTS, _CHANCE_AUC = 20, 30, 0.55


@dataclass(frozen=True)
class FitOptions:
    method: str = "default"
    features: Path | None = None  # from `ccrwatch features`
    policy: PolicyOptions = field(default_factory=PolicyOptions)
    holdout: float | None = None
    c: float | None = None
    case_types: Sequence[str] = ()
    seed: int = 0
    sampled: float = 1.0
    label_delay_ms: int = DEFAULT_LABEL_DELAY_MS
    thesis: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"method {self.method!r} is not one of {', '.join(METHODS)}")
        if self.features and self.method != "default":
            raise InputError(
                f"--features has a learner of its own, so it cannot go with --method {self.method}"
            )
        checked_options(self.method, self.c, dict(self.thesis))


class Fit(NamedTuple):
    model: Model
    summary: list[str]
    doubts: list[str]


def fit(history: History, options: FitOptions, messages: Messages) -> Fit:
    formulas = _read_features(options.features) if options.features else None
    with replace(history, label_delay_ms=options.label_delay_ms).open_labelled(messages) as (source, recipe):
        policy = options.policy.applied_to(Policy(), recipe)
        types = [parse_case_type(each) for each in options.case_types if each.strip()]
        everything = Selection(source, source.labels, options.label_delay_ms, types)
        kept = round(source.records * (1 - options.holdout)) if options.holdout else None
        labelled = load_history(replace(everything, rows=slice(0, kept)), options.sampled)
        for warning in labelled.warnings:
            messages.warn(warning)
        messages.inform(f"fitting on {labelled.records:,} records with {labelled.cases:,} cases")
        learner, notes = _train(labelled, options, formulas, source.layout.recipe)
        method = "features" if options.features else options.method
        model, ranking = build_model(method, learner, labelled, source.layout, recipe, policy)
        summary = [*describe(model).splitlines(), *notes, _quality("train", ranking)]
        if options.holdout:
            held_out = partial(replace(everything, rows=slice(kept, None)).examples, model.features)
            summary.append(_quality("test", measure(learner, held_out, labelled.unlabelled_weight).ranking))
    return Fit(model, summary, doubts(model, ranking))


def _read_features(path: Path) -> bytes:
    from ccrwatch.model.formulas.file import MAX_BYTES

    return read_limited(path, MAX_BYTES, "a features file")


def _train(
    labelled: LabelledSet, options: FitOptions, formulas: bytes | None, recipe: str
) -> tuple[Learner, list[str]]:
    c, seed = options.c, options.seed
    if formulas is not None:
        from ccrwatch.model.learners.logistic import fitting as logistic

        try:
            return logistic.fit(labelled, formulas.decode("utf-8-sig"), recipe, c, seed), []
        except (InputError, UnicodeDecodeError) as error:
            raise InputError(f"{options.features}: {error}") from error
    if options.method == "default":
        from ccrwatch.model.learners.boosted import fitting as boosted

        return boosted.fit(labelled, c or boosted.DEFAULT_C, seed), []
    return fit_thesis(options.method, labelled, c, seed, dict(options.thesis))


def _quality(part: str, ranking: Ranking) -> str:
    if ranking.auc is None:
        return f"{part:<10} no AUC: it needs both labelled cases and other records"
    figures = f"AUC {ranking.auc:.4f}, average precision {ranking.average_precision:.4f}"
    return f"{part:<10} {figures}, on {ranking.cases.sum():,} labelled cases"


class Measured(NamedTuple):
    ranking: Ranking
    logit_shares: Floats
    loss_shares: Floats | None


def measure(
    learner: Learner,
    read: Callable[[], Iterator[Examples]],
    unlabelled_weight: float,
    stakes: Stakes | None = None,
) -> Measured:
    """Score the examples without learning. Labelled cases are ranked against all the rest."""
    case_logits = [learner.predictor.score(examples.codes[examples.status == CASE]) for examples in read()]
    ranking, histograms = Ranking(np.concatenate([np.zeros(0), *case_logits])), np.zeros((2, BINS))
    for examples in read():
        logits = learner.predictor.score(examples.codes)
        ranking.add_others(logits[examples.status != CASE], unlabelled_weight)
        weights = np.where(examples.status == UNLABELLED, unlabelled_weight, 1.0)
        count_logits(logits, weights, histograms[0])
        if stakes:
            count_logits(
                log_losses(sigmoids(logits) * stakes.in_codes(examples.codes)), weights, histograms[1]
            )
    logit_shares, loss_shares = histograms / max(histograms[0].sum(), 1.0)
    return Measured(ranking, logit_shares, loss_shares if stakes else None)


def build_model(
    method: str,
    learner: Learner,
    history: LabelledSet,
    layout: Layout,
    recipe: Recipe | None,
    policy: Policy,
) -> tuple[Model, Ranking]:
    if not gives_finite_scores(learner.predictor, history.statistics.features):
        raise InputError(f"the {method} fit did not converge: its scores are not finite")
    measured = measure(
        learner, history.read, history.unlabelled_weight, stakes_of(recipe, history.statistics)
    )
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
        history.verdicts[-1].labelled_at_ms if history.labels_until_ms is None else history.labels_until_ms,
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
        loss_shares=measured.loss_shares,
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
