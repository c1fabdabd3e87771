"""Join labels with their records. Nothing is written, so that people can see what matched first."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from ccrwatch.ingest.batch import id_key
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.labels import Label, Labels, parse_case_type
from ccrwatch.ingest.labels.labels import NOT_A_CASE, label_verdicts
from ccrwatch.ingest.privacy import mask_cards, quoted
from ccrwatch.ingest.times import format_time
from ccrwatch.ingest.verdict import DEFAULT_LABEL_DELAY_MS, Finding, Verdict
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.admin.days import parse_day
from ccrwatch.worker.admin.finding import Place, Search, Sighting
from ccrwatch.worker.admin.latest_input import stream_time_ms
from ccrwatch.worker.admin.past_records import find_in_history, held_records, other_recipe_error
from ccrwatch.worker.jobs.history import History
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.messages.cases import LONG_AGO_MS, HeldRecord
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.settings import Settings

_MOST_NAMED = 3


class Matched(NamedTuple):
    verdicts: list[Verdict]  # to be published
    records: dict[str, HeldRecord]  # theirs, by id; a withdrawal may have none
    in_fit: set[str]  # ids with no record to be found, whose verdict the live model was fitted on
    lost: set[str]  # other ids with no record to be found
    reused: dict[str, list[Sighting]]  # ids of several different records
    unmatched: list[Label]  # of the lost and the reused
    problem: str  # one line on why those get no verdict; empty if there are none


def match(
    settings: Settings,
    labels: Labels | Iterable[str],
    *,
    label_delay_ms: int = DEFAULT_LABEL_DELAY_MS,
    verdict: str | None = None,
    case_type: str = "",
    day: str | None = None,
    at: Place | None = None,
    history: History | None = None,
    note: Callable[[str], None] = lambda _: None,
    cluster: Cluster | None = None,
) -> Matched:
    """A verdict for each label, or for each id as of now, whose record is beyond doubt.

    `verdict` replaces every label's own. `day` or `at` says where in the input the records are.
    `history` is searched for those that the topics lack, or hold under another recipe.
    """
    is_file = isinstance(labels, Labels)
    labels = _amended(labels if isinstance(labels, Labels) else _cases(labels), verdict, case_type)
    if day and at:
        raise InputError("give --day or --at, not both")
    if at and len(labels.by_id) != 1:
        raise InputError(f"--at is the place of one record; got {len(labels.by_id):,} ids")
    with Reader(cluster or Cluster(settings)) as reader:
        model, search = Feeds(reader).live_model(), Search(reader)
        now_ms, found = stream_time_ms(reader, model), _in_case_files(labels, model)
        # A withdrawal needs no record, but the entity history takes back a case by its record's details.
        withdrawn = {
            key for key, own in labels.by_id.items() if [each.finding for each in own] == [Finding.WITHDRAWN]
        }
        wanted = labels.by_id.keys() - found.keys() - withdrawn
        if at:
            found |= {each: search.at(each, at) for each in wanted}
        else:
            found |= search.find(wanted, parse_day(day, model.policy) if day else None, is_file)
        found |= search.in_verdicts(withdrawn - found.keys())
    if history and (absent := {each for each in wanted if not _is_usable(found[each], model)}):
        found |= find_in_history(history, model, labels, absent, note)

    reused = {key: seen for key, seen in found.items() if len(seen) > 1}
    records = {key: seen[0].record for key, seen in found.items() if len(seen) == 1 and seen[0].record}
    times_ms = dict.fromkeys(withdrawn, LONG_AGO_MS) | {key: found[key][0].time_ms for key in records}
    dated_now = withdrawn if is_file else labels.by_id.keys()
    verdicts = [
        each
        for key, own in labels.by_id.items()
        if key in times_ms
        for each in label_verdicts(
            _dated(own, now_ms) if key in dated_now else own, key, times_ms[key], None, label_delay_ms
        )
    ]
    missing, ledger = wanted - records.keys() - reused.keys(), model.new_ledger()
    in_fit = {each for each in missing if ledger.finding(id_key(each)) == labels.by_id[each][-1].finding}
    lost = missing - in_fit
    problems = [_why_reused(reused)] if reused else []
    if lost:
        problems.append(_why_lost(lost, all(found[each] for each in lost), day, at, bool(history), is_file))
    unmatched = [each for key, own in labels.by_id.items() if key in lost or key in reused for each in own]
    return Matched(verdicts, records, in_fit, lost, reused, unmatched, "; ".join(problems))


def _in_case_files(labels: Labels, model: Model) -> dict[str, list[Sighting]]:
    if labels.recipe not in (None, model.layout.recipe):
        raise other_recipe_error(labels.case_files[0], labels.recipe, model)
    if (cases := labels.case_records) is None:
        return {}
    held = zip(held_records(cases, model), cases.times_ms.tolist(), strict=True)
    return {record_id: [Sighting(None, time_ms, record)] for (record_id, record), time_ms in held}


def _is_usable(seen: list[Sighting], model: Model) -> bool:
    """Whether the live model could learn from what was found."""
    return len(seen) > 1 or any(each.record and each.record.recipe == model.layout.recipe for each in seen)


def _dated(labels: list[Label], now_ms: int) -> Iterator[Label]:
    return (each._replace(labelled_at_ms=now_ms) if each.labelled_at_ms is None else each for each in labels)


def _cases(ids: Iterable[str]) -> Labels:
    by_id = {}
    for each in ids:
        if not (each.strip() and each.isascii() and each.isprintable()):
            raise InputError(f"{quoted(each)} is not an id: ids are printable ASCII")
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
        if each.place
        else format_time(each.time_ms)
        for each in reused[first]
    ]
    cure = (
        "say which with --at PARTITION:OFFSET" if reused[first][0].place else "give a history with only one"
    )
    likewise = f" (likewise for {_some(others)})" if others else ""
    return (
        f"the id {mask_cards(first)} was reused for {len(places):,} different records, at {_some(places)}: "
        f"{cure}{likewise}"
    )


def _why_lost(
    lost: set[str], have_expired: bool, day: str | None, at: Place | None, has_history: bool, is_file: bool
) -> str:
    if has_history:
        why = "neither the topics nor the history hold that id; check it"
    elif have_expired:
        why = (
            "it raised no alert and the input has since expired; give --history, or its record in a case file"
        )
    elif at:
        why = f"the message at {at[0]}:{at[1]} is not a sound record with that id"
    elif day:
        why = f"neither the events nor the input of {day} hold that id; check it, or give --history"
    elif is_file:
        why = "the topics do not hold that id; if it is from before the launch or has expired, give --history"
    else:
        why = "no event has that id; check it, or give --day DATE, --at PARTITION:OFFSET or --history"
    return f"no record found for {_some(sorted(lost))}: {why}"


def _named(name: str) -> str:
    return mask_cards(name) if name and name.isprintable() else quoted(name)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(_named, names[:_MOST_NAMED])) + more
