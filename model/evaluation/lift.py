"""How near the top of the traffic a model ranks some records.

A record in the top fraction q of the traffic has a lift of -ln q, less what chance gives. Unlike
AUC, it tells the top 1% from the top 5%, which is where a budget of alerts is spent.
"""

import math

import numpy as np

from ccrwatch.ingest.jit import Floats
from ccrwatch.model.core.arithmetic import sigmoids

TOP = 0.005  # all ranks within this fraction count alike, so that a small sample of traffic will do


def lifts(logits: Floats, traffic: Floats) -> Floats:
    """For each of `logits`, among the traffic's. A tie gets the mean over the ranks that it spans."""
    ordered, places = np.sort(traffic), len(traffic) + 1
    best = (len(ordered) - ordered.searchsorted(logits, "right")) / places
    worst = (places - ordered.searchsorted(logits, "left")) / places
    return np.asarray((_integral(worst) - _integral(best)) / (worst - best) - (1 - TOP))


def expected_lift(logits: Floats, believed: Floats) -> float:
    """The mean lift of the traffic's cases by `logits`, if each record is a case by the chance `believed`."""
    return float(np.average(lifts(logits, logits), weights=sigmoids(believed) + 1e-300))


def typical_rank(lift: float) -> float:
    """The top fraction of the traffic that a mean lift stands for. Chance gives 0.37."""
    return math.exp(-lift - (1 - TOP))


def _integral(fractions: Floats) -> Floats:
    """Of -ln max(q, TOP), from 0."""
    return np.asarray(np.maximum(fractions - TOP, 0) - fractions * np.log(np.maximum(fractions, TOP)))
