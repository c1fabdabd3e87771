"""The points from which to flag a record, under a policy."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Flags, Floats

POINTS_AT_EVEN_ODDS, POINTS_TO_DOUBLE_ODDS = 500, 20
POINTS_PER_LOGIT = POINTS_TO_DOUBLE_ODDS / math.log(2)


class CutOffPolicy(NamedTuple):
    kind: str
    amount: float

    @staticmethod
    def parse(text: str) -> CutOffPolicy:
        kind, _, amount = (part.strip() for part in text.lower().partition("="))
        try:
            number = float(amount.removesuffix("%")) / (100 if amount.endswith("%") else 1)
        except ValueError:
            number = math.nan
        if (kind in ("flag", "catch") and 0 < number <= 1) or (kind == "cost" and 0 < number < math.inf):
            return CutOffPolicy(kind, number)
        raise InputError(f"{text!r} is not a policy such as flag=5%, catch=80% or cost=20")

    @property
    def words(self) -> str:
        return {
            "flag": f"flag at most {100 * self.amount:g}% of the records",
            "catch": f"catch at least {100 * self.amount:g}% of the cases",
            "cost": f"a missed case costs as much as {self.amount:g} false alerts",
        }[self.kind]


class CutOff(NamedTuple):
    policy: str
    points: float
    flagged_share: float
    caught_share: float
    precision: float | None  # labelled cases among the flagged; None if nothing is flagged


def cut_off(policy: CutOffPolicy, points: Floats, is_case: Flags, weights: Floats) -> CutOff:
    """Records are flagged from this many points on, in steps of a tenth."""
    tenths, places = np.unique(np.floor(points * 10), return_inverse=True)
    levels = np.append(tenths, tenths[-1] + 1) / 10  # the last flags nothing
    flagged, caught = (
        np.bincount(places, counted, len(levels))[::-1].cumsum()[::-1]
        for counted in (weights, weights * is_case)
    )
    if policy.kind == "flag":
        level = levels[flagged <= policy.amount * flagged[0] * (1 + 1e-9)][0]
    elif policy.kind == "catch":
        level = levels[caught >= policy.amount * caught[0] * (1 - 1e-9)][-1]
    else:  # flagging pays where the odds of a case, times its cost, pass 1
        level = round(POINTS_AT_EVEN_ODDS - POINTS_PER_LOGIT * math.log(policy.amount), 1)
    at = min(int(np.searchsorted(levels, level)), len(levels) - 1)
    precision = float(caught[at] / flagged[at]) if flagged[at] else None
    return CutOff(
        policy.words, float(level), float(flagged[at] / flagged[0]), float(caught[at] / caught[0]), precision
    )
