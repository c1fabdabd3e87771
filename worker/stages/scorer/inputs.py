"""Metrics on what the records hold, from a sample of recent ones."""

from __future__ import annotations

import time
from collections.abc import Iterator
from threading import Lock

import numpy as np
from prometheus_client.core import GaugeMetricFamily, Metric

from ccrwatch.ingest import codes
from ccrwatch.ingest.jit import Bytes
from ccrwatch.model.core.statistics import count_codes
from ccrwatch.model.evaluation.drift import no_longer_set_aside, population_stability
from ccrwatch.model.scoring.fitted import Model

_SAMPLE_RECORDS = 2048
_SAMPLED_A_SECOND = 200
_FEWEST_FOR_DRIFT = 500  # in a smaller sample, chance alone looks like drift
_MOST_NAMED = 10
_CODE_KINDS = {
    "empty": [codes.EMPTY],
    "spare": list(range(codes.FIRST_SPARE, codes.LAST_SPARE + 1)),
    "technical_error": [codes.TECHNICAL_ERROR],
    "logical_error": [codes.LOGICAL_ERROR],
    "below_minimum": [codes.BELOW_MINIMUM],
    "above_maximum": [codes.ABOVE_MAXIMUM],
}


class InputWatch:
    """The loop only copies a few rows; the work is done when Prometheus asks."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._model: Model | None = None
        self._ring: Bytes = np.zeros((0, 0), np.uint8)
        self._seen = 0
        self._rests_until = 0.0

    def add(self, model: Model, samples: list[Bytes]) -> None:
        if self._seen >= _SAMPLE_RECORDS and time.monotonic() < self._rests_until:
            return
        with self._lock:
            if self._ring.shape[1] != model.features:
                self._ring, self._seen = np.zeros((_SAMPLE_RECORDS, model.features), np.uint8), 0
            self._model = model
            for rows in samples:
                if rows.shape[1] == model.features:  # unless it came before a promotion
                    self._ring[np.arange(self._seen, self._seen + len(rows)) % _SAMPLE_RECORDS] = rows
                    self._seen += len(rows)
                    self._rests_until = time.monotonic() + len(rows) / _SAMPLED_A_SECOND

    def clear(self) -> None:
        with self._lock:
            self._model, self._seen = None, 0

    def collect(self) -> Iterator[Metric]:
        with self._lock:
            model, sample = self._model, self._ring[: self._seen].copy()
        if model is None or not len(sample):
            return
        counts = np.zeros((model.features, codes.CODES), np.int64)
        count_codes(sample, counts)

        for name, table, what in [
            ("ccrwatch_code_ratio", counts, "recent records"),
            ("ccrwatch_fitted_code_ratio", model.statistics.counts, "the model's history"),
        ]:
            shares = GaugeMetricFamily(
                name, f"Share of the slots in {what}, by kind of code.", labels=["kind"]
            )
            by_code = table.sum(axis=0)
            for kind, members in _CODE_KINDS.items():
                shares.add_metric([kind], by_code[members].sum() / by_code.sum())
            yield shares

        changed = GaugeMetricFamily(
            "ccrwatch_revived_features",
            "Features that the fit set aside and that now differ.",
            labels=["was"],
        )
        for was, features in zip(
            ("constant", "duplicate"), no_longer_set_aside(model.statistics, sample), strict=True
        ):
            changed.add_metric([was], len(features))
        yield changed

        if len(sample) >= _FEWEST_FOR_DRIFT:
            drift = GaugeMetricFamily(
                "ccrwatch_feature_drift",
                "PSI against the fit, of the features that moved most.",
                labels=["feature"],
            )
            stability = population_stability(model.statistics.counts, counts)
            for feature in np.argsort(-stability)[:_MOST_NAMED]:
                drift.add_metric([model.feature_names[feature]], stability[feature])
            yield drift
