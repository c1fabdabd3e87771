"""What EM and Gibbs sampling share: the true labels as missing data (Selman 2015, appendix C).

A sample that keeps every labelled case and a share r of the other records is again a
positive-unlabelled data set. Its cases are c + (1 − c)r times as likely to be kept as a labelled
one, which raises its c and its logits by known amounts. Both methods fit the sample, then undo that.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Flags, Floats, Ints
from ccrwatch.model.core.objective import CASE, UNLABELLED
from ccrwatch.model.learners.thesis.features import LETTER_OF, LETTERS, VALUE_OF
from ccrwatch.model.learners.thesis.offline.options import Options
from ccrwatch.model.learners.thesis.offline.training import Trainer

_MOST_CELLS = 100_000_000
_MOST_COLUMNS = 4000
_INTERCEPT_SD = 20.0
C_GRID: Floats = special.expit(np.linspace(-7, 7, 5601))  # even in γ


class PointEstimate(NamedTuple):
    coefficients: Floats  # the intercept first
    c: float


@dataclass(frozen=True)
class MissingLabels:
    x: Floats  # a column of ones, then the V and T features that vary
    positions: Ints  # of those features in θ
    labelled: Flags
    unlabelled: Flags  # the remaining records are cleared
    undersampling: float  # r
    precisions: Floats  # of the normal prior on each coefficient
    fixed_c: float | None
    c_prior: tuple[float, float]

    @staticmethod
    def of(trainer: Trainer, options: Options) -> MissingLabels:
        sample, design = trainer.sample, trainer.design
        chosen = np.append(sample.cases, sample.others)
        rows, status = trainer.rows(chosen), sample.examples.status[chosen]
        letters, numeric = LETTER_OF[rows], np.flatnonzero(design.scales)
        present = np.array([np.bincount(column, minlength=LETTERS) > 0 for column in letters.T])
        present[np.arange(len(present)), design.usual_letters] = False
        columns, names = np.nonzero(present)
        positions = np.append(numeric, len(design.slots) + np.flatnonzero(present))
        if len(positions) > _MOST_COLUMNS or len(positions) * len(rows) > _MOST_CELLS:
            raise InputError(
                f"{len(rows):,} records by {len(positions):,} V and T features are past this method's limits "
                f"({_MOST_COLUMNS:,} features, {_MOST_CELLS:,} cells): lower --top or --undersample"
            )
        values = (VALUE_OF[rows[:, numeric]] - design.means[numeric]) * design.scales[numeric]
        return MissingLabels(
            np.column_stack([np.ones(len(rows)), values, letters[:, columns] == names]),
            positions,
            status == CASE,
            status == UNLABELLED,
            sample.undersampling,
            np.append(_INTERCEPT_SD, np.full(len(positions), options.prior_sd)) ** -2.0,
            options.c,
            (options.settings.prior_alpha, options.settings.prior_beta),
        )

    def sample_c(self, c: float) -> float:
        return c / (c + (1 - c) * self.undersampling)

    def offset(self, c: float) -> float:
        """From a logit in the sample to the logit in the real stream."""
        return float(np.log(self.undersampling / (c + (1 - c) * self.undersampling)))

    def case_chances(self, logits: Floats, c: float) -> Floats:
        """P(case | x, label): 1 if labelled, 0 if cleared, and otherwise (1 − c)f / (1 − cf)."""
        with np.errstate(divide="ignore"):
            hidden = special.expit(logits + np.log1p(-self.sample_c(c)))
        return np.where(self.unlabelled, hidden, self.labelled)

    def c_log_density(self, hidden_cases: float) -> Floats:
        """The log posterior of γ on `C_GRID`, given the number of unlabelled cases, up to a constant."""
        hidden = (1 - C_GRID) * self.undersampling
        labelled_cases, (alpha, beta) = self.labelled.sum(), self.c_prior
        density: Floats = (
            (labelled_cases + alpha) * np.log(C_GRID)
            + hidden_cases * np.log(hidden)
            + beta * np.log1p(-C_GRID)
            - (labelled_cases + hidden_cases) * np.log(C_GRID + hidden)
        )
        return density
