"""scikit-learn's SGD at its fastest: float32, batches, no checks, no shuffling."""

import numpy as np
import sklearn
from sklearn.linear_model import SGDClassifier

sklearn.set_config(assume_finite=True, skip_parameter_validation=True)


class BatchedSgd:
    def __init__(self, first_codes: np.ndarray, penalty: str | None = None) -> None:
        self._mean = first_codes.mean(axis=0, dtype=np.float32)
        self._scale = 1 / (first_codes.std(axis=0, dtype=np.float32) + 1)
        self._model = SGDClassifier(loss="log_loss", penalty=penalty, shuffle=False)
        self._model.partial_fit(
            np.zeros((2, len(self._mean)), np.float32), [False, True], classes=[False, True]
        )

    def step(self, codes: np.ndarray, is_case: np.ndarray, share: float = 1.0) -> np.ndarray:
        """Normalise and score the records, then learn from a share of them."""
        values = codes.astype(np.float32)
        values -= self._mean
        values *= self._scale
        logits = self._model.decision_function(values)
        learned = slice(max(round(share * len(codes)), 1))
        self._model.partial_fit(values[learned], is_case[learned])
        return logits
