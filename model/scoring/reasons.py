"""An explanation in words."""

import math
from typing import NamedTuple, TypedDict

import numpy as np

from ccrwatch.ingest.codes import describe_code
from ccrwatch.ingest.jit import Bytes
from ccrwatch.model.core.learner import Explanation
from ccrwatch.model.scoring.fitted import Model

MOST_REASONS = 5
_LEAST_CONTRIBUTION = 0.05  # in logits; less would be shown as +0.0


class Reason(TypedDict):
    feature: str
    value: str
    contribution: float


class Account(NamedTuple):
    """`baseline`, the reasons' contributions and `other` add up to the score's logit."""

    reasons: list[Reason]
    baseline: float
    other: float


def account_for(explanation: Explanation, codes: Bytes, model: Model, formulas: tuple[str, ...]) -> Account:
    """Name the inputs that raised the score most or, if none did noticeably, the one that came closest."""
    contributions = explanation.contributions
    active = np.flatnonzero(contributions)
    ranked = active[np.argsort(-contributions[active], kind="stable")[:MOST_REASONS]].tolist()
    reasons = []
    for index in [index for index in ranked if contributions[index] > _LEAST_CONTRIBUTION] or ranked[:1]:
        if index < model.features:
            name, value = model.feature_names[index], describe_value(model, index, int(codes[index]))
        else:
            formula = index - model.features
            name, value = formulas[formula], f"{explanation.formula_values[formula]:.4g}"
        reasons.append(Reason(feature=name, value=value, contribution=float(contributions[index])))
    other = math.fsum(contributions[active].tolist()) - math.fsum(each["contribution"] for each in reasons)
    return Account(reasons, float(explanation.base), other)


def describe_value(model: Model, feature: int, code: int) -> str:
    if model.recipe and feature < len(model.recipe.feature_names):
        return model.recipe.describe(feature, code)
    return describe_code(code)
