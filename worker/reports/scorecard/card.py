"""A scorecard's figures, from a finished search."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.codes import CODES, FIRST_TOP_VALUE
from ccrwatch.ingest.jit import Bytes, Floats
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.model.evaluation.drift import population_stability
from ccrwatch.model.evaluation.ranks import Ranking
from ccrwatch.model.formulas.primitives import Scale
from ccrwatch.model.formulas.program import Program
from ccrwatch.model.formulas.tree import Feature
from ccrwatch.model.formulas.words import number_words, words
from ccrwatch.model.sampling.history import Thinning
from ccrwatch.model.search.dropped import Dropped, dropped_candidates, dropped_inputs
from ccrwatch.model.search.search import Search
from ccrwatch.model.search.selection.collinearity import decompose
from ccrwatch.worker.reports.scorecard.cut_off import (
    POINTS_AT_EVEN_ODDS,
    POINTS_PER_LOGIT,
    CutOff,
    CutOffPolicy,
    cut_off,
)
from ccrwatch.worker.reports.scorecard.groups import Group, Grouping, Spans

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


def build_scorecard(
    search: Search, recipe: Recipe | None, policy: CutOffPolicy, later: Later | None
) -> Scorecard:
    sample, program = search.space.sample, Program(search.features)
    weights, is_case = sample.thinning.weights(sample.status), sample.is_case
    intercept, slopes = search.real_weights()
    base_points, per_unit = POINTS_AT_EVEN_ODDS + POINTS_PER_LOGIT * intercept, POINTS_PER_LOGIT * slopes

    def measure(codes: Bytes) -> Floats:
        """A row for each feature, and a last for the points."""
        values = program.evaluate(codes)
        return np.vstack([values, base_points + per_unit @ values])

    def spans_of(codes: Bytes) -> list[Spans]:
        *rows, points = measure(codes)
        pairs = zip(search.features, rows, strict=True)
        return [*(Spans.of(feature, row, codes, recipe) for feature, row in pairs), Spans(points, points)]

    values, spans = measure(sample.codes), spans_of(sample.codes)
    groupings = [Grouping.of(each.low) for each in spans]
    if later:
        before = _tally(groupings, spans, weights)
        after = sum((_tally(groupings, spans_of(codes)) for codes in later.batches), np.zeros_like(before))
    else:
        earlier = weights.cumsum() <= _EARLIER_SHARE * weights.sum()
        before, after = (_tally(groupings, spans, weights * part) for part in (earlier, ~earlier))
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
                spans[row], is_case, weights, per_unit[row] * values[row], feature.tree.scale == Scale.BINARY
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
        dropped_inputs=list(dropped_inputs(search, recipe.feature_names if recipe else [])),
    )


def _tally(groupings: list[Grouping], spans: list[Spans], weights: Floats | None = None) -> Floats:
    """Group counts in the places of the top values, each of which PSI compares by itself."""
    table = np.zeros((len(groupings), CODES))
    for counts, grouping, each in zip(table, groupings, spans, strict=True):
        counts[FIRST_TOP_VALUE : FIRST_TOP_VALUE + len(grouping.starts) + 1] = grouping.sizes(
            each.low, weights
        )
    return table


def _cut_words(feature: Feature) -> str:
    if feature == Feature(feature.tree):
        return ""
    return f"held between {number_words(feature.low)} and {number_words(feature.high)}"
