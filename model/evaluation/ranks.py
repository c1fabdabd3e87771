"""Exact AUC and average precision, in memory that grows with the cases and not with the stream."""

import numpy as np

from ccrwatch.ingest.jit import Floats


class Ranking:
    """Give it the cases' scores first, then all the other scores in any number of parts."""

    def __init__(self, case_scores: Floats) -> None:
        self.levels, self.cases = np.unique(case_scores, return_counts=True)  # ascending
        # Slot 2i + 1 holds ties with level i; the even slots hold what lies between levels.
        self._others = np.zeros(2 * len(self.levels) + 1)
        self._others_seen = 0

    def add_others(self, scores: Floats, weight: float = 1.0) -> None:
        ordered = np.sort(scores, kind="stable")  # quick if they are in order already
        ends = np.column_stack([ordered.searchsorted(self.levels, side) for side in ("left", "right")])
        self._others += weight * np.diff(ends.ravel(), prepend=0, append=len(ordered))
        self._others_seen += len(scores)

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
        return float(np.average(self._others_beaten, weights=self.cases) / self.others)

    @property
    def auc_error(self) -> float | None:
        """The standard error (DeLong, DeLong and Clarke-Pearson 1988). None without two of each kind."""
        auc, cases = self.auc, int(self.cases.sum())
        if auc is None or min(cases, self._others_seen) < 2:
            return None
        cases_by_slot = np.zeros(len(self._others))
        cases_by_slot[1::2] = self.cases
        cases_above = cases - np.cumsum(cases_by_slot) + cases_by_slot / 2
        among_cases = np.average((self._others_beaten / self.others - auc) ** 2, weights=self.cases)
        among_others = np.average((cases_above / cases - auc) ** 2, weights=self._others)
        return float(np.sqrt(among_cases / (cases - 1) + among_others / (self._others_seen - 1)))

    @property
    def average_precision(self) -> float | None:
        if not len(self.levels):
            return None
        precision = self.cases_at_or_above / self.records_at_or_above
        return float(np.average(precision, weights=self.cases))

    @property
    def records_at_or_above(self) -> Floats:
        return self.cases_at_or_above + self.others_at_or_above

    def corners(self, most: int) -> tuple[Floats, Floats]:
        """The cases and the others flagged as a threshold falls, before and after each level.

        With more levels than `most`, evenly spaced ones stand for the rest.
        """
        picked = np.unique(np.linspace(0, len(self.levels) - 1, min(most, len(self.levels))).round())
        levels = picked.astype(np.int64)[::-1]
        cases, others = self.cases_at_or_above[levels], self.others_at_or_above[levels]
        cases = np.column_stack([cases - self.cases[levels], cases]).ravel()
        others = np.column_stack([np.maximum(others - self._others[1::2][levels], 0), others]).ravel()
        return np.r_[0.0, cases, self.cases.sum()], np.r_[0.0, others, self.others]

    @property
    def _others_beaten(self) -> Floats:
        return self.others - self.others_at_or_above + self._others[1::2] / 2
