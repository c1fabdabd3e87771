"""Running the online method over a sample (Selman 2015, §4.1.3)."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from ingest.jit import Bytes, Flags, Ints, kernel
from model.history import History
from model.objective import CLEARED
from model.thesis.adagrad import Parameters
from model.thesis.features import Design
from model.thesis.learner import ThesisLearner
from model.thesis.offline.sample import Sample
from model.thesis.replay import Replay, store_capacity
from model.thesis.settings import Settings
from model.thesis.stream import Model, learn_cleared, learn_unlabelled, margin_of

_ROWS_AT_ONCE = 4096
_SHARE_BEFORE_C = 0.25  # the first, wild steps saturate f at random, which says nothing about c


@dataclass(frozen=True)
class Trainer:
    history: History
    sample: Sample
    design: Design
    seed: int
    type_weights: dict[str, float] = field(default_factory=dict)

    def train(self, settings: Settings, c: float, steps: int) -> Model:
        """Start from θ = 0 and the rate of cases, and learn `steps` records without a case label."""
        rate = min(self.sample.real_cases / (self.sample.real_cases + self.sample.real_others) / c, 0.5)
        intercept = special.ndtri(rate) if settings.probit else special.logit(rate)
        parameters = Parameters.start(
            self.design, np.zeros(self.design.weights), intercept, c, settings.delta
        )
        return self.run(settings, parameters, steps)

    def run(self, settings: Settings, parameters: Parameters, steps: int) -> Model:
        rng, sample = np.random.default_rng(self.seed), self.sample
        # Weights by type restore the mix of all cases, so those are set against all records, as live.
        live = bool(self.type_weights)
        if live:
            sample = sample.with_cases_unlabelled(sample.cases, rng)
        replay = self._replay(len(sample.cases), sample.real_others)
        passes = -(-steps // len(sample.others))
        order = np.concatenate([rng.permutation(sample.others) for _ in range(passes)])[:steps]
        early, late = np.split(order, [int(steps * _SHARE_BEFORE_C)])
        for rows, learns_c in ((early, False), (late, settings.learns_c)):
            model = Model(settings._replace(learns_c=learns_c), self.design, parameters, replay)
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                chunk = rows[start : start + _ROWS_AT_ONCE]
                _learn_rows(model, self.rows(chunk), sample.examples.status[chunk] == CLEARED, live)
        return model

    def learner(self, model: Model) -> ThesisLearner:
        """Hand the model over to the live stream, with as many cases as the store holds."""
        capacity = store_capacity(len(self.design.slots))
        replay = self._replay(capacity, self.sample.real_cases + self.sample.real_others)
        return ThesisLearner(
            model._replace(replay=replay), self.history.statistics.features, self.type_weights
        )

    def rows(self, chosen: Ints) -> Bytes:
        return self.design.rows(self.sample.examples.codes[chosen])

    def _replay(self, most_cases: int, real_records: float) -> Replay:
        cases = self.sample.cases[:most_cases]
        return Replay.of(
            self.rows(cases),
            self.sample.examples.keys[cases],
            self.sample.case_weights(self.type_weights)[:most_cases],
            real_records * len(cases) / self.sample.real_cases,
            self.history.label_delay_ms,
            self.seed,
        )


@kernel
def _learn_rows(model: Model, rows: Bytes, cleared: Flags, live: bool) -> None:
    for index in range(len(rows)):
        learn_unlabelled(model, rows[index], margin_of(model.design, model.parameters, rows[index]), live)
        if cleared[index]:
            learn_cleared(model, rows[index])
