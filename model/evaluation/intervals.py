"""Shares with their 95% intervals."""

import math
from typing import TypedDict

from ccrwatch.model.evaluation.ranks import Ranking

_Z = 1.959963984540054


class Estimate(TypedDict):
    value: float
    low: float
    high: float


def proportion(hits: int, misses: int, miss_weight: float = 1.0) -> Estimate | None:
    """Wilson's interval. If each miss stands for several, it is taken on the counts and its odds scaled."""
    if not hits + misses:
        return None
    plain = _wilson(hits / (hits + misses), hits + misses)

    def scaled(share: float) -> float:
        return share / (share + (1 - share) * miss_weight)

    return Estimate(value=scaled(plain["value"]), low=scaled(plain["low"]), high=scaled(plain["high"]))


def auc_estimate(ranking: Ranking) -> Estimate | None:
    """DeLong's interval on the logit scale or, where that has no width, Wilson's on the rarer class."""
    auc, error = ranking.auc, ranking.auc_error
    if auc is None:
        return None
    if not error or not 0 < auc < 1:
        return _wilson(auc, min(ranking.cases.sum(), ranking.others))
    odds = auc / (1 - auc)
    factor = math.exp(min(_Z * error / (auc * (1 - auc)), 100))
    return Estimate(value=auc, low=odds / (odds + factor), high=odds / (odds + 1 / factor))


def average_precision_estimate(ranking: Ranking) -> Estimate | None:
    """Average precision is a mean over the cases, so the interval is a binomial one on their number."""
    precision = ranking.average_precision
    return None if precision is None else _wilson(precision, ranking.cases.sum())


def _wilson(share: float, count: float) -> Estimate:
    pull = _Z**2 / float(count)
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(max(pull * share * (1 - share), 0) + pull**2 / 4) / (1 + pull)
    low, high = (centre - reach if share > 0 else 0.0), (centre + reach if share < 1 else 1.0)
    return Estimate(value=share, low=low, high=high)
