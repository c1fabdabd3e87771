"""Search history for a few readable features, and compare the ways to select them."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.source import Source
from ccrwatch.model.formulas.file import FeatureSet
from ccrwatch.model.search.candidates import carry_over
from ccrwatch.model.search.generation.space import SearchSpace
from ccrwatch.model.search.sample import draw
from ccrwatch.model.search.search import Search, SearchPlan
from ccrwatch.model.search.selection.comparison import FoldErrors, Quality, compare, fold_errors
from ccrwatch.model.search.selection.selectors import SELECTORS
from ccrwatch.worker.jobs.history import History, Messages
from ccrwatch.worker.jobs.training import Selection, load_history
from ccrwatch.worker.reports.scorecard.card import Later, Scorecard, build_scorecard
from ccrwatch.worker.reports.scorecard.cut_off import CutOffPolicy

DEFAULT_SECONDS = 60.0
_LEARNING_SHARE = 0.7


@dataclass(frozen=True)
class SearchOptions:
    plan: SearchPlan
    seconds: float | None = None
    steps: int | None = None
    selector: str = "add-del"
    sampled: float = 1.0
    cut_off: CutOffPolicy | None = None  # asks for a scorecard
    later: Sequence[Path] = ()  # the records for its PSI; otherwise those after the history

    @property
    def most_seconds(self) -> float:
        if self.seconds is not None:
            return self.seconds
        return math.inf if self.steps else DEFAULT_SECONDS


class Found(NamedTuple):
    features: FeatureSet
    search: Search
    space: SearchSpace  # on the whole sample
    scorecard: Scorecard | None


class Comparison(NamedTuple):
    candidates: int
    learning_records: int
    control_records: int
    selectors: list[Quality]
    errors: FoldErrors


def find_features(history: History, options: SearchOptions, messages: Messages) -> Found:
    with ExitStack() as opened:
        source, recipe = opened.enter_context(history.open_labelled(messages))
        labelled = load_history(Selection(source, source.labels), options.sampled)
        later = None
        if options.cut_off and options.later:
            given = replace(history, paths=options.later, labels=(), start=None, stop=None)
            given = replace(given, recipe=recipe if given.is_table else None)
            others = opened.enter_context(given.open(messages)).source
            later = _given_later(others, source, labelled.statistics.features)
        elif options.cut_off and history.stop is not None:
            rest = Source(source.files, start=history.stop)
            later = _later("the records after the history", rest, labelled.statistics.features)
        for warning in labelled.warnings:
            messages.warn(warning)
        if not recipe:
            messages.inform("no recipe was found, so formulas are on bin numbers; --recipe gives real values")
        space = SearchSpace(draw(labelled, options.plan.seed), labelled.statistics, recipe)
        search = _search(space, options, messages)
        if options.selector != "add-del":
            search.reselect(SELECTORS[options.selector])
        card = build_scorecard(search, recipe, options.cut_off, later) if options.cut_off else None
    return Found(FeatureSet(source.layout.recipe, options.plan.c, search.features), search, space, card)


def compare_selectors(
    space: SearchSpace, options: SearchOptions, folds: int, messages: Messages
) -> Comparison:
    """It searches again, so that not even the candidates have seen the control records."""
    learning, control = space.sample.split(_LEARNING_SHARE)
    if not learning.is_case.any() or control.is_case.sum() < folds:
        raise InputError(f"--compare needs a case in the first 70% of the records and {folds} in the rest")
    search = _search(space.on(learning), options, messages)
    if not search.pool:
        raise InputError("--compare found no candidate that varies in the first 70% of the records")
    problem = search.problem()
    held_out = carry_over(problem, search.pool, control)
    seed = options.plan.seed
    qualities = list(compare(problem, held_out, seed))
    errors = fold_errors(problem, held_out, folds, np.random.default_rng(seed))
    return Comparison(len(search.pool), len(learning), len(control), qualities, errors)


def _given_later(later: Source, history: Source, slots: int) -> Later:
    name = ", ".join(file.path.name for file in later.files)
    if later.layout.recipe != history.layout.recipe or later.slots < slots:
        raise InputError(f"{name}: its recipe or its number of slots is not the history's")
    if found := _later(name, later, slots):
        return found
    raise InputError(f"{name}: it holds no records")


def _later(name: str, source: Source, slots: int) -> Later | None:
    batches = (batch.codes for batch in source.batches(slots))
    first = next(batches, None)
    return None if first is None else Later(name, chain([first], batches))


def _search(space: SearchSpace, options: SearchOptions, messages: Messages) -> Search:
    cases = int(space.sample.is_case.sum())
    messages.inform(
        f"searching {len(space.variables):,} inputs on {len(space.sample):,} records with {cases:,} cases",
    )
    search, started = Search(space, options.plan), time.monotonic()
    while True:
        search.step()
        elapsed = time.monotonic() - started
        found = f"{len(search.features)} features on {len(search.space.sample):,} records"
        messages.inform(f"step {search.steps}: {found}, error {search.choice.error:,.1f}, {elapsed:.0f} s")
        if search.finished or search.steps >= (options.steps or math.inf):
            break
        if elapsed >= options.most_seconds:
            messages.inform(f"out of time; --steps {search.steps} repeats this search")
            break
    search.end_trial()
    return search
