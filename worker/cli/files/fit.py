"""`ccrwatch fit`"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from ccrwatch.worker.cli import history_options as options
from ccrwatch.worker.cli.files.table_options import date_order_option, decimal_option
from ccrwatch.worker.cli.policy_options import policy_options
from ccrwatch.worker.cli.tables import printable
from ccrwatch.worker.cli.thesis_options import thesis_options
from ccrwatch.worker.jobs.fitting import METHODS, FitOptions, fit
from ccrwatch.worker.jobs.history import check_outputs
from ccrwatch.worker.jobs.model_files import write_model
from ccrwatch.worker.jobs.thesis import FLAGS

_AS_GIVEN = ("method", "features", "policy", "holdout", "c", "seed", "sampled", "label_delay_ms")


fit_options = options.together(
    click.option(
        "--method",
        type=click.Choice(METHODS, case_sensitive=False),
        default="default",
        help="default: boosted trees that keep growing. The others are the thesis's.",
    ),
    click.option("--features", type=options.FILE, help="Learn only these, from `ccrwatch features`."),
    policy_options,
    click.option(
        "--holdout", type=options.FRACTION, help="Keep the last share of the records back, and test on it."
    ),
    click.option("--c", type=options.FRACTION, help="The share of all cases that get a label."),
    click.option("--case-types", metavar="N9,...", default="", help="Count only cases of these types."),
    click.option("--seed", type=click.IntRange(0, 2**31), default=0),
    options.sampled_option,
    thesis_options,
)


def options_of(given: Mapping[str, Any]) -> FitOptions:
    return FitOptions(
        case_types=given["case_types"].split(","),
        thesis={name: given[name] for name in FLAGS},
        **{name: given[name] for name in _AS_GIVEN},
    )


@click.command()
@click.argument("paths", metavar="CCR...|TABLE", nargs=-1, required=True, type=options.PATH)
@options.labels_option
@click.option("-o", "--output", required=True, type=options.FILE, metavar="MODEL")
@fit_options
@options.recipe_option
@options.label_delay_option
@options.layout_option
@options.from_option
@options.to_option
@decimal_option
@date_order_option
def command(output: Path, **given: Any) -> None:
    """Train a model on labelled history: .ccr files, or a table with its --recipe."""
    chosen = options_of(given)
    history = options.history_of(given)
    check_outputs([output], [*history.inputs, *filter(None, [chosen.features])])
    fitted = fit(history, chosen, options.TERMINAL)
    write_model(fitted.model, output)
    for line in fitted.summary:
        click.echo(printable(line))
    for doubt in fitted.doubts:
        options.TERMINAL.warn(doubt)
