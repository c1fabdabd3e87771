"""The part of the history that is held in memory (Selman 2015, §4.1.1)."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ccrwatch.ingest.jit import Flags, Floats, Ints
from ccrwatch.model.core.objective import CASE
from ccrwatch.model.core.training import Examples, TrainingSet
from ccrwatch.model.sampling.history import draw_stratified

_MOST_BYTES = 320 * 2**20  # of the records without a case label; cases get a quarter of it
_MOST_CASES = 50_000


@dataclass(frozen=True)
class FitSample:
    examples: Examples
    cases: Ints  # rows of `examples`, in random order
    others: Ints  # unlabelled or cleared
    real_cases: float  # how many labelled cases `cases` stands for
    real_others: float

    @property
    def undersampling(self) -> float:
        """The chance that another record is here, over the chance that a labelled case is."""
        return (len(self.others) / self.real_others) / (len(self.cases) / self.real_cases)

    def folds(self, count: int) -> tuple[Ints, Ints]:
        """The fold of each case and of each other record, with both spread evenly."""
        return np.arange(len(self.cases)) % count, np.arange(len(self.others)) % count

    def part(self, cases: Flags, others: Flags) -> FitSample:
        """A random part, which stands for a history as much smaller."""
        real_cases, real_others = self.real_cases * cases.mean(), self.real_others * others.mean()
        return FitSample(self.examples, self.cases[cases], self.others[others], real_cases, real_others)

    def with_cases_unlabelled(self, rows: Ints, rng: np.random.Generator) -> FitSample:
        """These cases join the other records, thinned as those were."""
        joining = rows[rng.random(len(rows)) < self.undersampling]
        real_others = self.real_others + self.real_cases * len(rows) / len(self.cases)
        return replace(self, others=rng.permutation(np.append(self.others, joining)), real_others=real_others)

    def of_type(self, case_type: str, rng: np.random.Generator) -> FitSample:
        """As if only this type were ever labelled."""
        chosen = self.examples.case_types[self.cases] == case_type.encode()
        rest = self.with_cases_unlabelled(self.cases[~chosen], rng)
        return replace(rest, cases=self.cases[chosen], real_cases=self.real_cases * chosen.mean())

    def case_weights(self, type_weights: dict[str, float]) -> Floats:
        return np.array(
            [type_weights.get(name.decode(), 1.0) for name in self.examples.case_types[self.cases]]
        )


def draw_sample(history: TrainingSet, most_others: int, rng: np.random.Generator) -> FitSample:
    """One pass. Keeps a random choice of the cases and of the other records: all, if they fit."""
    rows_that_fit = _MOST_BYTES // history.statistics.features
    limits = min(_MOST_CASES, rows_that_fit // 4), min(most_others, rows_that_fit)
    thinning, parts = draw_stratified(history, *limits, rng)
    held = Examples(*map(np.concatenate, zip(*parts, strict=True)))
    cases, others = (rng.permutation(np.flatnonzero((held.status == CASE) == kind)) for kind in (True, False))
    return FitSample(held, cases, others, history.cases, len(others) * thinning.other_weight)
