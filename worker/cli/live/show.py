"""`ccrwatch show`"""

import json
from collections.abc import Mapping

import click

from ccrwatch.ingest.times import format_time
from ccrwatch.worker.admin.alerts import show_record
from ccrwatch.worker.cli.alert_rows import alert_columns, alert_row, verdict_in_words
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.cli.tables import print_rows, printable, text_or_json_option
from ccrwatch.worker.kafka.messages.events import Event
from ccrwatch.worker.reports import words
from ccrwatch.worker.settings import Settings

_MOST_RELATED = 20


@click.command()
@click.argument("record_id", metavar="ID")
@text_or_json_option
@kafka_options
def command(settings: Settings, record_id: str, output_format: str) -> None:
    """Show one alert: its context, reasons, real values and verdicts, and its entity's other alerts."""
    shown = show_record(settings, record_id)
    if output_format == "json":
        click.echo(json.dumps(shown))
        return
    _section("", _summary(shown))
    _section("Context", shown.get("context", {}))
    reasons = shown.get("reasons", [])
    _section(
        "Reasons", {each["feature"]: f"{each['value']} ({each['contribution']:+.1f})" for each in reasons}
    )
    given = [
        " ".join(filter(None, [verdict_in_words(each), each["note"] and f"“{each['note']}”"]))
        for each in shown["verdicts"]
    ]
    _section("Verdicts", {str(number): text for number, text in enumerate(given, 1)})
    _section("Values", shown.get("values", {}))
    if related := shown.get("related"):
        rows = [alert_row(each, "table") for each in related[-_MOST_RELATED:]]
        latest = f", the latest {len(rows)} of {len(related):,}" if len(rows) < len(related) else ""
        click.echo(f"\nOther alerts of its review and entity{latest}")
        print_rows(rows, alert_columns("table", rows)[:-1], "table")


def _summary(shown: Event) -> dict[str, object]:
    alert = f"a repeat of {shown.get('review')}" if shown.get("repeat") else "yes"
    return {
        "id": shown["id"],
        "time": format_time(shown["time"]),
        "alert": alert if shown["alert"] else "none is kept",
        "score": words.score(shown["score"]) if "score" in shown else None,
        "rule": shown.get("rule"),
        "model": shown.get("model"),
        "verdict": verdict_in_words(shown) or "none",
    }


def _section(title: str, lines: Mapping[str, object]) -> None:
    filled = {printable(name): value for name, value in lines.items() if value not in (None, "")}
    if filled and title:
        click.echo(f"\n{title}")
    width = max(map(len, filled), default=0)
    for name, value in filled.items():
        click.echo(f"{'  ' * bool(title)}{name:<{width}}  {printable(str(value))}")
