"""Running the online method over a sample (Selman 2015, §4.1.3)."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from scipy import optimize, special

from ccrwatch.ingest.jit import Bytes, Flags, Floats, Ints, kernel
from ccrwatch.model.core.objective import CLEARED
from ccrwatch.model.core.training import TrainingSet
from ccrwatch.model.learners.thesis.adagrad import Parameters
from ccrwatch.model.learners.thesis.cases import CaseStore, store_capacity
from ccrwatch.model.learners.thesis.features import Design
from ccrwatch.model.learners.thesis.learner import ThesisLearner
from ccrwatch.model.learners.thesis.offline.sample import FitSample
from ccrwatch.model.learners.thesis.predictor import score_rows
from ccrwatch.model.learners.thesis.settings import ThesisSettings
from ccrwatch.model.learners.thesis.stream import (
    OnlineModel,
    learn_cleared,
    learn_unlabelled,
    margin_of,
)

_ROWS_AT_ONCE = 4096
_STAGES = 4
_LARGEST_CORRECTION = 100.0


@dataclass(frozen=True)
class Trainer:
    history: TrainingSet
    sample: FitSample
    design: Design
    seed: int
    type_weights: dict[str, float] = field(default_factory=dict)

    def train(self, settings: ThesisSettings, c: float, steps: int) -> OnlineModel:
        """Start from θ = 0 and the rate of cases, and learn `steps` records without a case label."""
        rate = min(self.sample.real_cases / (self.sample.real_cases + self.sample.real_others) / c, 0.5)
        intercept = special.ndtri(rate) if settings.probit else special.logit(rate)
        parameters = Parameters.start(
            self.design, np.zeros(self.design.weights), intercept, c, settings.delta
        )
        return self.run(settings, parameters, steps)

    def run(self, settings: ThesisSettings, parameters: Parameters, steps: int) -> OnlineModel:
        rng, sample = np.random.default_rng(self.seed), self.sample
        # Weighted by type, the labelled cases stand for all cases. So they are set against all records.
        live = bool(self.type_weights)
        if live:
            sample = sample.with_cases_unlabelled(sample.cases, rng)
        replay = self._replay(len(sample.cases), sample.real_others)
        passes = -(-steps // len(sample.others))
        order = np.concatenate([rng.permutation(sample.others) for _ in range(passes)])[:steps]
        model = OnlineModel(settings, self.design, parameters, replay, live)
        for stage, rows in enumerate(np.array_split(order, min(_STAGES, steps))):
            # The first, wild steps saturate f at random, which says nothing about c.
            staged = model._replace(settings=settings._replace(learns_c=settings.learns_c and stage > 0))
            for chunk in _chunks(rows):
                _learn_rows(staged, self.rows(chunk), sample.examples.status[chunk] == CLEARED)
            self._calibrate(model, self.sample.others[: steps if stage == _STAGES - 1 else len(rows)])
        return model

    def _calibrate(self, model: OnlineModel, others: Ints) -> None:
        """Set the correction so that cf adds up to the number of labelled cases."""
        sample, scalars = self.sample, model.parameters.scalars
        scalars["correction"] = 0
        of_cases, of_others = self.logits(model, sample.cases), self.logits(model, others)

        def excess(correction: float) -> float:
            cases = sample.real_cases * special.expit(of_cases + correction).mean()
            cases += sample.real_others * special.expit(of_others + correction).mean()
            return float(model.parameters.c * cases - sample.real_cases)

        if excess(-_LARGEST_CORRECTION) < 0 < excess(_LARGEST_CORRECTION):
            scalars["correction"] = optimize.brentq(
                excess, -_LARGEST_CORRECTION, _LARGEST_CORRECTION, xtol=1e-3
            )

    def logits(self, model: OnlineModel, chosen: Ints) -> Floats:
        """Of P(case | x), whichever score the learner will publish."""
        settings = model.settings._replace(given_unlabelled=False)
        theta, scalars = model.parameters.theta, model.parameters.scalars
        return np.concatenate(
            [score_rows(settings, self.design, theta, scalars, self.rows(chunk)) for chunk in _chunks(chosen)]
        )

    def learner(self, model: OnlineModel) -> ThesisLearner:
        """Hand the model over to the live stream, with as many cases as the store holds."""
        capacity = store_capacity(len(self.design.slots))
        replay = self._replay(capacity, self.sample.real_cases + self.sample.real_others)
        return ThesisLearner(
            model._replace(replay=replay, live=True), self.history.statistics.features, self.type_weights
        )

    def rows(self, chosen: Ints) -> Bytes:
        return _gather(self.sample.examples.codes, chosen, self.design.slots)

    def _replay(self, most_cases: int, real_records: float) -> CaseStore:
        cases = self.sample.cases[:most_cases]
        return CaseStore.of(
            self.rows(cases),
            self.sample.examples.keys[cases],
            self.sample.case_weights(self.type_weights)[:most_cases],
            real_records * len(cases) / self.sample.real_cases,
            self.history.label_delay_ms,
            self.seed,
        )


def _chunks(rows: Ints) -> list[Ints]:
    return np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))


@kernel
def _gather(codes: Bytes, chosen: Ints, slots: Ints) -> Bytes:
    """codes[np.ix_(chosen, slots)], several times as fast."""
    rows = np.empty((len(chosen), len(slots)), np.uint8)
    for index, record in enumerate(chosen):
        for column, slot in enumerate(slots):
            rows[index, column] = codes[record, np.uint64(slot)]
    return rows


@kernel
def _learn_rows(model: OnlineModel, rows: Bytes, cleared: Flags) -> None:
    for index in range(len(rows)):
        learn_unlabelled(model, rows[index], margin_of(model.design, model.parameters, rows[index]), 1.0)
        if cleared[index]:
            learn_cleared(model, rows[index])
