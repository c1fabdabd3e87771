"""What passes between the group's one learner and its scorers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from ccrwatch.ingest.jit import Floats, Ints
from ccrwatch.model.core.arithmetic import exp, sigmoid
from ccrwatch.model.core.learner import Predictor, Samples
from ccrwatch.model.core.sampling_rule import SamplingRule
from ccrwatch.model.scoring.budget import flood_cap, logit_at
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.model.scoring.policy import LOSS

# Raise this with any change to the arithmetic of a scorer or a predictor.
STEP_VERSION = 2

BACKLOG_DAYS, BACKLOG_RECORDS = 0.5, 16  # whichever is more
_LEAST_SHARE = 1 / 12  # for the flood cap: fraud may land on a partition that is otherwise idle


class NonFiniteError(Exception):
    """The parameters have broken down, and only another model will help."""


@dataclass(frozen=True, eq=False)
class Update:
    """All that a scorer needs from the learner."""

    model: Model
    predictor: Predictor
    sampling_rule: SamplingRule | None  # None for a frozen model
    cut: float  # the budget's threshold, in bins
    alerts_per_day: float
    records_per_day: float
    shares: Floats  # of the traffic, by partition
    capped_days: tuple[int, ...]  # on which the group may open no more reviews

    @property
    def threshold(self) -> float:
        """A score or, if the policy ranks by that, an expected loss."""
        policy = self.model.policy
        if policy.threshold is not None:
            return policy.threshold
        return exp(logit_at(self.cut)) if policy.rank == LOSS else sigmoid(logit_at(self.cut))

    def share(self, partition: int) -> float:
        return float(self.shares[partition]) if partition < len(self.shares) else 0.0

    def backlog_records(self, partition: int) -> float:
        """A partition with more than this to score is working through a backlog."""
        share = max(self.share(partition), 1 / len(self.shares))
        return max(BACKLOG_DAYS * self.records_per_day * share, BACKLOG_RECORDS)

    def flood_cap(self, partition: int) -> int:
        share = max(self.share(partition), 1 / len(self.shares), _LEAST_SHARE)
        return flood_cap(self.alerts_per_day * share)


class Report(NamedTuple):
    """What a scorer has seen since its last report."""

    partitions: Ints
    records: Ints  # of each of those partitions, without the repeats
    start_ms: int  # event time at the first record and the last; UNKNOWN_MS until there is one
    clock_ms: int
    latest_ms: int  # the highest recent timestamp, which may be a stray one
    bins: Ints  # of the logits, or of the logarithms of the expected losses
    counts: Ints
    over_threshold: int
    alert_days: list[int]  # one for each review that the budget paid for
    samples: Samples
