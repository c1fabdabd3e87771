"""`ccrwatch label`"""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path
from typing import Any

import click

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.labels import LabelColumns, read_labels
from ccrwatch.ingest.verdict import Finding
from ccrwatch.worker.admin.labelling import publish_verdicts, user_name, write_unmatched
from ccrwatch.worker.admin.matching import Matched, match
from ccrwatch.worker.cli import history_options as options
from ccrwatch.worker.cli.files.table_options import date_order_option, decimal_option
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.jobs.history import History, check_outputs
from ccrwatch.worker.settings import Settings


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@options.labels_option
@click.option("--id", "id_column", metavar="COL", help="The file's column of record ids (id).")
@click.option("--time", "time_column", metavar="COL", help="Its column of when each case was reported.")
@click.option(
    "--type", "type_column", metavar="COL", help="Its column of case types (case_type, reason_code)."
)
@click.option(
    "--history",
    "history_paths",
    metavar="TABLE|CCR",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    help="Holds the records from before the launch, or past retention.",
)
@click.option(
    "--unmatched",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write the labels that find no record (NAME.unmatched.csv, beside the labels).",
)
@click.option("--dry-run", is_flag=True, help="Say what matches, and publish nothing.")
@click.option("--case-type", metavar="CODE", default="", help="Such as N9 or 10.4, for cases without one.")
@click.option(
    "--verdict",
    type=click.Choice([each.value for each in Finding], case_sensitive=False),
    help="For the ids given, or in place of every label's own (case).",
)
@click.option("--by", metavar="NAME", help="Who gives the verdicts (your login name).")
@click.option("--note", default="", help="Kept with each verdict.")
@click.option("--day", metavar="DATE", help="Look for the records in that day's input.")
@click.option("--at", metavar="PARTITION:OFFSET", help="Where the record is in the input.")
@options.label_delay_option
@options.layout_option
@decimal_option
@date_order_option
@kafka_options
def command(settings: Settings, ids: tuple[str, ...], label_paths: tuple[Path, ...], **given: Any) -> None:
    """Confirm, clear or withdraw cases, by id or from a file. Repeating one changes nothing."""
    columns = LabelColumns(
        *(given[name] for name in ("id_column", "time_column", "type_column", "date_order"))
    )
    if bool(ids) == bool(label_paths):
        raise InputError("give either ids or --labels")
    if ids and (columns.id or columns.time or columns.case_type):
        raise InputError("--id, --time and --type name columns of the file that --labels gives")
    place = re.fullmatch(r"([0-9]{1,9}):([0-9]{1,18})", given["at"] or "")
    if given["at"] and not (place and ids):
        raise InputError(f"--at takes PARTITION:OFFSET, such as 3:1200, and one id; got {given['at']!r}")
    check_outputs([given["unmatched"]], [*label_paths, *given["history_paths"]])
    reading = {name: given[name] for name in ("layout", "decimal", "date_order")}
    matched = match(
        settings,
        ids or read_labels(label_paths, given["layout"], columns),
        at=(int(place[1]), int(place[2])) if place else None,
        history=History(given["history_paths"], **reading) if given["history_paths"] else None,
        note=options.TERMINAL.note,
        **{name: given[name] for name in ("label_delay_ms", "verdict", "case_type", "day")},
    )
    if not given["dry_run"]:
        publish_verdicts(
            settings, matched.verdicts, matched.records, given["by"] or user_name(), given["note"]
        )
    _report(matched, "would publish" if given["dry_run"] else "published")
    if matched.problem:
        _fail(matched, given["unmatched"] or (_beside(label_paths[0]) if label_paths else None))


def _report(matched: Matched, deed: str) -> None:
    counts = Counter(each.finding for each in matched.verdicts)
    published = ", ".join(f"{count:,} {finding}" for finding, count in counts.items())
    click.echo(f"{deed} {published or 'no'} verdict{'s' * (len(matched.verdicts) != 1)}")
    if matched.in_fit:
        click.echo(f"{len(matched.in_fit):,} more were part of the live model's fit", err=True)


def _fail(matched: Matched, path: Path | None) -> None:
    if path:
        try:
            write_unmatched(path, matched.unmatched)
        except InputError as error:
            raise InputError(f"{matched.problem}; they are not saved ({error}): give --unmatched") from None
        click.echo(f"wrote the {len(matched.lost) + len(matched.reused):,} unmatched to {path}")
    raise InputError(matched.problem)


def _beside(labels: Path) -> Path:
    """A pipe has no folder of its own."""
    name = f"{Path(labels.resolve().name.removesuffix('.gz')).stem}.unmatched.csv"
    return labels.resolve().with_name(name) if labels.is_file() or labels.is_dir() else Path("unmatched.csv")
