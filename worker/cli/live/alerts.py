"""`ccrwatch alerts`"""

from contextlib import closing, suppress

import click

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.times import format_time
from ccrwatch.worker.admin.alerts import follow_alerts, list_alerts, reasons_in_words
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.cli.tables import Row, format_option, print_rows
from ccrwatch.worker.kafka.messages.events import Event
from ccrwatch.worker.settings import Settings

_REASONS_IN_A_TABLE = 3


@click.command()
@click.option("--follow", "-f", is_flag=True, help="Go on showing new alerts until Ctrl-C.")
@click.option("--day", metavar="DATE", help="Only records of this day, in the budget's zone.")
@click.option("--top", type=click.IntRange(1), metavar="N", help="The N highest scores, flagged or not.")
@format_option
@kafka_options
def command(settings: Settings, follow: bool, day: str | None, top: int | None, output_format: str) -> None:
    """Show alerts and their reasons."""
    if follow and top:
        raise InputError("--top ranks what has been scored so far, so it cannot --follow")
    columns = ["id", "time", "score", "alert", "partition", "offset", "model", "reasons"]
    if output_format == "table":
        columns = ["time", "id", "score", *["alert"] * bool(top), "reasons"]
    if follow:
        with suppress(KeyboardInterrupt), closing(follow_alerts(settings, day)) as events:
            print_rows((_row(event, output_format) for event in events), columns, output_format)
    else:
        rows = [_row(event, output_format) for event in list_alerts(settings, day, top)]
        print_rows(rows, columns, output_format)


def _row(event: Event, output_format: str) -> Row:
    if output_format == "json":
        return event
    most = _REASONS_IN_A_TABLE if output_format == "table" else None
    return (
        {"model": None}
        | event
        | {"time": format_time(event["time"]), "reasons": reasons_in_words(event, most)}
    )
