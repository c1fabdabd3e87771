"""The models' arithmetic, which gives the same bits on every CPU."""

import numpy as np

from ccrwatch.ingest.arithmetic import exp, log, scramble
from ccrwatch.ingest.jit import Floats, Keys, kernel

__all__ = ["exp", "log", "sigmoid", "sigmoids", "uniform", "uniforms"]


@kernel
def sigmoid(logit: float) -> float:
    return 1 / (1 + exp(-logit))


@kernel
def sigmoids(logits: Floats) -> Floats:
    scores = np.empty(len(logits))
    for row in range(len(logits)):
        scores[row] = sigmoid(logits[row])
    return scores


@kernel
def uniform(counter: int) -> float:
    """A number in [0, 1) that depends on the counter alone, as in SplitMix64."""
    bits = (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return float(scramble(bits) >> np.uint64(11)) / 9007199254740992.0


@kernel
def uniforms(keys: Keys) -> Floats:
    draws = np.empty(len(keys))
    for row in range(len(keys)):
        draws[row] = uniform(keys[row])
    return draws
