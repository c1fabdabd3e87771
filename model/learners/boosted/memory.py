"""What a learner remembers of the stream, and how much each record of it counts."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ccrwatch.ingest.jit import Floats, Ints
from ccrwatch.model.core.arithmetic import sigmoids
from ccrwatch.model.core.learner import State
from ccrwatch.model.core.objective import CASE, UNLABELLED
from ccrwatch.model.learners.boosted.importance import importance, typical_score
from ccrwatch.model.learners.boosted.trees.forest import Forest, logits_of
from ccrwatch.model.learners.boosted.trees.pulls import Evidence, total
from ccrwatch.model.sampling.delay import DELAYS, arrived_shares, with_delay
from ccrwatch.model.sampling.store import Rows, Store

_STORE_BYTES = 3_100_000
_BYTES_BESIDE_CODES = 25
_LEAST_ROWS, _MOST_ROWS = 1024, 16384
_KEPT_BY_THINNING = 0.9
_CASES_PER_ROW = 0.5  # more cases than this make everything older fade

# A record counts a little before any label on it is due, so that a flood of high scores is
# corrected in hours. Together, those records may not outweigh or crowd out the mature ones.
_EARLY_SAY = 0.1
_EARLY_WEIGHT_SHARE = 0.1
_EARLY_PLACES_SHARE = 0.5


def capacity_for(features: int) -> int:
    return min(max(_STORE_BYTES // (features + _BYTES_BESIDE_CODES), _LEAST_ROWS), _MOST_ROWS)


@dataclass
class Memory:
    store: Store
    delays_ms: Ints
    typical: float  # the traffic's mean score
    bar: float = 0.0  # what a new record must meet to be stored
    thinnings: int = 0

    @property
    def cases(self) -> float:
        """The cases that the stored ones stand for, after fading."""
        rows = self.store.rows
        return total(rows.weights[rows.status == CASE])

    def add(self, rows: Rows, forest: Forest, clock_ms: int) -> None:
        """Store rows that there is room for, and leave room for more."""
        self.store.add(rows)
        if not self.store.room:
            self.thin(self.store.capacity, forest, clock_ms)

    def thin(self, capacity: int, forest: Forest, clock_ms: int) -> None:
        rows = self.store.rows
        maturity = self._fade(capacity, clock_ms)
        scores = sigmoids(logits_of(forest, rows.codes))
        self.typical = typical_score(rows, scores)
        if self.store.size >= capacity:
            early = min(1.0, _EARLY_PLACES_SHARE * _mature_over_early(rows, maturity))
            standing = maturity + (1 - maturity) * early
            values = standing * importance(
                rows._replace(weights=rows.weights * standing), scores, self.typical
            )
            self.thinnings += 1
            self.bar = self.store.thin(values, int(capacity * _KEPT_BY_THINNING), -self.thinnings) / early

    def evidence(self, c: float, clock_ms: int) -> Evidence:
        rows, maturity = self.store.rows, self._fade(self.store.capacity, clock_ms)
        least = min(_EARLY_SAY, _EARLY_WEIGHT_SHARE * _mature_over_early(rows, maturity))
        return Evidence(rows.codes, rows.status, rows.weights * np.maximum(maturity, least), c)

    def note_delay(self, delay_ms: int) -> None:
        self.delays_ms = with_delay(self.delays_ms, delay_ms)

    def assume_traffic_for_a_case(self) -> None:
        """Make up for the unseen records that came with a case, so that the base rate holds."""
        rows = self.store.rows
        rows.weights[rows.status == UNLABELLED] *= 1 + 1 / max(self.cases, 1.0)

    def _fade(self, capacity: int, clock_ms: int) -> Floats:
        """Scale the past down to the cases that a store can speak for, and return each row's maturity.

        That is the chance that its label would have come by now.
        """
        rows = self.store.rows
        maturity = arrived_shares(rows.times_ms, self.delays_ms, clock_ms)
        maturity[rows.status != UNLABELLED] = 1
        kept = _CASES_PER_ROW * capacity / max(self.cases, 1.0)
        if kept < 1:
            rows.weights[:] *= 1 - maturity * (1 - kept)
        return maturity

    def state(self) -> State:
        numbers = {"typical": self.typical, "bar": self.bar, "thinnings": self.thinnings}
        return {"rows": self.store.rows._asdict(), "delays_ms": self.delays_ms, **numbers}

    @staticmethod
    def restore(state: State, features: int) -> Memory:
        store = Store(capacity_for(features), features)
        store.load(state["rows"])
        if state["delays_ms"].shape != (DELAYS,) or not state["typical"] > 0:
            raise ValueError("its stored records have values that cannot exist")
        return Memory(store, state["delays_ms"], state["typical"], state["bar"], state["thinnings"])


def _mature_over_early(rows: Rows, maturity: Floats) -> float:
    return (total(rows.weights * maturity) + 1) / (total(rows.weights * (1 - maturity)) + 1)
