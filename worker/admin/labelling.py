"""Labels and their records to the cases topic."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.batch import Batch, id_key
from ccrwatch.ingest.ccr.records import decode, encode, with_slots
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.labels import Label, Labels, parse_case_type
from ccrwatch.ingest.labels.labels import NOT_A_CASE
from ccrwatch.ingest.times import format_time
from ccrwatch.ingest.verdict import Finding, Verdict
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.admin.days import parse_day
from ccrwatch.worker.admin.finding import Place, Sighting, find, find_at
from ccrwatch.worker.admin.latest_input import stream_time_ms
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.messages.cases import LONG_AGO_MS, HeldRecord, case_message
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.kafka.writer import send, transaction
from ccrwatch.worker.settings import Settings

_VERDICTS_A_TRANSACTION = 20_000
_MOST_NAMED = 3


class Labelled(NamedTuple):
    verdicts: list[Verdict]  # that were published
    in_fit: set[str]  # ids with no record to be found, whose verdict the live model was fitted on
    lost: set[str]  # other ids with no record to be found
    reused: dict[str, list[Sighting]]  # ids of several different records
    problem: str  # one line on why the lost and the reused got no verdict; empty if there are none


def label(
    settings: Settings,
    labels: Labels | Iterable[str],
    *,
    label_delay_ms: int,
    verdict: str | None = None,
    case_type: str = "",
    day: str | None = None,
    at: Place | None = None,
) -> Labelled:
    """Publish a verdict for each label, or for each id as of now, whose record is beyond doubt.

    `verdict` replaces every label's own. `day` or `at` says where in the input the records are.
    """
    is_dated_now = not isinstance(labels, Labels)
    labels = _amended(labels if isinstance(labels, Labels) else _cases(labels), verdict, case_type)
    if day and at:
        raise InputError("give --day or --at, not both")
    if at and len(labels.by_id) != 1:
        raise InputError(f"--at is the place of one record; got {len(labels.by_id):,} ids")
    with Reader(Cluster(settings)) as reader:
        model = Feeds(reader).live_model()
        if labels.recipe not in (None, model.layout.recipe):
            raise InputError(
                f"{labels.case_files[0]}: binned by recipe {labels.recipe}, "
                f"but the live model's is {model.layout.recipe}"
            )
        now_ms = stream_time_ms(reader, model)
        if is_dated_now:
            labels = Labels(
                {key: [own[0]._replace(labelled_at_ms=now_ms)] for key, own in labels.by_id.items()}
            )
        records = case_file_records(labels.case_records, model) if labels.case_records else {}
        # A withdrawal needs no record.
        withdrawn = {
            key: own[0]
            for key, own in labels.by_id.items()
            if [each.finding for each in own] == [Finding.WITHDRAWN]
        }
        wanted = labels.by_id.keys() - records.keys() - withdrawn.keys()
        if at:
            found = {each: find_at(reader, model, each, at) for each in wanted}
        else:
            found = find(reader, model, wanted, parse_day(day, model.policy) if day else None)
    reused = {key: seen for key, seen in found.items() if len(seen) > 1}
    records |= {key: seen[0].record for key, seen in found.items() if len(seen) == 1 and seen[0].record}
    verdicts = list(_with_times(labels, records, model, label_delay_ms))
    verdicts += [
        Verdict(key, Finding.WITHDRAWN, "", own.labelled_at_ms or now_ms, LONG_AGO_MS, None)
        for key, own in withdrawn.items()
        if key not in records
    ]
    publish_verdicts(settings, verdicts, records, model.layout.recipe)

    missing, ledger = wanted - records.keys() - reused.keys(), model.new_ledger()
    in_fit = {each for each in missing if ledger.finding(id_key(each)) == labels.by_id[each][-1].finding}
    lost = missing - in_fit
    problems = [_why_reused(reused)] if reused else []
    problems += [_why_lost(lost, all(found[each] for each in lost), day, at)] if lost else []
    return Labelled(verdicts, in_fit, lost, reused, "; ".join(problems))


def case_file_records(cases: Batch, model: Model) -> dict[str, bytes]:
    """As messages in the model's layout, with the slots that any of them fills."""
    filled = np.flatnonzero(cases.codes.any(axis=0))
    rows = encode(with_slots(cases, max(model.features, *(filled[-1:] + 1).tolist(), 0)), model.layout)
    return {
        record_id.decode(): row.tobytes() for record_id, row in zip(cases.ids.tolist(), rows, strict=True)
    }


