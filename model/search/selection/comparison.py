"""How well subsets do, on the records that they were fitted to and on others."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ccrwatch.ingest.jit import Flags, Floats
from ccrwatch.model.core.objective import CASE
from ccrwatch.model.search.selection.collinearity import decompose
from ccrwatch.model.search.selection.linearised import linearise
from ccrwatch.model.search.selection.newton import irls, terms
from ccrwatch.model.search.selection.paths import orthogonal_order
from ccrwatch.model.search.selection.problem import Choice, Problem
from ccrwatch.model.search.selection.selectors import SELECTORS


class Quality(NamedTuple):
    selector: str
    learning_error: float  # the mean negative log-likelihood
    control_error: float
    aic: float
    bic: float
    cp: float
    lg_kappa: float  # of the features' correlation matrix
    k: int


class FoldErrors(NamedTuple):
    """The control error over N folds, by the number of features, from none."""

    means: Floats
    variances: Floats


def compare(learning: Problem, control: Problem, seed: int) -> Iterator[Quality]:
    """Both problems hold the same candidates, on different records."""
    records, candidates = len(learning.status), len(learning.columns)
    full_deviance = _deviance(learning, range(candidates))
    for name, select in SELECTORS.items():
        choice = learning.choose(select(learning, np.random.default_rng(seed)))
        deviance, weights = _deviance(learning, choice.subset), len(choice.subset) + 1
        indices = decompose(learning.values(choice.subset)).condition_indices
        yield Quality(
            name,
            mean_error(learning, choice),
            mean_error(control, choice),
            aic=deviance + 2 * weights,
            bic=deviance + math.log(records) * weights,
            cp=deviance - full_deviance - (candidates + 1) + 2 * weights,
            lg_kappa=2 * math.log10(indices.max(initial=1)),
            k=len(choice.subset),
        )


def fold_errors(learning: Problem, control: Problem, folds: int, random: Generator) -> FoldErrors:
    """Each fold of the control records tests features that orthogonal search chose on all the other records.

    Learning records are never tested on: the candidates were made to fit them.
    """
    all_records = replace(
        learning,
        columns=np.hstack([learning.columns, control.columns]),
        status=np.concatenate([learning.status, control.status]),
    )
    shuffled = random.permutation(len(control.status))
    by_class = shuffled[np.argsort(control.status[shuffled] == CASE, kind="stable")]
    fold_of = np.full(len(all_records.status), -1)
    fold_of[len(learning.status) + by_class] = np.arange(len(by_class)) % folds
    errors = []
    for fold in range(folds):
        rest, tested = _on(all_records, fold_of != fold), _on(all_records, fold_of == fold)
        choices = [rest.choose(())]
        for column in orthogonal_order(linearise(rest)[0], rest.most):
            choices.append(rest.choose((*choices[-1].subset, column), choices[-1]))
        errors.append([mean_error(tested, choice) for choice in choices])
    return FoldErrors(np.mean(errors, axis=0), np.var(errors, axis=0))


def mean_error(problem: Problem, choice: Choice) -> float:
    logits = choice.fit.weights @ problem.design(choice.subset)
    return terms(logits, problem.status, problem.c)[0] / len(logits)


def _deviance(problem: Problem, subset: Sequence[int]) -> float:
    """At the greatest likelihood, as the criteria assume: the prior only keeps the weights finite."""
    return 2 * irls(problem.design(subset), problem.status, problem.c, 1e-4).loss


def _on(problem: Problem, rows: Flags) -> Problem:
    return replace(problem, columns=problem.columns[:, rows], status=problem.status[rows])
