"""Selectors that move one feature at a time, and refit after each move."""

import numpy as np
from numpy.random import Generator

from ccrwatch.ingest.jit import Floats
from ccrwatch.model.search.selection.collinearity import MOST_VIF, belsley_suspects, decompose
from ccrwatch.model.search.selection.problem import Choice, Problem, Subset

_TRIES = 3  # moves that get a full fit: those with the best estimated gain
_ESTIMATE_SLACK = 2.0  # how far an estimated gain may fall short of the fitted one
_LEAST_PROGRESS = 0.1
_ADD_SLACK = 2.0  # ΔS: how far the Add stage may climb above its least error


def stepwise(problem: Problem, random: Generator) -> Subset:
    """Add the best feature, then drop any that gains less than its penalty, until neither helps."""
    choice = problem.choose(())
    while len(choice.subset) < problem.most:
        grown = _add(problem, choice)
        if not grown or grown.error > choice.error - _LEAST_PROGRESS:
            break
        choice = _prune(problem, grown)
    return choice.subset


def add_del(problem: Problem, random: Generator) -> Subset:
    return improve(problem, problem.choose(())).subset


def improve(problem: Problem, start: Choice) -> Choice:
    """Add and Del stages until the error is stable. Where they stall, one feature replaces another."""
    best = _del_stage(problem, start)
    while True:
        grown = _add_stage(problem, best)
        trial = best if grown is best else _del_stage(problem, grown)
        if trial.error > best.error - _LEAST_PROGRESS:
            trial = _exchange(problem, best)
        if trial.error > best.error - _LEAST_PROGRESS:
            return best
        best = trial


def _add_stage(problem: Problem, choice: Choice) -> Choice:
    best = choice
    while len(choice.subset) <= problem.most:  # one too many, so that the weakest can make room
        grown = _add(problem, choice)
        if not grown or grown.error > best.error + _ADD_SLACK:
            break
        choice = grown
        best = choice if choice.error < best.error else best
    return best


def _del_stage(problem: Problem, choice: Choice) -> Choice:
    """Belsley's rule names the features behind a dependence, and the least useful of them goes."""
    while len((choice := _prune(problem, choice)).subset) > 1:
        decomposition = decompose(problem.values(choice.subset))
        if decomposition.vifs.max() <= MOST_VIF:
            break
        worth = _worth(problem, choice)
        choice = _without(problem, choice, min(belsley_suspects(decomposition), key=lambda i: worth[i]))
    return choice


def _add(problem: Problem, choice: Choice) -> Choice | None:
    net_gains = problem.score_tests(choice).gains - problem.penalties.of_adding(choice.subset)
    net_gains[list(choice.subset)] = -np.inf
    tried = [
        problem.choose((*choice.subset, column), choice)
        for column in np.argsort(-net_gains, kind="stable")[:_TRIES]
        if net_gains[column] > -_ESTIMATE_SLACK
    ]
    return min(tried, key=lambda trial: trial.error, default=None)


def _prune(problem: Problem, choice: Choice) -> Choice:
    while choice.subset:
        worth = _worth(problem, choice)
        too_many = len(choice.subset) > problem.most
        if worth.min() > _ESTIMATE_SLACK and not too_many:
            break
        pruned = _without(problem, choice, int(worth.argmin()))
        if pruned.error > choice.error and not too_many:
            break
        choice = pruned
    return choice


def _exchange(problem: Problem, choice: Choice) -> Choice:
    """The first exchange that lowers the error, of those with the best estimated gain."""
    if not choice.subset:
        return choice
    slopes, curvatures, regressions = problem.score_tests(choice)
    steps = slopes / curvatures
    weights = choice.fit.weights - regressions * steps[:, None]
    variances = np.diag(np.linalg.inv(choice.fit.information)) + regressions**2 / curvatures[:, None]
    net_gains = (slopes * steps / 2)[:, None] - (weights**2 / variances / 2)[:, 1:]
    for position in range(len(choice.subset)):
        rest = _rest(choice, position)
        saved = problem.penalties.of(choice.subset) - problem.penalties.of(rest)
        net_gains[:, position] += saved - problem.penalties.of_adding(rest)
    net_gains[list(choice.subset)] = -np.inf
    columns = net_gains.argmax(axis=0)
    for position in np.argsort(-net_gains.max(axis=0), kind="stable")[: 2 * _TRIES]:
        if net_gains[columns[position], position] > _LEAST_PROGRESS:
            trial = problem.choose((*_rest(choice, int(position)), columns[position]), choice)
            if trial.error < choice.error - _LEAST_PROGRESS:
                trial = _del_stage(problem, trial)
            if trial.error < choice.error - _LEAST_PROGRESS:
                return trial
    return choice


def _worth(problem: Problem, choice: Choice) -> Floats:
    """What each feature gains beyond its penalty."""
    rests = [problem.penalties.of(_rest(choice, position)) for position in range(len(choice.subset))]
    worth: Floats = choice.removal_costs - (problem.penalties.of(choice.subset) - np.array(rests))
    return worth


def _without(problem: Problem, choice: Choice, position: int) -> Choice:
    return problem.choose(_rest(choice, position), choice)


def _rest(choice: Choice, position: int) -> Subset:
    return choice.subset[:position] + choice.subset[position + 1 :]
