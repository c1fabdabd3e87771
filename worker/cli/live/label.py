"""`ccrwatch label`"""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path

import click

from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.labels import read_labels
from ccrwatch.ingest.verdict import Finding
from ccrwatch.worker.admin.labelling import label
from ccrwatch.worker.cli import history_options as options
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.settings import Settings


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@options.labels_option
@click.option("--case-type", metavar="N9", default="", help="A letter and a digit, for cases without one.")
@click.option(
    "--verdict",
    type=click.Choice([each.value for each in Finding], case_sensitive=False),
    help="For the ids given, or in place of every label's own (case).",
)
@click.option("--day", metavar="DATE", help="Look for the records in that day's input.")
@click.option("--at", metavar="PARTITION:OFFSET", help="Where the record is in the input.")
@options.label_delay_option
@options.layout_option
@kafka_options
def command(
    settings: Settings,
    ids: tuple[str, ...],
    label_paths: tuple[Path, ...],
    case_type: str,
    verdict: str | None,
    day: str | None,
    at: str | None,
    label_delay_ms: int,
    layout: Layout | None,
) -> None:
    """Confirm, clear or withdraw cases, for the learner. Repeating one changes nothing."""
    if bool(ids) == bool(label_paths):
        raise InputError("give either ids or --labels")
    place = re.fullmatch(r"([0-9]{1,9}):([0-9]{1,18})", at or "")
    if at and not (place and ids):
        raise InputError(f"--at takes PARTITION:OFFSET, such as 3:1200, and one id; got {at!r}")
    done = label(
        settings,
        ids or read_labels(label_paths, layout),
        label_delay_ms=label_delay_ms,
        verdict=verdict,
        case_type=case_type,
        day=day,
        at=(int(place[1]), int(place[2])) if place else None,
    )
    counts = Counter(each.finding for each in done.verdicts)
    published = ", ".join(f"{count:,} {finding}" for finding, count in counts.items())
    click.echo(f"published {published or 'no'} verdict{'s' * (len(done.verdicts) != 1)}")
    if done.in_fit:
        click.echo(f"{len(done.in_fit):,} more were part of the live model's fit", err=True)
    if done.problem:
        raise InputError(done.problem)
