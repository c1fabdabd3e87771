"""An explanation in words."""

import math
from typing import NamedTuple, TypedDict

import numpy as np

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.codes import ABOVE_MAXIMUM, BELOW_MINIMUM, EMPTY, describe_code
from ccrwatch.ingest.jit import Floats
from ccrwatch.ingest.recipe.details import widened
from ccrwatch.ingest.recipe.features import NUMERIC, Scale
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.model.core.learner import Predictor
from ccrwatch.model.scoring.fitted import Model

MOST_REASONS = 5
_LEAST_CONTRIBUTION = 0.05  # in logits; less would be shown as +0.0
_BEYOND = {BELOW_MINIMUM: "under", ABOVE_MAXIMUM: "over"}
_LARGEST_SHOWN = 1e11  # a larger number may be a card's


class Reason(TypedDict):
    feature: str
    value: str
    contribution: float


class Account(NamedTuple):
    """`baseline`, the reasons' contributions and `other` add up to the score's logit."""

    reasons: list[Reason]
    baseline: float
    other: float


def account_of(batch: Batch, row: int, model: Model, predictor: Predictor) -> Account:
    """Name the inputs that raised the score most or, if none did noticeably, the one that came closest."""
    record = batch[row : row + 1]
    explanation = predictor.explain(record.codes[0])
    contributions = _by_topic(explanation.contributions, model.recipe)
    active = np.flatnonzero(contributions)
    ranked = active[np.argsort(-contributions[active], kind="stable")[:MOST_REASONS]].tolist()
    reasons = []
    for index in [index for index in ranked if contributions[index] > _LEAST_CONTRIBUTION] or ranked[:1]:
        if index < model.features:
            name, value = model.feature_names[index], value_in_words(record, index, model.recipe)
        else:
            formula = index - model.features
            name, value = predictor.formulas[formula], f"{explanation.formula_values[formula]:.4g}"
        reasons.append(Reason(feature=name, value=value, contribution=float(contributions[index])))
    other = math.fsum(contributions[active].tolist()) - math.fsum(each["contribution"] for each in reasons)
    return Account(reasons, float(explanation.base), other)


def _by_topic(contributions: Floats, recipe: Recipe | None) -> Floats:
    """One measure over several spans is one reason: the span that adds most speaks for all of them."""
    if recipe is None or recipe.history is None:
        return contributions
    own = len(recipe.column_features)
    merged = contributions[own:].tolist()
    for places in recipe.history.topics:
        if shares := {place: merged[place] for place in places.tolist() if merged[place]}:
            for place in shares:
                merged[place] = 0.0
            merged[max(shares, key=shares.__getitem__)] = math.fsum(shares.values())
    return np.concatenate([contributions[:own], merged])


def value_in_words(record: Batch, slot: int, recipe: Recipe | None) -> str:
    """By the real value if the record has it, and otherwise by what its code stands for."""
    code, details = int(record.codes[0, slot]), record.details
    if recipe is None or slot >= len(recipe.features):
        return describe_code(code)
    feature, own = recipe.features[slot], len(recipe.column_features)
    value = float(widened(details.values[:, slot])[0]) if details else math.nan
    amount = float(details.amounts[0]) if details and abs(details.amounts[0]) < _LARGEST_SHOWN else math.nan
    if recipe.history and slot >= own:
        derived, typical = recipe.history.features[slot - own], float(feature.values()[code])
        if code == EMPTY or abs(value) < _LARGEST_SHOWN:
            return derived.say(value, amount)
        if derived.unit in ("hour", "weekday") and math.isfinite(typical):
            return derived.say(typical)
        if math.isfinite(typical):
            return f"{derived.title}: {_BEYOND.get(code, 'about')} {derived.show(typical)}"
        return describe_code(code)
    value = amount if feature.column == recipe.amount else value
    if isinstance(feature, Scale) and feature.kind == NUMERIC and abs(value) < _LARGEST_SHOWN:
        return feature.show(value)
    return feature.describe(code)
