"""`ccrwatch features`"""

from __future__ import annotations

import math
import time
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.recipe.rules import recipe_beside
from ccrwatch.ingest.source import Source
from ccrwatch.model.formulas.file import MAX_FEATURES, FeatureSet, to_json
from ccrwatch.model.formulas.words import words
from ccrwatch.model.learners.boosted.fitting import DEFAULT_C
from ccrwatch.model.search.candidates import carry_over
from ccrwatch.model.search.generation.enumeration import MAX_DEGREE
from ccrwatch.model.search.generation.workbench import Workbench
from ccrwatch.model.search.sample import draw
from ccrwatch.model.search.search import GENERATORS, Plan, Search
from ccrwatch.model.search.selection.collinearity import decompose
from ccrwatch.model.search.selection.comparison import compare, fold_errors
from ccrwatch.model.search.selection.selectors import SELECTORS
from ccrwatch.worker.cli import history_options as options
from ccrwatch.worker.cli.tables import print_rows
from ccrwatch.worker.files import check_writable, replacing
from ccrwatch.worker.jobs.training import Selection, find_recipe, load_history
from ccrwatch.worker.reports.scorecard.card import Later, Scorecard, build_scorecard
from ccrwatch.worker.reports.scorecard.cut_off import CutOffPolicy
from ccrwatch.worker.reports.scorecard.page import write_page
from ccrwatch.worker.reports.scorecard.spreadsheet import write_spreadsheet

_FILE = click.Path(dir_okay=False, path_type=Path)
_DEFAULT_SECONDS = 60.0
_LEARNING_SHARE = 0.7


class _Budget(NamedTuple):
    seconds: float
    steps: float


@click.command()
@click.argument("paths", metavar="CCR...", nargs=-1, required=True, type=options.PATH)
@options.labels_option
@click.option("-o", "--output", required=True, type=_FILE, help="The features file, for `fit --features`.")
@click.option("--max-features", type=click.IntRange(1, MAX_FEATURES), default=Plan.most)
@click.option(
    "--seconds", type=click.FloatRange(0), help=f"Search at most this long.  [default: {_DEFAULT_SECONDS:g}]"
)
@click.option("--steps", type=click.IntRange(1), help="Search at most this many steps, to be reproducible.")
@click.option("--seed", type=click.IntRange(0, 2**31), default=0)
@click.option("--generator", type=click.Choice(GENERATORS, case_sensitive=False), default=Plan.generator)
@click.option("--depth", type=click.IntRange(1, 6), default=Plan.depth, help="Of the exhaustive generator.")
@click.option(
    "--degree", type=click.IntRange(1, MAX_DEGREE), default=Plan.degree, help="Of the polynomial one."
)
@click.option("--selector", type=click.Choice(list(SELECTORS), case_sensitive=False), default="add-del")
@click.option("--compare", "comparing", is_flag=True, help="Also compare all selectors, on held-out records.")
@click.option(
    "--folds", type=click.IntRange(2, 20), default=5, help="For --compare's error by feature count."
)
@click.option("--scorecard", type=_FILE, metavar="OUT.html", help="Write a scorecard, and OUT.csv beside it.")
@click.option(
    "--cut-off",
    "policy",
    type=options.Parsed("policy", CutOffPolicy.parse),
    default="flag=5%",
    help="The scorecard's policy: flag=5%, catch=80%, or cost=20 (a miss, in false alerts).",
)
@click.option(
    "--later", type=options.PATH, multiple=True, help="Records for the scorecard's PSI (those after --to)."
)
@click.option(
    "--recipe", "recipe_path", type=_FILE, help="For names and real values (the copy beside the files)."
)
@click.option(
    "--c", type=options.FRACTION, default=DEFAULT_C, help="The share of all cases that get a label."
)
@options.sampled_option
@options.layout_option
@options.from_option
@options.to_option
def command(
    paths: tuple[Path, ...], label_paths: tuple[Path, ...], output: Path, scorecard: Path | None, **given: Any
) -> None:
    """Search history for a few readable features."""
    if not label_paths:
        raise InputError("--labels is needed: a table of case ids, a case file, or a folder of them")
    source = options.open_source(paths, given["layout"], label_paths, given["start"], given["stop"])
    files = [file.path for file in source.files]
    recipe = find_recipe(given["recipe_path"], files, source.layout.recipe)
    recipe_paths = [given["recipe_path"]] if given["recipe_path"] else list(map(recipe_beside, files))
    _check_outputs(output, scorecard, [*files, *label_paths, *given["later"], *recipe_paths])
    history = load_history(Selection(source, source.labels), given["sampled"])
    later = _later(source, paths, history.statistics.features, given) if scorecard else None
    for warning in history.warnings:
        click.echo(f"warning: {warning}", err=True)
    if not recipe:
        click.echo(
            "no recipe was found, so formulas are on bin numbers; --recipe gives real values", err=True
        )

    plan = Plan(
        given["c"], given["max_features"], given["seed"], given["generator"], given["depth"], given["degree"]
    )
    default_seconds = math.inf if given["steps"] else _DEFAULT_SECONDS
    budget = _Budget(
        default_seconds if given["seconds"] is None else given["seconds"], given["steps"] or math.inf
    )
    bench = Workbench(draw(history, plan.seed), history.statistics, recipe)
    search = _search(bench, plan, budget)
    if given["selector"] != "add-del":
        search.reselect(SELECTORS[given["selector"]])
    with replacing(output) as scratch:
        scratch.write_text(
            to_json(FeatureSet(source.layout.recipe, plan.c, search.features)), encoding="utf-8"
        )
    _print_features(search)
    if scorecard:
        card = build_scorecard(search, recipe.feature_names if recipe else [], given["policy"], later)
        _write_scorecard(card, output.name, scorecard)
    if given["comparing"]:
        _print_comparison(bench, plan, budget, given["folds"])


