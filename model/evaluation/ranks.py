"""Exact AUC and average precision, in memory that grows with the cases and not with the stream."""

import numpy as np

from ingest.jit import Floats


class Ranking:
    """Give it the cases' scores first, then all the other scores in any number of parts."""

    def __init__(self, case_scores: Floats) -> None:
        self.levels, self.cases = np.unique(case_scores, return_counts=True)  # ascending
        # Slot 2i + 1 holds ties with level i; the even slots hold what lies between levels.
        self._others = np.zeros(2 * len(self.levels) + 1)

    def add_others(self, scores: Floats, weight: float = 1.0) -> None:
        slots = np.searchsorted(self.levels, scores, "left") + np.searchsorted(self.levels, scores, "right")
        np.add.at(self._others, slots, weight)

    @property
    def others(self) -> float:
        return float(self._others.sum())

    @property
    def others_at_or_above(self) -> Floats:
        return np.cumsum(self._others[::-1])[::-1][1::2]

    @property
    def cases_at_or_above(self) -> Floats:
        return np.cumsum(self.cases[::-1], dtype=np.float64)[::-1]

    @property
    def auc(self) -> float | None:
        """None unless there are both cases and others."""
        if not len(self.levels) or not self.others:
            return None
        beaten = self.others - self.others_at_or_above + self._others[1::2] / 2
        return float(np.average(beaten, weights=self.cases) / self.others)

    @property
    def average_precision(self) -> float | None:
        if not len(self.levels):
            return None
        precision = self.cases_at_or_above / (self.cases_at_or_above + self.others_at_or_above)
        return float(np.average(precision, weights=self.cases))
