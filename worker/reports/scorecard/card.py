"""A scorecard's figures, from a finished search."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.codes import CODES, FIRST_TOP_VALUE
from ccrwatch.ingest.jit import Bytes, Floats
from ccrwatch.model.evaluation.drift import population_stability
from ccrwatch.model.evaluation.ranks import Ranking
from ccrwatch.model.formulas.primitives import Scale
from ccrwatch.model.formulas.program import Program
from ccrwatch.model.formulas.tree import Feature
from ccrwatch.model.formulas.words import number_words, words
from ccrwatch.model.search.dropped import Dropped, dropped_candidates, dropped_inputs
from ccrwatch.model.search.sample import Thinning
from ccrwatch.model.search.search import Search
from ccrwatch.model.search.selection.collinearity import decompose
from ccrwatch.worker.reports.scorecard.cut_off import (
    POINTS_AT_EVEN_ODDS,
    POINTS_PER_LOGIT,
    CutOff,
    CutOffPolicy,
    cut_off,
)
from ccrwatch.worker.reports.scorecard.groups import Group, Grouping

_OTHER_POLICIES = [CutOffPolicy("flag", share) for share in (0.001, 0.01, 0.02, 0.05, 0.1, 0.2)]
_EARLIER_SHARE = 0.75


class Later(NamedTuple):
    description: str
    batches: Iterable[Bytes]


class Characteristic(NamedTuple):
    name: str
    formula: str
    cut: str  # the outlier cut in words, or ""
    points_per_unit: float
    vif: float
    psi: float
    groups: list[Group]

    @property
    def information_value(self) -> float:
        return sum(group.information_value for group in self.groups)


class Scorecard(NamedTuple):
    records: float
    cases: float
    is_estimated: bool  # the counts are scaled up from a sample
    c: float
    auc: float | None
    base_points: float
    characteristics: list[Characteristic]
    cut_offs: list[CutOff]  # the policy's first
    stability_samples: str
    points_psi: float
    dropped_candidates: list[Dropped]
    dropped_inputs: list[Dropped]


def build_scorecard(search: Search, names: list[str], policy: CutOffPolicy, later: Later | None) -> Scorecard:
    sample, program = search.bench.sample, Program(search.features)
    weights, is_case = sample.thinning.weights(sample.status), sample.is_case
    intercept, slopes = search.real_weights()
    base_points, per_unit = POINTS_AT_EVEN_ODDS + POINTS_PER_LOGIT * intercept, POINTS_PER_LOGIT * slopes

    def measure(codes: Bytes) -> Floats:
        """A row for each feature, and a last for the points."""
        values = program.evaluate(codes)
        return np.vstack([values, base_points + per_unit @ values])

    values = measure(sample.codes)
    groupings = [Grouping.of(row) for row in values]
    if later:
        before = _tally(groupings, values, weights)
        after = sum((_tally(groupings, measure(codes)) for codes in later.batches), np.zeros_like(before))
    else:
        earlier = weights.cumsum() <= _EARLIER_SHARE * weights.sum()
        before, after = (_tally(groupings, values, weights * part) for part in (earlier, ~earlier))
    psis, vifs = population_stability(before, after).tolist(), decompose(values[:-1]).vifs.tolist()
    characteristics = [
        Characteristic(
            words(feature.tree),
            feature.tree.text,
            _cut_words(feature),
            float(per_unit[row]),
            vifs[row],
            psis[row],
            groupings[row].describe(
                values[row], is_case, weights, per_unit[row], feature.tree.scale == Scale.BINARY
            ),
        )
        for row, feature in enumerate(search.features)
    ]
    ranking = Ranking(values[-1, is_case])
    ranking.add_others(values[-1, ~is_case])
    return Scorecard(
        records=float(weights.sum()),
        cases=float(weights[is_case].sum()),
        is_estimated=sample.thinning != Thinning(),
        c=search.plan.c,
        auc=ranking.auc,
        base_points=base_points,
        characteristics=characteristics,
        cut_offs=[
            cut_off(each, values[-1], is_case, weights) for each in dict.fromkeys([policy, *_OTHER_POLICIES])
        ],
        stability_samples=f"{later.description} against the history"
        if later
        else "the last quarter of the history against the first three",
        points_psi=psis[-1],
        dropped_candidates=list(dropped_candidates(search)),
        dropped_inputs=list(dropped_inputs(search, names)),
    )


def _tally(groupings: list[Grouping], values: Floats, weights: Floats | None = None) -> Floats:
    """Group counts in the places of the top values, each of which PSI compares by itself."""
    table = np.zeros((len(groupings), CODES))
    for counts, grouping, row in zip(table, groupings, values, strict=True):
        counts[FIRST_TOP_VALUE : FIRST_TOP_VALUE + len(grouping.starts)] = grouping.sizes(row, weights)
    return table


def _cut_words(feature: Feature) -> str:
    if feature == Feature(feature.tree):
        return ""
    return f"held between {number_words(feature.low)} and {number_words(feature.high)}"
