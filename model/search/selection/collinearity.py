"""Variance inflation factors and Belsley's decomposition. `columns` has a row per feature."""

from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.jit import Floats

MOST_VIF = 10.0

_SMALLEST_EIGENVALUE = 1e-12  # exact dependence reads as a huge VIF, not as a division by zero


class Decomposition(NamedTuple):
    condition_indices: Floats  # η, rising
    variances: Floats  # [index, feature]: the parts of each weight's variance, over σ²

    @property
    def vifs(self) -> Floats:
        """1 / (1 − R²) of each feature's regression on the others."""
        vifs: Floats = self.variances.sum(axis=0)
        return vifs

    @property
    def shares(self) -> Floats:
        return self.variances / self.vifs


def decompose(columns: Floats) -> Decomposition:
    """The features are centred and scaled to unit length, so XᵀX = VΛ²Vᵀ is their correlation matrix."""
    centred = columns - columns.mean(axis=1, keepdims=True, dtype=np.float64)
    gram = centred @ centred.T
    lengths = np.sqrt(np.maximum(np.diag(gram), 1e-300))
    squares, vectors = np.linalg.eigh(gram / lengths / lengths[:, None])
    squares = np.maximum(squares[::-1], _SMALLEST_EIGENVALUE)
    return Decomposition(np.sqrt(squares[:1] / squares), vectors.T[::-1] ** 2 / squares[:, None])


def belsley_suspects(decomposition: Decomposition) -> list[int]:
    """The features with much of their variance at the high condition indices, the most involved first.

    An index counts as high from √10 on, or if it is the highest. A VIF of 10 needs η² of at least 10.
    """
    indices = decomposition.condition_indices
    involvement = decomposition.shares[indices**2 >= min(MOST_VIF, indices[-1] ** 2)].sum(axis=0)
    inflated = decomposition.vifs > MOST_VIF / 2
    ranked = np.argsort(-involvement, kind="stable")
    return [int(i) for i in ranked if inflated[i] and involvement[i] >= min(0.5, involvement[inflated].max())]
