"""A learner whose scores a test dictates, and which only notes what it is told."""

import numpy as np

from ccrwatch.ingest.batch import Batch
from ccrwatch.model.core.sampling_rule import SamplingRule
from ccrwatch.worker.replay.labelling import Marks
from ccrwatch.worker.replay.lockstep import Lockstep

NO_MARKS = Marks([], {}, [])


class Dictated:
    """Its logit is the number that the record's first eight bytes spell."""

    sampling_rule = SamplingRule(typical_score=0.001, threshold=50.0)

    def __init__(self):
        self.heard, self.samples = [], []

    @property
    def predictor(self):
        return self

    def score(self, codes):
        return codes[:, :8].copy().view(np.float64)[:, 0]

    def observe(self, samples):
        self.samples.append(samples)

    def learn(self, lesson):
        self.heard.append(lesson)

    def forget(self, key):
        self.heard.append("forget")

    def work(self, clock_ms):
        return False


def batch_of(times_ms, logits):
    return Batch(np.arange(len(logits)).astype("S9"), times_ms, logits.view(np.uint8).reshape(-1, 8))


def dictated(model, partitions=1):
    run = Lockstep(model, partitions, sampled=1.0, explains=False)
    run.trainer.learner = Dictated()
    run.scorer.update = run.trainer.update
    return run


def drive(run, batch, homes=None, marks=NO_MARKS):
    return run.run(batch, np.zeros(len(batch), np.int64) if homes is None else homes, marks)
