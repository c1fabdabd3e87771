"""What the learner remembers of the stream, and how much each record of it counts."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from ccrwatch.ingest.jit import Floats, Ints
from ccrwatch.model.core.arithmetic import sigmoids
from ccrwatch.model.core.learner import Lesson, State
from ccrwatch.model.core.objective import CASE, UNLABELLED
from ccrwatch.model.core.sampling_rule import importances
from ccrwatch.model.learners.boosted.ensemble import Ensemble
from ccrwatch.model.learners.boosted.forecasts import NO_FORECAST, PARTS
from ccrwatch.model.learners.boosted.settings import BoostedSettings
from ccrwatch.model.learners.boosted.trees.gradients import Evidence, total
from ccrwatch.model.sampling.delay import DELAYS, LONG_AGO_MS, arrived_shares, with_delay
from ccrwatch.model.sampling.store import Rows, Store

_BYTES_BESIDE_CODES = 25 + PARTS
_LEAST_ROWS = 1024
_KEPT_BY_THINNING = 0.8
_CASES_PER_ROW = 0.5  # more cases than this make everything older fade
_CASES_TO_OTHERS = 0.7  # in places, when there are more of both than fit
_IMMATURE_TO_MATURE = 0.5  # in places, at most


def capacity_for(features: int, settings: BoostedSettings) -> int:
    rows = settings.store_bytes // (features + _BYTES_BESIDE_CODES)
    return min(max(rows, _LEAST_ROWS), settings.most_stored_rows)


def typical_score(rows: Rows, scores: Floats) -> float:
    """The mean score of the traffic that the rows stand for, cases aside."""
    others = np.where(rows.status == CASE, 0.0, rows.weights)
    return max(total(others * scores) / max(total(others), 1e-9), 1e-12)


def keeping_importance(rows: Rows, scores: Floats, typical: float) -> Floats:
    """Cases are all equally worth their place. Other records are worth more the higher they score."""
    values, is_case = importances(scores, typical), rows.status == CASE
    others, cases = total((rows.weights * values)[~is_case]), total(rows.weights[is_case])
    values[is_case] = _CASES_TO_OTHERS * others / cases if others and cases else 1.0
    return values


@dataclass
class Memory:
    settings: BoostedSettings
    store: Store  # each row's codes end with its forecasts
    c: float
    delays_ms: Ints
    history_end_ms: int
    labels_until_ms: int | None  # as in the training set
    typical_score: float = 1.0
    threshold: float = 0.0  # of the sampling rule
    thinnings: int = 0
    forecasts_from_ms: int = LONG_AGO_MS  # an earlier record is given none when its verdict comes
    cases_without_traffic: int = 0  # new ones, from a time that no sample covers

    @property
    def cases(self) -> float:
        """The cases that the stored ones stand for, after fading."""
        rows = self.store.rows
        return total(rows.weights[rows.status == CASE])

    def add(self, rows: Rows, model: Ensemble, clock_ms: int) -> None:
        self.store.extend(rows, lambda: self.thin(self.store.capacity, model, clock_ms))

    def add_verdict(self, lesson: Lesson, model: Ensemble) -> None:
        """It replaces its record's sample, and takes over that one's forecasts. Its codes are the store's."""
        codes, replaced = lesson.codes, self.store.remove(lesson.key, UNLABELLED)
        if replaced is not None:
            codes[-PARTS:] = replaced[-PARTS:]
        elif lesson.backlog or lesson.time_ms < self.forecasts_from_ms:
            codes[-PARTS:] = NO_FORECAST
        if lesson.status == CASE and not lesson.backlog:
            self.delays_ms = with_delay(self.delays_ms, lesson.clock_ms - lesson.time_ms)
        elif lesson.status == CASE and lesson.time_ms > self.history_end_ms:
            self.cases_without_traffic += 1
        key, status = np.array([lesson.key], np.uint64), np.array([lesson.status], np.uint8)
        row = Rows(key, np.array([min(lesson.time_ms, lesson.clock_ms)]), status, np.ones(1), codes[None])
        self.add(row, model, lesson.clock_ms)

    def thin(self, capacity: int, model: Ensemble, clock_ms: int) -> None:
        """Leave room in a store of this capacity, and set the sampling rule to match."""
        rows, maturity = self.store.rows, self._reweigh(capacity, clock_ms)
        scores = sigmoids(model.logits(rows.codes))
        self.typical_score = typical_score(rows, scores)
        if self.store.size < capacity:
            return
        # Under a long label delay, the records that wait must not crowd out those that teach.
        waiting = min(1.0, _IMMATURE_TO_MATURE * _mature_over_immature(rows, maturity))
        factors = maturity + (1 - maturity) * waiting
        values = keeping_importance(rows._replace(weights=rows.weights * factors), scores, self.typical_score)
        self.thinnings += 1
        kept = int(capacity * _KEPT_BY_THINNING)
        self.threshold = self.store.thin(factors * values, kept, -self.thinnings) / waiting

    def evidence(self, clock_ms: int, for_testing: bool = False) -> Evidence:
        """The rows, weighted by maturity. For learning, each counts a little before any label is due."""
        rows, maturity = self.store.rows, self._reweigh(self.store.capacity, clock_ms)
        if not for_testing:
            least = self.settings.immature_weight * min(1.0, _mature_over_immature(rows, maturity))
            maturity = np.maximum(maturity, least)
        features = rows.codes.shape[1] - PARTS
        return Evidence(rows.codes, rows.status, rows.weights * maturity, self.c, features)

    def fade_before(self, change_ms: int, clock_ms: int) -> None:
        """Earlier records now count for little, and the old model's forecasts for nothing."""
        rows = self.store.rows
        rows.weights[rows.times_ms < change_ms] *= self.settings.weight_before_change
        rows.codes[:, -PARTS:] = NO_FORECAST
        self.threshold *= self.settings.weight_before_change
        self.forecasts_from_ms = clock_ms

    def state(self) -> State:
        numbers = {field.name: getattr(self, field.name) for field in fields(self)[2:]}
        return {"rows": self.store.rows._asdict(), **numbers}

    @staticmethod
    def restore(state: State, features: int, settings: BoostedSettings) -> Memory:
        store = Store(capacity_for(features, settings), features + PARTS)
        store.load(state["rows"])
        memory = Memory(settings, store, **{name: value for name, value in state.items() if name != "rows"})
        if memory.delays_ms.shape != (DELAYS,) or not (memory.typical_score > 0 and 0 < memory.c <= 1):
            raise ValueError("its stored records have values that cannot exist")
        return memory

    def _reweigh(self, capacity: int, clock_ms: int) -> Floats:
        """Bring the weights up to date. Returns each row's maturity: the chance that its label has come."""
        rows, cases = self.store.rows, max(self.cases, 1.0)
        if self.cases_without_traffic:  # assume the usual traffic around them, so that the base rate holds
            rows.weights[rows.status == UNLABELLED] *= cases / max(cases - self.cases_without_traffic, 1)
            self.cases_without_traffic = 0
        maturity = self._maturity(rows, clock_ms)
        kept = _CASES_PER_ROW * capacity / cases
        if kept < 1:
            rows.weights[:] *= 1 - maturity * (1 - kept)
        return maturity

    def _maturity(self, rows: Rows, clock_ms: int) -> Floats:
        now_ms = clock_ms if self.labels_until_ms is None else max(clock_ms, self.labels_until_ms)
        mature_ms = now_ms - int(self.delays_ms.max())
        if self.labels_until_ms is None:
            mature_ms = max(mature_ms, self.history_end_ms)
        waiting = np.flatnonzero((rows.times_ms > mature_ms) & (rows.status == UNLABELLED))
        maturity = np.ones(len(rows.keys))
        maturity[waiting] = arrived_shares(rows.times_ms[waiting], self.delays_ms, now_ms)
        return maturity


def _mature_over_immature(rows: Rows, maturity: Floats) -> float:
    return (total(rows.weights * maturity) + 1) / (total(rows.weights * (1 - maturity)) + 1)
