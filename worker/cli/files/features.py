"""`ccrwatch features`"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from ccrwatch.model.formulas.file import MAX_FEATURES, to_json
from ccrwatch.model.formulas.words import words
from ccrwatch.model.learners.boosted.fitting import DEFAULT_C
from ccrwatch.model.search.generation.enumeration import MAX_DEGREE
from ccrwatch.model.search.search import GENERATORS, Search, SearchPlan
from ccrwatch.model.search.selection.collinearity import decompose
from ccrwatch.model.search.selection.selectors import SELECTORS
from ccrwatch.worker.cli import history_options as options
from ccrwatch.worker.cli.files.table_options import date_order_option, decimal_option
from ccrwatch.worker.cli.tables import print_rows
from ccrwatch.worker.files import replacing
from ccrwatch.worker.jobs.features import (
    DEFAULT_SECONDS,
    Comparison,
    SearchOptions,
    compare_selectors,
    find_features,
)
from ccrwatch.worker.jobs.history import check_outputs
from ccrwatch.worker.reports.scorecard.card import Scorecard
from ccrwatch.worker.reports.scorecard.cut_off import CutOffPolicy
from ccrwatch.worker.reports.scorecard.page import write_page
from ccrwatch.worker.reports.scorecard.spreadsheet import write_spreadsheet

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("paths", metavar="CCR...|TABLE", nargs=-1, required=True, type=options.PATH)
@options.labels_option
@click.option("-o", "--output", required=True, type=_FILE, help="The features file, for `fit --features`.")
@click.option("--max-features", type=click.IntRange(1, MAX_FEATURES), default=SearchPlan.most)
@click.option(
    "--seconds", type=click.FloatRange(0), help=f"Search at most this long.  [default: {DEFAULT_SECONDS:g}]"
)
@click.option("--steps", type=click.IntRange(1), help="Search at most this many steps, to be reproducible.")
@click.option("--seed", type=click.IntRange(0, 2**31), default=0)
@click.option(
    "--generator", type=click.Choice(GENERATORS, case_sensitive=False), default=SearchPlan.generator
)
@click.option(
    "--depth", type=click.IntRange(1, 6), default=SearchPlan.depth, help="Of the exhaustive generator."
)
@click.option(
    "--degree", type=click.IntRange(1, MAX_DEGREE), default=SearchPlan.degree, help="Of the polynomial one."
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
@options.recipe_option
@click.option(
    "--c", type=options.FRACTION, default=DEFAULT_C, help="The share of all cases that get a label."
)
@options.sampled_option
@options.layout_option
@options.from_option
@options.to_option
@decimal_option
@date_order_option
def command(output: Path, scorecard: Path | None, **given: Any) -> None:
    """Search history for a few readable features: .ccr files, or a table with its --recipe."""
    history = options.history_of(given)
    outputs = [output, scorecard, scorecard.with_suffix(".csv")] if scorecard else [output]
    check_outputs(outputs, [*history.inputs, *given["later"]])
    chosen = SearchOptions(
        SearchPlan(*(given[name] for name in ("c", "max_features", "seed", "generator", "depth", "degree"))),
        cut_off=given["policy"] if scorecard else None,
        **{name: given[name] for name in ("seconds", "steps", "selector", "sampled", "later")},
    )
    found = find_features(history, chosen, options.TERMINAL)
    with replacing(output) as scratch:
        scratch.write_text(to_json(found.features), encoding="utf-8")
    _print_features(found.search)
    if scorecard and found.scorecard:
        _write_scorecard(found.scorecard, output.name, scorecard)
    if given["comparing"]:
        folds = given["folds"]
        _print_comparison(compare_selectors(found.space, chosen, folds, options.TERMINAL), folds)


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


def _print_comparison(comparison: Comparison, folds: int) -> None:
    click.echo(
        f"\nSelectors on {comparison.candidates} candidates: learning on the first "
        f"{comparison.learning_records:,} records, control on the last {comparison.control_records:,}"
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
        for quality in comparison.selectors
    ]
    print_rows(rows, list(formats), "table")
    click.echo(f"\nError by feature count, over {folds} folds of the control records")
    errors = comparison.errors
    rows = [
        {"k": str(count), "mean": f"{mean:.5f}", "variance": f"{variance:.2e}"}
        for count, (mean, variance) in enumerate(zip(errors.means, errors.variances, strict=True))
    ]
    print_rows(rows, list(rows[0]), "table")
