"""Keeping the live sample to a size that the online steps can follow, whatever the traffic."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.model.core.arithmetic import exp
from ccrwatch.model.core.learner import Samples

# Of the lowest scores. Higher ones are sampled more often, which makes up to three times as many.
_SAMPLES_PER_DAY = 10_000
_TOLERANCE = 1.25  # each change of the threshold is an update for the scorers


@dataclass
class Pace:
    records_per_day: float = 0.0  # a count that decays by a factor of e in a day
    clock_ms: int = 0
    threshold: float = 1.0  # of the sampling rule; 1 keeps every record
    least_weight: float | None = None  # 1, unless the stream itself is a sample

    def count(self, samples: Samples) -> None:
        clock_ms = max(self.clock_ms, int(samples.times_ms.max()))
        self.records_per_day *= exp((self.clock_ms - clock_ms) / DAY_MS)
        self.records_per_day += math.fsum(samples.weights.tolist())
        self.clock_ms = clock_ms
        self.least_weight = min(self.least_weight or math.inf, float(samples.weights.min()))
        wanted = max(self.records_per_day / _SAMPLES_PER_DAY, 1.0)
        if wanted == 1 or not 1 / _TOLERANCE < wanted / self.threshold < _TOLERANCE:
            self.threshold = wanted
