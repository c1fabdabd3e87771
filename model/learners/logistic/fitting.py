"""A features file and labelled history to a learner."""

import numpy as np

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.model.core.objective import CASE
from ccrwatch.model.core.training import TrainingSet
from ccrwatch.model.formulas.file import FeatureSet, from_json, to_json
from ccrwatch.model.formulas.program import Program
from ccrwatch.model.learners.logistic.learner import FeatureLearner, Start
from ccrwatch.model.sampling.history import draw_balanced
from ccrwatch.model.search.generation.scales import span_of
from ccrwatch.model.search.selection.newton import PRIOR_PRECISION, irls, with_intercept

_MOST_VALUES = 8_000_000  # records × features that the fit holds
_SHORTEST_MEMORY_MS = 45 * DAY_MS
_REMEMBERED_CASES = 300  # where cases are rare, evidence lasts as long as these take to come


def fit(
    history: TrainingSet, features_json: str, recipe_name: str, c: float | None, seed: int
) -> FeatureLearner:
    """Without `c`, it takes the one that the features were searched with."""
    chosen = from_json(features_json)
    program = Program(chosen.features)
    _check(chosen, program, history, recipe_name)
    c = chosen.c if c is None else c
    thinning, kept = draw_balanced(history, _MOST_VALUES // max(len(chosen.features), 16), seed)
    parts = [(program.evaluate(examples.codes), examples.status) for examples in kept]
    values, status = (np.concatenate(column, axis=-1) for column in zip(*parts, strict=True))
    del parts
    real = thinning.weights(status)
    means = values @ real / real.sum()
    spans = np.array(
        [span_of(feature.tree, row) for feature, row in zip(chosen.features, values, strict=True)]
    )
    scales = np.divide(1, spans, out=np.zeros_like(spans), where=spans > 0)
    values -= means[:, None]
    values *= scales[:, None]
    fitted = irls(with_intercept(values), status, thinning.labelled_share(c), PRIOR_PRECISION)
    fitted.weights[0] -= thinning.offset(c)
    case_gap_ms = (history.end_ms - history.start_ms) / history.cases
    start = Start(
        features_json=to_json(chosen),
        slots=history.statistics.features,
        c=float(c),
        means=means,
        scales=scales,
        deviations=np.sqrt(values**2 @ real / real.sum()),
        weights=fitted.weights,
        information=fitted.information,
        case_rate=float(real[status == CASE].sum() / real.sum()),
        label_delay_ms=history.label_delay_ms,
        memory_ms=float(max(_SHORTEST_MEMORY_MS, _REMEMBERED_CASES * case_gap_ms)),
    )
    return FeatureLearner(start)


def _check(chosen: FeatureSet, program: Program, history: TrainingSet, recipe_name: str) -> None:
    if chosen.recipe_name != recipe_name:
        raise InputError(
            f"the features were made for recipe {chosen.recipe_name!r:.80}, "
            f"but the records were binned by {recipe_name!r}"
        )
    if not chosen.features:
        raise InputError("the features file holds no features: the search found none that beat chance")
    if program.slots > history.statistics.features:
        raise InputError(
            f"the features read {chosen.variables[-1].text}, "
            f"but the records fill only {history.statistics.features} slots"
        )
