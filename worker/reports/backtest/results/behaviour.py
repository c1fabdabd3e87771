"""What one model went by, how it changed during the replay, and how its inputs did."""

from __future__ import annotations

from collections import Counter

import numpy as np

from ccrwatch.ingest.codes import CODES
from ccrwatch.ingest.jit import Bytes
from ccrwatch.ingest.times import format_time
from ccrwatch.model.core.statistics import count_codes
from ccrwatch.model.evaluation.drift import no_longer_set_aside, population_stability
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.replay.lockstep import Lockstep
from ccrwatch.worker.reports.backtest.results.detection import Json

_MOST_FEATURES = 15
LARGE_DRIFT = 0.25
_FEWEST_FOR_DRIFT = 500  # in a smaller sample, chance alone looks like drift


def learning(run: Lockstep) -> list[Json]:
    return [
        {"time": format_time(each.time_ms), "c": each.c, "threshold": each.threshold, "weights": each.weights}
        for each in [*run.readings, run.read()]
    ]


def top_features(model: Model, run: Lockstep, leading_reasons: Counter[str]) -> list[Json]:
    fitted = model.new_learner()
    names = [*model.feature_names, *fitted.predictor.formulas]
    before = _shares(fitted.summary().importance)
    after = _shares(run.trainer.learner.summary().importance)
    return [
        {
            "feature": names[feature],
            "importance": after[feature],
            "importance_at_fit": before[feature],
            "cases_led": leading_reasons[names[feature]],
        }
        for feature in np.argsort(-after, kind="stable")[:_MOST_FEATURES].tolist()
        if after[feature] > 0
    ]


def drift(model: Model, sample: Bytes) -> Json | None:
    if len(sample) < _FEWEST_FOR_DRIFT:
        return None
    counts = np.zeros((model.features, CODES), np.int64)
    count_codes(sample, counts)
    stability, names = population_stability(model.statistics.counts, counts), model.feature_names
    importance = _shares(model.new_learner().summary().importance)
    return {
        "records": len(sample),
        "features": model.features,
        "moved_far": int(np.count_nonzero(stability > LARGE_DRIFT)),
        "revived": [names[each] for each in np.concatenate(no_longer_set_aside(model.statistics, sample))],
        "largest": [
            {"feature": names[feature], "psi": stability[feature], "importance_at_fit": importance[feature]}
            for feature in np.argsort(-stability, kind="stable")[:_MOST_FEATURES].tolist()
        ],
    }


def _shares(importance: np.ndarray) -> np.ndarray:
    return np.asarray(importance / (np.sum(importance) or 1.0))
