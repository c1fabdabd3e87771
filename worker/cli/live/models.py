"""`ccrwatch models`"""

import click

from ccrwatch.worker.admin.model_words import TENURE_COLUMNS, fitted_on, moment, tenure_row
from ccrwatch.worker.admin.tenures import Tenure, list_models
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.cli.tables import format_option, print_rows
from ccrwatch.worker.settings import Settings

_TABLE_COLUMNS = ("model", "role", "since (UTC)", "until", "start", "method", "fitted on", "alerts")


@click.command()
@format_option
@kafka_options
def command(settings: Settings, output_format: str) -> None:
    """List the models that were live or the shadow, oldest first."""
    tenures = list_models(settings)
    if output_format != "table":
        print_rows(list(map(tenure_row, tenures)), list(TENURE_COLUMNS), output_format)
    elif tenures:
        print_rows(list(map(_table_row, tenures)), _TABLE_COLUMNS, output_format)
    else:
        click.echo(f"no model yet: run `ccrwatch promote MODEL{settings.flags}`")


def _table_row(tenure: Tenure) -> dict[str, object]:
    return tenure_row(tenure) | {
        "since (UTC)": moment(tenure.since_ms),
        "until": "now" if tenure.until_ms is None else moment(tenure.until_ms),
        "method": tenure.training.method + ", frozen" * tenure.frozen,
        "fitted on": fitted_on(tenure.training),
    }
