"""`ccrwatch alerts`"""

from contextlib import closing, suppress

import click

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.admin.alerts import follow_alerts, list_alerts
from ccrwatch.worker.cli.alert_rows import alert_columns, alert_row
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.cli.tables import format_option, print_rows
from ccrwatch.worker.settings import Settings


@click.command()
@click.option("--open", "only_open", is_flag=True, help="Leave out those that have a verdict.")
@click.option("--follow", "-f", is_flag=True, help="Go on showing new alerts until Ctrl-C.")
@click.option("--day", metavar="DATE", help="Only records of this day, in the budget's zone.")
@click.option(
    "--top",
    type=click.IntRange(1),
    metavar="N",
    help="The N highest scores, flagged or not. This reads every event.",
)
@format_option
@kafka_options
def command(
    settings: Settings, only_open: bool, follow: bool, day: str | None, top: int | None, output_format: str
) -> None:
    """Show alerts with their context, reasons and verdicts."""
    if follow and top:
        raise InputError("--top ranks what has been scored so far, so it cannot --follow")
    if follow:
        with suppress(KeyboardInterrupt), closing(follow_alerts(settings, day, only_open)) as events:
            rows = (alert_row(event, output_format) for event in events)
            print_rows(rows, alert_columns(output_format), output_format)
    else:
        listed = [alert_row(event, output_format) for event in list_alerts(settings, day, top, only_open)]
        print_rows(listed, alert_columns(output_format, listed, bool(top)), output_format)
