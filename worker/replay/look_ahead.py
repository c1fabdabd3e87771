"""Logits from beyond the end of a turn, since most turns leave the predictor as it was."""

from __future__ import annotations

import numpy as np

from ccrwatch.ingest.jit import Bytes, Floats
from ccrwatch.model.core.learner import Predictor

_SHARE_AHEAD = 0.5  # of the records that a predictor has lasted for: the most work that a change can waste


class LookAhead:
    def __init__(self) -> None:
        self._predictor: Predictor | None = None
        self._lasted = 0
        self.begin(np.zeros((0, 0), np.uint8), np.zeros(0))

    def begin(self, codes: Bytes, logits: Floats) -> None:
        """A new batch, and the array for its logits."""
        self._codes, self._logits, self._filled = codes, logits, 0

    def reach(self, predictor: Predictor, start: int, stop: int) -> None:
        """Make the logits of these rows the predictor's. Each call starts where the last one stopped."""
        if predictor is not self._predictor:
            self._predictor, self._lasted, self._filled = predictor, 0, start
        if self._filled < stop:
            rows = slice(self._filled, stop + int(_SHARE_AHEAD * self._lasted))
            self._logits[rows], self._filled = predictor.score(self._codes[rows]), rows.stop
        self._lasted += stop - start