def _with_times(
    labels: Labels, records: Mapping[str, bytes], model: Model, label_delay_ms: int
) -> Iterator[Verdict]:
    """A verdict for each label on these records."""
    prefix_bytes = model.layout.prefix_bytes
    prefixes = b"".join(record[:prefix_bytes] for record in records.values())
    batch, _ = decode(np.frombuffer(prefixes, np.uint8).reshape(-1, prefix_bytes), model.layout, features=0)
    return (verdict for _, verdict in labels.verdicts(batch, label_delay_ms))


def publish_verdicts(
    settings: Settings, verdicts: list[Verdict], records: Mapping[str, bytes], recipe: str
) -> None:
    """In order of time, because an id's last verdict is the one that stands."""
    verdicts = sorted(verdicts, key=lambda verdict: verdict.labelled_at_ms)
    for start in range(0, len(verdicts), _VERDICTS_A_TRANSACTION):
        part = verdicts[start : start + _VERDICTS_A_TRANSACTION]
        with transaction(settings, f"label-{uuid.uuid4().hex[:12]}") as producer:
            send(
                producer,
                settings.topics.cases,
                0,
                (
                    case_message(each, HeldRecord(records[each.id], recipe) if each.id in records else None)
                    for each in part
                ),
            )


def _cases(ids: Iterable[str]) -> Labels:
    by_id = {}
    for each in ids:
        if not (each.strip() and each.isascii() and each.isprintable()):
            raise InputError(f"{each!r} is not an id: ids are printable ASCII")
        by_id[each.strip()] = [Label(each.strip())]
    return Labels(by_id)


def _amended(labels: Labels, verdict: str | None, case_type: str) -> Labels:
    case_type = parse_case_type(case_type)
    if verdict is not None and verdict not in list(Finding):
        raise InputError(f"{verdict!r} is not a verdict; there are {', '.join(Finding)}")
    if case_type == NOT_A_CASE and verdict in (None, Finding.CASE):
        raise InputError(
            f"{NOT_A_CASE} means not a case; to say that a record was reviewed, use --verdict cleared"
        )
    by_id = {
        record_id: [
            each._replace(finding=Finding(verdict or each.finding), case_type=each.case_type or case_type)
            for each in own
        ]
        for record_id, own in labels.by_id.items()
    }
    return replace(labels, by_id=by_id)


def _why_reused(reused: dict[str, list[Sighting]]) -> str:
    first, *others = sorted(reused)
    places = [
        f"{each.place[0]}:{each.place[1]} ({format_time(each.time_ms)})"
        for each in reused[first]
        if each.place
    ]
    likewise = f" (likewise for {_some(others)})" if others else ""
    return (
        f"the id {first} was reused for {len(places):,} different records, at {_some(places)}: "
        f"say which with --at PARTITION:OFFSET{likewise}"
    )


def _why_lost(lost: set[str], have_expired: bool, day: str | None, at: Place | None) -> str:
    if have_expired:
        why = "it raised no alert and the input has since expired; give its record in a case file"
    elif at:
        why = f"the message at {at[0]}:{at[1]} is not a sound record with that id"
    elif day:
        why = f"neither the events nor the input of {day} hold that id; check it, or give a case file"
    else:
        why = "no event has that id; check it, or give --day DATE, --at PARTITION:OFFSET or a case file"
    return f"no record found for {_some(sorted(lost))}: {why}"


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
