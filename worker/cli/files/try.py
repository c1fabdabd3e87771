"""`ccrwatch try`"""

from fractions import Fraction
from pathlib import Path
from typing import Any

import click

from ccrwatch.worker.cli import history_options as options
from ccrwatch.worker.cli.files import backtest, fit, recipe
from ccrwatch.worker.cli.files.table_options import date_order_option, decimal_option
from ccrwatch.worker.cli.tables import printable
from ccrwatch.worker.jobs.backtest.options import BacktestOptions
from ccrwatch.worker.jobs.history import check_outputs
from ccrwatch.worker.jobs.model_files import write_model
from ccrwatch.worker.jobs.trial import try_table
from ccrwatch.worker.reports.backtest.outputs import Outputs

_FITTED_SHARE = Fraction(60, 100)
_SHOWN_OF_THE_FIT = {
    "history": "fitted on",
    "records": "records",
    "features": "features",
    "strongest": "strongest",
}


@click.command()
@click.argument("table", type=options.PATH)
@recipe.column_options
@options.labels_option
@options.label_delay_option
@backtest.output_options
@click.option("-o", "--output", type=options.FILE, metavar="MODEL", help="Keep the model, with its recipe.")
@options.from_option
@options.to_option
@options.recipe_option
@decimal_option
@date_order_option
@fit.fit_options
def command(table: Path, output: Path | None, **given: Any) -> None:
    """Learn a recipe and a model from the first 60% of a table, and backtest them on the rest.

    --to moves the split. The results are those of `recipe`, `fit` and `backtest`, run one after the other.
    """
    given |= {
        "paths": [table],
        "layout": None,
        "stop": _FITTED_SHARE if given["stop"] is None else given["stop"],
    }
    history, chosen = options.history_of(given), fit.options_of(given)
    choices = recipe.choices_of(given | {"zone": chosen.policy.zone or "UTC"})
    judging = BacktestOptions(
        truth=given["truth"],
        label_delay_ms=chosen.label_delay_ms,
        sampled=chosen.sampled,
        compares=bool(given["report"] or given["json"]),
    )
    outputs = Outputs(given["scores"], given["json"], given["report"])
    inputs = [
        *history.inputs,
        *judging.truth,
        *filter(None, [chosen.features, chosen.policy.rules]),
    ]
    check_outputs([*outputs, output], inputs)
    name = str(output or table.stem)
    fitted, results = try_table(history, choices, chosen, judging, outputs, name, options.TERMINAL)
    if output:
        write_model(fitted.model, output)
    for doubt in fitted.doubts:
        options.TERMINAL.warn(doubt)
    lines = [(_SHOWN_OF_THE_FIT.get(line[:10].strip()), line[10:]) for line in fitted.summary]
    before = [f"{title:<10}{text}" for title, text in lines if title is not None]
    backtest.show(results, outputs, [*before, ""])
    if given["report"]:
        click.echo(f"\nThe report is in {printable(str(given['report']))}.", err=True)
    else:
        click.echo("\nAdd --report report.html for charts, reasons, and what learning added.", err=True)
