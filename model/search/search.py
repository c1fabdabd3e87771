"""The search: each step generates candidates, and Add/Del chooses among them and those it has."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ccrwatch.ingest.jit import Floats
from ccrwatch.model.formulas.simplify import simplify
from ccrwatch.model.formulas.tree import Feature, Tree
from ccrwatch.model.search.candidates import Candidate, add_candidates, carry_over, selection_problem
from ccrwatch.model.search.generation import enumeration, pairs
from ccrwatch.model.search.generation.genetic import breed
from ccrwatch.model.search.generation.guided import Guide
from ccrwatch.model.search.generation.space import SearchSpace
from ccrwatch.model.search.sample import SearchSample
from ccrwatch.model.search.selection.comparison import mean_error
from ccrwatch.model.search.selection.greedy import improve
from ccrwatch.model.search.selection.problem import Choice, Problem, Selector

GENERATORS = ("guided", "genetic", "exhaustive", "polynomial")
LISTED_INPUTS = 12  # the strongest inputs, which the exhaustive and polynomial generators combine

_TREES_A_STEP = 400
_MOST_NODES = 14  # of a tree that is still easy to read
_RUNNERS_UP = 60
_PATIENCE = 6  # steps without progress that end a guided search
_TRIAL_STEPS = 4
_FEWEST_TRIAL_CASES = 80
_SURCHARGES = (0.0, 0.7, 1.6, 3.0)
_LEAST_PROGRESS = 1.0  # in log-likelihood, for a step not to count as idle
_FIRST_STEPS = 2  # after which every other step starts from a perturbed choice
_MOST_REMOVED = 10
_PRODUCTS_EVERY = 5  # steps


@dataclass(frozen=True)
class SearchPlan:
    c: float
    most: int = 25
    seed: int = 0
    generator: str = "guided"
    depth: int = 3
    degree: int = 2


class Search:
    """It reads no clock: the caller takes as many steps as there is time for, then calls `end_trial`.

    The first steps are a trial without a quarter of the records. Those then show whether the weaker
    features hold up, and so what surcharge the rest of the search puts on the penalties.
    """

    def __init__(self, space: SearchSpace, plan: SearchPlan) -> None:
        self.space, self.plan, self.surcharge = space, plan, _SURCHARGES[1]
        self._trial: tuple[SearchSpace, SearchSample] | None = (
            None  # the whole space, and the control records
        )
        if space.sample.is_case.sum() >= _FEWEST_TRIAL_CASES:
            learning, control = space.sample.hold_out(4)
            self.space, self.surcharge, self._trial = space.on(learning), _SURCHARGES[0], (space, control)
        self.steps, self.finished = 0, False
        self.pool: list[Candidate] = []  # the chosen features, then the runners-up
        self.choice = self.problem().choose(())
        self._random = np.random.default_rng(plan.seed)
        self._listing: Iterator[Tree] | None = None
        self._idle_steps = 0

    @property
    def features(self) -> tuple[Feature, ...]:
        """The chosen features, the most useful first."""
        return tuple(self.pool[column].feature for column in self.choice.subset)

    def real_weights(self) -> tuple[float, Floats]:
        """The intercept and the weights of the features' own values, for a logit in the real stream."""
        chosen, weights = self.pool[: len(self.choice.subset)], self.choice.fit.weights
        slopes = weights[1:] / [candidate.span for candidate in chosen]
        intercept = weights[0] - slopes @ [candidate.mean for candidate in chosen]
        return float(intercept) - self.space.sample.thinning.offset(self.plan.c), slopes

    def problem(self) -> Problem:
        return selection_problem(self.pool, self.space, self.plan.c, self.plan.most, self.surcharge)

    def step(self) -> None:
        start = self._perturb() if self.steps >= _FIRST_STEPS and self.steps % 2 else self.choice
        trees = list(self._generate(start))
        self.pool = add_candidates(self.pool, trees, self.space)
        problem, error = self.problem(), self.choice.error
        found = improve(problem, start)
        self._keep(problem, found if start is self.choice or found.error < error else self.choice)
        self.steps += 1
        self._idle_steps = 0 if self.choice.error < error - _LEAST_PROGRESS else self._idle_steps + 1
        patience = _PATIENCE if self.plan.generator == "guided" else 4 * _PATIENCE
        self.finished = not trees if self._listing else self._idle_steps >= patience
        if self.steps == _TRIAL_STEPS:
            self.end_trial()

    def end_trial(self) -> None:
        """Set the surcharge, and move on to all the records. After the trial this does nothing."""
        if not self._trial:
            return
        (whole, control), self._trial = self._trial, None
        self.surcharge, self.space = self._surcharge_for(control), whole
        chosen = {feature.tree for feature in self.features}
        self.pool = add_candidates([], (candidate.feature.tree for candidate in self.pool), whole)
        columns = {candidate.feature.tree: column for column, candidate in enumerate(self.pool)}
        problem = self.problem()
        start = problem.choose(column for tree, column in columns.items() if tree in chosen)
        self._keep(problem, improve(problem, start))
        self._idle_steps = min(self._idle_steps, _PATIENCE // 2)

    def reselect(self, selector: Selector) -> None:
        """Let another selector choose among the chosen features and the runners-up."""
        if self.pool:
            problem = self.problem()
            self._keep(problem, problem.choose(selector(problem, self._random)))

    def _surcharge_for(self, control: SearchSample) -> float:
        """The middle one of those whose choices do about as well as the best on the control records."""
        losses, choice = {}, self.choice
        held_out = carry_over(self.problem(), self.pool, control)
        for surcharge in _SURCHARGES:
            problem = selection_problem(self.pool, self.space, self.plan.c, self.plan.most, surcharge)
            choice = improve(problem, problem.choose(choice.subset, choice))
            losses[surcharge] = mean_error(held_out, choice) * len(control)
        as_good = [surcharge for surcharge, loss in losses.items() if loss <= min(losses.values()) + 1]
        return as_good[len(as_good) // 2]

    def _perturb(self) -> Choice:
        """The choice without some features that share inputs.

        Several features can imitate one better one so well that no single move replaces them.
        """
        if not self.features or self._listing:
            return self.choice
        inputs = [feature.tree.variables for feature in self.features]
        order = self._random.permutation(len(inputs)).tolist()
        related = [column for column in order if inputs[column] & inputs[order[0]]][:_MOST_REMOVED]
        return self.problem().choose(sorted(set(order) - set(related)), self.choice)

    def _generate(self, start: Choice) -> Iterable[Tree]:
        if self._listing:
            return islice(self._listing, _TREES_A_STEP)
        space, fit, random = self.space, start.fit, self._random
        chosen = [self.pool[column].feature.tree for column in start.subset]
        columns = np.array([self.pool[i].column for i in start.subset]).reshape(-1, len(space.sample))
        guide = Guide(space, chosen, fit.weights[1:, None] * columns, fit, random)
        strongest = [space.variables[position] for position in guide.ranking[: len(chosen) + LISTED_INPUTS]]
        parents = 3 * chosen + [candidate.feature.tree for candidate in self.pool] or strongest
        match self.plan.generator:
            case "exhaustive":
                self._listing = enumeration.exhaustive(strongest, self.plan.depth, space.values_of)
                return self._generate(start)
            case "polynomial":
                self._listing = enumeration.polynomial(strongest, self.plan.degree, space.values_of)
                return self._generate(start)
            case "genetic":
                trees = list(breed([*parents, *strongest], strongest, _TREES_A_STEP, space.values_of, random))
            case _:
                trees = [*guide.proposals(), *pairs.arithmetic(space, guide.ranking, fit, random)]
                trees += breed(parents, strongest, _TREES_A_STEP // 3, space.values_of, random)
                if self.steps % _PRODUCTS_EVERY == 0:
                    trees += pairs.hidden_products(space, guide.ranking, fit, random)
        return (tree for tree in map(simplify, trees) if tree.complexity <= _MOST_NODES)

    def _keep(self, problem: Problem, choice: Choice) -> None:
        """Keep the chosen, and the candidates that do best beside them or alone."""
        chosen = [choice.subset[position] for position in np.argsort(-choice.removal_costs, kind="stable")]
        kept = dict.fromkeys(chosen)
        for model, share in ((choice, 2), (problem.choose(()), 1)):
            net_gains = problem.score_tests(model).gains - problem.penalties.of_adding(model.subset)
            kept |= dict.fromkeys(np.argsort(-net_gains, kind="stable")[: share * _RUNNERS_UP // 3].tolist())
        self.pool = [self.pool[column] for column in kept]
        self.choice = problem.choose(chosen, choice)._replace(subset=tuple(range(len(chosen))))
