"""`ccrwatch label`"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import click

from ccrwatch.ingest.batch import id_key
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.labels import Label, parse_case_type, read_labels
from ccrwatch.ingest.labels.labels import NOT_A_CASE
from ccrwatch.ingest.verdict import Finding, Verdict
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.admin.finding import RecordFinder
from ccrwatch.worker.admin.labelling import case_file_records, publish_verdicts, with_times
from ccrwatch.worker.admin.latest_input import stream_time_ms
from ccrwatch.worker.cli import history_options as options
from ccrwatch.worker.cli.kafka_options import kafka_options, parse_day
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.messages.cases import LONG_AGO_MS
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.settings import Settings

_MOST_IDS_NAMED = 3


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
    """Confirm, clear or withdraw cases. Every shard learns from them; repeating one changes nothing."""
    _refuse_conflicts(ids, label_paths, day, at)
    labels = read_labels(label_paths, layout)
    with Reader(Cluster(settings)) as reader:
        model = Feeds(reader).live_model()
        if labels.recipe not in (None, model.layout.recipe):
            raise InputError(
                f"{labels.case_files[0]}: binned by recipe {labels.recipe}, "
                f"but the live model's is {model.layout.recipe}"
            )
        now_ms = stream_time_ms(reader, model)
        by_id = labels.by_id | {each.strip(): [Label(each.strip(), labelled_at_ms=now_ms)] for each in ids}
        labels = replace(labels, by_id=_amended(by_id, verdict, parse_case_type(case_type)))
        records = case_file_records(labels.case_records, model) if labels.case_records else {}
        withdrawn = {
            each
            for each, own in labels.by_id.items()
            if own[-1].finding == Finding.WITHDRAWN and len(own) == 1
        }
        finder = RecordFinder(reader, model, labels.by_id.keys() - records.keys() - withdrawn)
        _search(finder, model, day, at)
    records |= finder.records
    verdicts = list(with_times(labels, records, model, label_delay_ms))
    for record_id in withdrawn - records.keys():
        labelled_at_ms = labels.by_id[record_id][0].labelled_at_ms or now_ms
        verdicts.append(Verdict(record_id, Finding.WITHDRAWN, "", labelled_at_ms, LONG_AGO_MS, None))
    publish_verdicts(settings, verdicts, records, model.layout.recipe)

    counts = Counter(each.finding for each in verdicts)
    published = ", ".join(f"{count:,} {finding}" for finding, count in counts.items())
    click.echo(f"published {published or 'no'} verdict{'s' * (len(verdicts) != 1)}")
    ledger = model.new_ledger()
    known = {
        each for each in finder.missing if ledger.finding(id_key(each)) == labels.by_id[each][-1].finding
    }
    if known:
        click.echo(f"{len(known):,} more were part of the live model's fit", err=True)
    if lost := finder.missing - known:
        raise InputError(_why_lost(lost, finder.expired, day, at))


def _refuse_conflicts(
    ids: tuple[str, ...], label_paths: tuple[Path, ...], day: str | None, at: str | None
) -> None:
    if bool(ids) == bool(label_paths):
        raise InputError("give either ids or --labels")
    if day and at:
        raise InputError("give --day or --at, not both")
    if at and (len(ids) != 1 or not re.fullmatch(r"[0-9]{1,9}:[0-9]{1,18}", at)):
        raise InputError(
            f"--at takes PARTITION:OFFSET, such as 3:1200, and one id; got {at!r} and {len(ids)} ids"
        )
    for each in ids:
        if not (each.strip() and each.isascii() and each.isprintable()):
            raise InputError(f"{each!r} is not an id: ids are printable ASCII")


def _amended(by_id: dict[str, list[Label]], verdict: str | None, case_type: str) -> dict[str, list[Label]]:
    if case_type == NOT_A_CASE and verdict in (None, Finding.CASE):
        raise InputError(
            f"{NOT_A_CASE} means not a case; to say that a record was reviewed, use --verdict cleared"
        )
    return {
        record_id: [
            each._replace(finding=Finding(verdict or each.finding), case_type=each.case_type or case_type)
            for each in own
        ]
        for record_id, own in by_id.items()
    }


def _search(finder: RecordFinder, model: Model, day: str | None, at: str | None) -> None:
    if at and finder.missing:
        partition, offset = at.split(":")
        finder.search_at(int(partition), int(offset))
        return
    if day:
        finder.search_day(parse_day(day, model.policy))
    finder.search_unscored()  # first, since a worker may score it while we look
    finder.search_events()
    finder.search_cases()


def _why_lost(lost: set[str], expired: set[str], day: str | None, at: str | None) -> str:
    named = ", ".join(sorted(lost)[:_MOST_IDS_NAMED]) + (
        f" and {len(lost) - _MOST_IDS_NAMED:,} more" if len(lost) > _MOST_IDS_NAMED else ""
    )
    if at:
        why = f"the message at {at} is not a sound record with that id"
    elif lost <= expired:
        why = "it raised no alert and the input has since expired; give its record in a case file"
    elif day:
        why = f"neither the events nor the input of {day} hold that id; check it, or give a case file"
    else:
        why = "no event has that id; check it, or give --day DATE, --at PARTITION:OFFSET or a case file"
    return f"no record found for {named}: {why}"
