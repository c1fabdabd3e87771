"""`ccrwatch compare`"""

import json

import click

from ccrwatch.worker.admin.comparison import CAVEAT, Comparison, Side, compare_models
from ccrwatch.worker.admin.model_words import comparison_findings, comparison_heading
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.cli.tables import print_rows
from ccrwatch.worker.settings import Settings


@click.command()
@click.option(
    "--format", "output_format", type=click.Choice(["table", "json"], case_sensitive=False), default="table"
)
@kafka_options
def command(settings: Settings, output_format: str) -> None:
    """Show the cases and money that the live model and its shadow would each have caught."""
    found = compare_models(settings)
    if output_format == "json":
        sides = {"live": found.live._asdict(), "shadow": found.shadow._asdict()}
        click.echo(json.dumps(found._asdict() | sides | {"caveat": CAVEAT}))
        return
    click.echo(comparison_heading(found) + "\n")
    rows = [_row("live", found.live, found), _row("shadow", found.shadow, found)]
    print_rows(rows, [name for name, cell in rows[0].items() if cell is not None], output_format)
    click.echo("\n" + "\n".join(comparison_findings(found)))


def _row(role: str, side: Side, comparison: Comparison) -> dict[str, object]:
    return {
        "role": role,
        "model": ", ".join(side.models),
        "reviews": comparison.reviews,
        "cases caught": side.cases,
        "money caught": None if side.money is None else f"{side.money:,.0f}",
        "by it alone": side.only_its_cases,
        "without a verdict": side.without_verdict,
    }
