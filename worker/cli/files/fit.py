"""`ccrwatch fit`"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from ccrwatch.ingest.bounds import Bound
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.labels import parse_case_type
from ccrwatch.model.core.learner import Learner
from ccrwatch.model.core.training import TrainingSet
from ccrwatch.model.evaluation.ranks import Ranking
from ccrwatch.model.scoring.budget import Policy
from ccrwatch.worker.cli import history_options as options
from ccrwatch.worker.cli.policy_options import choose_policy, policy_options
from ccrwatch.worker.cli.tables import printable
from ccrwatch.worker.cli.thesis_options import THESIS_OPTIONS, fit_thesis, thesis_options
from ccrwatch.worker.files import check_writable
from ccrwatch.worker.jobs.fitting import build_model, doubts, measure
from ccrwatch.worker.jobs.model_files import describe, write_model
from ccrwatch.worker.jobs.training import Selection, find_recipe, load_history

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("paths", metavar="CCR...", nargs=-1, required=True, type=options.PATH)
@options.labels_option
@click.option("-o", "--output", required=True, type=_FILE, metavar="MODEL")
@click.option(
    "--method",
    type=click.Choice(["default", "thesis", "em", "gibbs"], case_sensitive=False),
    default="default",
    help="default: boosted trees that keep growing. The others are the thesis's.",
)
@click.option("--features", "features_path", type=_FILE, help="Learn only these, from `ccrwatch features`.")
@click.option("--recipe", "recipe_path", type=_FILE, help="For feature names (the copy beside the files).")
@policy_options
@click.option(
    "--holdout", type=options.FRACTION, help="Keep the last share of the records back, and test on it."
)
@click.option("--c", type=options.FRACTION, help="The share of all cases that get a label.")
@click.option("--case-types", metavar="N9,...", default="", help="Count only cases of these types.")
@click.option("--seed", type=click.IntRange(0, 2**31), default=0)
@options.sampled_option
@options.label_delay_option
@options.layout_option
@options.from_option
@options.to_option
@thesis_options
def command(
    paths: tuple[Path, ...],
    label_paths: tuple[Path, ...],
    output: Path,
    method: str,
    features_path: Path | None,
    recipe_path: Path | None,
    holdout: float | None,
    case_types: str,
    sampled: float,
    label_delay_ms: int,
    layout: Layout | None,
    start: Bound | None,
    stop: Bound | None,
    **rest: Any,
) -> None:
    """Train a model on labelled history."""
    policy = choose_policy(Policy(), rest["alerts_per_day"], rest["threshold"], rest["zone"])
    _refuse_conflicts(method, features_path, label_paths, rest)
    source = options.open_source(paths, layout, label_paths, start, stop)
    check_writable(output, inputs=[*(file.path for file in source.files), *label_paths])
    recipe = find_recipe(recipe_path, [file.path for file in source.files], source.layout.recipe)
    types = [parse_case_type(each) for each in case_types.split(",") if each.strip()]
    everything = Selection(source, source.labels, label_delay_ms, types)
    kept = round(source.records * (1 - holdout)) if holdout else None
    history = load_history(replace(everything, rows=slice(0, kept)), sampled)
    _warn(history.warnings)

    click.echo(f"fitting on {history.records:,} records with {history.cases:,} cases", err=True)
    method = "features" if features_path else method
    learner, notes = _fit(method, history, features_path, source.layout.recipe, rest)
    model, ranking = build_model(method, learner, history, source.layout, recipe, policy)
    write_model(model, output)

    for line in [*describe(model).splitlines(), *notes, _quality("train", ranking)]:
        click.echo(printable(line))
    if holdout:
        held_out = partial(replace(everything, rows=slice(kept, None)).examples, model.features)
        click.echo(_quality("test", measure(learner, held_out, history.unlabelled_weight).ranking))
    _warn(doubts(model, ranking))


def _refuse_conflicts(
    method: str, features: Path | None, labels: tuple[Path, ...], rest: dict[str, Any]
) -> None:
    if not labels:
        raise InputError("--labels is needed: a table of case ids, a case file, or a folder of them")
    if features and method != "default":
        raise InputError(f"--features has a learner of its own, so it cannot go with --method {method}")
    for option in click.get_current_context().command.params:
        if method == "default" and option.name in THESIS_OPTIONS and rest[option.name] is not None:
            raise InputError(f"{option.opts[0]} belongs to the thesis's methods: add --method thesis")


def _fit(
    method: str, history: TrainingSet, features_path: Path | None, recipe: str, rest: dict[str, Any]
) -> tuple[Learner, list[str]]:
    c, seed = rest["c"], rest["seed"]
    if features_path:
        from ccrwatch.model.learners.logistic import fitting as features

        try:
            text = features_path.read_text(encoding="utf-8-sig")
            return features.fit(history, text, recipe, c, seed), []
        except (InputError, UnicodeDecodeError) as error:
            raise InputError(f"{features_path}: {error}") from error
    if method == "default":
        from ccrwatch.model.learners.boosted import fitting as boosted

        return boosted.fit(history, c or boosted.DEFAULT_C, seed), []
    return fit_thesis(method, history, c, seed, {name: rest[name] for name in THESIS_OPTIONS})


def _quality(part: str, ranking: Ranking) -> str:
    if ranking.auc is None:
        return f"{part:<10} no AUC: it needs both labelled cases and other records"
    figures = f"AUC {ranking.auc:.4f}, average precision {ranking.average_precision:.4f}"
    return f"{part:<10} {figures}, on {ranking.cases.sum():,} labelled cases"


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        click.echo(f"warning: {warning}", err=True)
