"""Cases and other records counted in bands of score: for distributions and for calibration."""

from itertools import pairwise

import numpy as np

from ccrwatch.ingest.jit import Floats

FINE_EDGES = np.r_[0.0, 10.0 ** (np.arange(-120, 1) / 10)]
CALIBRATION_EDGES = np.array([0, 1e-6, 1e-5, 1e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 0.6, 0.8, 1])


class Bands:
    """A band holds its lower edge, and the last one both."""

    def __init__(self, edges: Floats) -> None:
        self.edges = edges
        self.cases = np.zeros(len(edges) - 1, np.int64)
        self.others_seen = np.zeros(len(edges) - 1, np.int64)
        self.others = np.zeros(len(edges) - 1)  # weighted
        self.score_sums = np.zeros(len(edges) - 1)  # weighted, of both: the cases that the scores predict

    def add_cases(self, scores: Floats) -> None:
        self.cases += self._count(scores, 1.0)

    def add_others(self, scores: Floats, weight: float = 1.0) -> None:
        counts = self._count(scores, weight)
        self.others_seen += counts
        self.others += counts * weight

    def _count(self, scores: Floats, weight: float) -> np.ndarray:
        ordered = np.sort(scores, kind="stable")  # quick if they are in order already
        ends = np.r_[0, ordered.searchsorted(self.edges[1:-1]), len(ordered)]
        self.score_sums += weight * np.array([ordered[start:stop].sum() for start, stop in pairwise(ends)])
        return np.asarray(np.diff(ends))
