"""Drive a learner as the group does: score, sample, observe, work."""

import numpy as np

from ccrwatch.model.core.arithmetic import sigmoids
from ccrwatch.model.core.learner import Samples


def offer(learner, keys, times_ms, codes):
    """The records' logits, and how many of them were sampled."""
    logits = learner.predictor.score(codes)
    rows, weights = learner.sampling_rule.draw(keys, sigmoids(logits))
    learner.observe(Samples(keys[rows], times_ms[rows], weights, codes[rows]))
    return logits, len(rows)


def feed(learner, keys, times_ms, codes):
    """`offer`, and then all the work that is due."""
    offered = offer(learner, keys, times_ms, codes)
    catch_up(learner, int(times_ms[-1]))
    return offered


def catch_up(learner, clock_ms):
    while learner.work(clock_ms):
        pass
    return learner


def every_record(codes, times_ms=0):
    count = len(codes)
    return Samples(
        np.arange(count, dtype=np.uint64), np.zeros(count, np.int64) + times_ms, np.ones(count), codes
    )