def _check_outputs(output: Path, scorecard: Path | None, inputs: list[Path]) -> None:
    for path in [output, scorecard, scorecard.with_suffix(".csv")] if scorecard else [output]:
        check_writable(path, inputs)
        inputs = [*inputs, path]


def _later(source: Source, paths: tuple[Path, ...], slots: int, given: dict[str, Any]) -> Later | None:
    if given["later"]:
        later, name = Source(given["later"], given["layout"]), ", ".join(path.name for path in given["later"])
        if later.layout.recipe != source.layout.recipe or later.slots < slots:
            raise InputError(f"{name}: its recipe or its number of slots is not the history's")
    elif given["stop"] is not None:
        later, name = Source(paths, given["layout"], start=given["stop"]), "the records after the history"
    else:
        return None
    batches = (batch.codes for batch in later.batches(slots))
    first = next(batches, None)
    if first is None and given["later"]:
        raise InputError(f"{name}: it holds no records")
    return None if first is None else Later(name, chain([first], batches))


def _search(bench: Workbench, plan: Plan, budget: _Budget) -> Search:
    cases = int(bench.sample.is_case.sum())
    click.echo(
        f"searching {len(bench.variables):,} inputs on {len(bench.sample):,} records with {cases:,} cases",
        err=True,
    )
    search, started = Search(bench, plan), time.monotonic()
    while True:
        search.step()
        elapsed = time.monotonic() - started
        found = f"{len(search.features)} features on {len(search.bench.sample):,} records"
        click.echo(
            f"step {search.steps}: {found}, error {search.choice.error:,.1f}, {elapsed:.0f} s", err=True
        )
        if search.finished or search.steps >= budget.steps:
            break
        if elapsed >= budget.seconds:
            click.echo(f"out of time; --steps {search.steps} repeats this search", err=True)
            break
    search.end_trial()
    return search


def _print_features(search: Search) -> None:
    if not search.features:
        click.echo("warning: no feature explains these labels better than chance", err=True)
        return
    vifs = decompose(search.problem().values(search.choice.subset)).vifs
    columns = search.features, search.real_weights()[1], search.choice.removal_costs, vifs
    rows = [
        {
            "#": number,
            "gain": f"{gain:.1f}",
            "weight": f"{weight:+.3g}",
            "VIF": f"{vif:.1f}",
            "feature": words(feature.tree),
        }
        for number, (feature, weight, gain, vif) in enumerate(zip(*columns, strict=True), 1)
    ]
    print_rows(rows, list(rows[0]), "table")


def _write_scorecard(card: Scorecard, title: str, path: Path) -> None:
    with replacing(path) as page, replacing(path.with_suffix(".csv")) as spreadsheet:
        write_page(card, title, page)
        write_spreadsheet(card, spreadsheet)
    click.echo(f"scorecard: {path} and {path.with_suffix('.csv')}", err=True)


def _print_comparison(bench: Workbench, plan: Plan, budget: _Budget, folds: int) -> None:
    """It searches again, so that not even the candidates have seen the control records."""
    learning, control = bench.sample.split(_LEARNING_SHARE)
    if not learning.is_case.any() or control.is_case.sum() < folds:
        raise InputError(f"--compare needs a case in the first 70% of the records and {folds} in the rest")
    search = _search(bench.on(learning), plan, budget)
    if not search.pool:
        raise InputError("--compare found no candidate that varies in the first 70% of the records")
    problem = search.problem()
    held_out = carry_over(problem, search.pool, control)
    click.echo(
        f"\nSelectors on {len(search.pool)} candidates: learning on the first {len(learning):,} records, "
        f"control on the last {len(control):,}"
    )
    formats = {
        "selector": "",
        "learning": ".5f",
        "control": ".5f",
        "AIC": ".0f",
        "BIC": ".0f",
        "Cp": ".1f",
        "lg κ": ".2f",
        "k": "",
    }
    rows = [
        dict(zip(formats, map(format, quality, formats.values()), strict=True))
        for quality in compare(problem, held_out, plan.seed)
    ]
    print_rows(rows, list(formats), "table")
    click.echo(f"\nError by feature count, over {folds} folds of the control records")
    errors = fold_errors(problem, held_out, folds, np.random.default_rng(plan.seed))
    rows = [
        {"k": str(count), "mean": f"{mean:.5f}", "variance": f"{variance:.2e}"}
        for count, (mean, variance) in enumerate(zip(errors.means, errors.variances, strict=True))
    ]
    print_rows(rows, list(rows[0]), "table")
