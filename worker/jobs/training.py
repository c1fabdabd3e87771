"""Files and labels to the history that a method is fitted on."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from ccrwatch.ingest.batch import HOUR_MS, Batch, id_keys
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Ints
from ccrwatch.ingest.labels import Labels
from ccrwatch.ingest.labels.labels import MAX_CASE_TYPE_CHARACTERS
from ccrwatch.ingest.source import Source
from ccrwatch.ingest.times import format_time
from ccrwatch.ingest.verdict import DEFAULT_LABEL_DELAY_MS, Finding, Verdict
from ccrwatch.model.core.objective import CASE, CLEARED, UNLABELLED
from ccrwatch.model.core.statistics import StatisticsBuilder
from ccrwatch.model.core.training import Examples, TrainingSet
from ccrwatch.model.scoring.traffic import Rhythm

_STATUS = {Finding.CASE: CASE, Finding.CLEARED: CLEARED, Finding.WITHDRAWN: UNLABELLED}
_STRAY_DAY_SHARE, _STRAY_GAP_DAYS = 0.05, 7


@dataclass(frozen=True)
class LabelledSet(TrainingSet):
    rhythm: Rhythm
    verdicts: list[Verdict]  # the one that stands on each id, in order of arrival, without codes
    warnings: list[str]


@dataclass(frozen=True)
class Selection:
    """Which of a source's records are read, and which of their labels count."""

    source: Source
    labels: Labels
    label_delay_ms: int = DEFAULT_LABEL_DELAY_MS
    case_types: Collection[str] = ()  # if any are given, cases of other types are unlabelled
    rows: slice = field(default_factory=lambda: slice(0, None))

    @cached_property
    def labels_until_ms(self) -> int | None:
        """Where a history that was cut short ends, if labels state their arrival: later ones were unknown."""
        stop = self.source.range.stop
        is_dated = any(
            each.labelled_at_ms is not None for labels in self.labels.by_id.values() for each in labels
        )
        if not is_dated or (stop is None and self.rows.stop is None):
            return None
        if isinstance(stop, int) and self.rows.stop is None:
            return stop
        calendar = _Calendar()
        for batch in self._records(0):
            calendar.add(batch.times_ms, [], 1.0)
        return calendar.without_strays()[1] if calendar else None

    @cached_property
    def known_labels(self) -> Labels:
        if (until_ms := self.labels_until_ms) is None:
            return self.labels
        known = {
            key: [each for each in labels if each.labelled_at_ms is None or each.labelled_at_ms <= until_ms]
            for key, labels in self.labels.by_id.items()
        }
        return replace(self.labels, by_id={key: labels for key, labels in known.items() if labels})

    def batches(self, features: int | None = None) -> Iterator[tuple[Batch, dict[int, Verdict]]]:
        """Each batch, and by row the verdict that stands."""
        for batch in self._records(features):
            standing = dict(self.known_labels.verdicts(batch, self.label_delay_ms))
            yield batch, {row: verdict for row, verdict in standing.items() if self._counts(verdict)}

    def examples(self, features: int) -> Iterator[Examples]:
        for batch, verdicts in self.batches(features):
            status, case_types = (
                np.full(len(batch), UNLABELLED, np.int8),
                np.zeros(len(batch), f"S{MAX_CASE_TYPE_CHARACTERS}"),
            )
            for row, verdict in verdicts.items():
                status[row] = _STATUS[verdict.finding]
                case_types[row] = verdict.case_type if verdict.finding == Finding.CASE else ""
            yield Examples(id_keys(batch.ids), batch.times_ms, batch.codes, status, case_types)

    def unmatched_ids(self, matched: Collection[str]) -> list[str]:
        """Labelled ids that no record has, in the range or outside it. The `matched` are known to."""
        missing = np.array([key for key in self.labels.by_id if key not in matched], np.bytes_)
        keys, is_missing = id_keys(missing), np.ones(len(missing), np.bool_)
        order = np.argsort(keys)
        keys = keys[order]
        with suppress(InputError):  # a faulty record outside the range is no reason to stop a fit
            for batch in self.source.between(None, None).batches(0) if len(missing) else ():
                stored = id_keys(batch.ids)
                places = keys.searchsorted(stored).clip(max=len(keys) - 1)
                is_missing[order[places[keys[places] == stored]]] = False
        return list(missing[is_missing].astype(str).tolist())

    def _records(self, features: int | None) -> Iterator[Batch]:
        passed, start, stop = 0, self.rows.start, self.rows.stop
        for whole in self.source.batches(features):
            if batch := whole[max(start - passed, 0) : None if stop is None else stop - passed]:
                yield batch
            passed += len(whole)
            if stop is not None and passed >= stop:
                return

    def _counts(self, verdict: Verdict) -> bool:
        return not self.case_types or verdict.finding != Finding.CASE or verdict.case_type in self.case_types


def load_history(selection: Selection, sampled: float = 1.0) -> LabelledSet:
    """One streaming pass. Refuses a history that nothing can be learned from."""
    builder, calendar = StatisticsBuilder(selection.source.slots), _Calendar()
    standing: dict[str, Verdict] = {}
    records = cases = 0
    for batch, verdicts in selection.batches():
        builder.add(batch.codes)
        labelled = [row for row, verdict in verdicts.items() if verdict.finding != Finding.WITHDRAWN]
        calendar.add(batch.times_ms, labelled, 1 / sampled)
        standing |= {verdict.id: verdict._replace(codes=None) for verdict in verdicts.values()}
        records += len(batch)
        cases += sum(verdict.finding == Finding.CASE for verdict in verdicts.values())
    statistics = builder.build()
    unmatched = len(selection.unmatched_ids(standing))
    _refuse_if_useless(selection, records, cases, unmatched)
    if not len(statistics.kept):
        raise InputError("every feature is constant in this history, so there is nothing to learn from")
    delays = [
        each.labelled_at_ms - each.time_ms for each in standing.values() if each.finding == Finding.CASE
    ]
    start_ms, end_ms, by_hour = calendar.without_strays()
    warning = f"{unmatched:,} of {len(selection.labels.by_id):,} labelled ids match no record"
    return LabelledSet(
        read=partial(selection.examples, statistics.features),
        statistics=statistics,
        records=records,
        cases=cases,
        start_ms=start_ms,
        end_ms=end_ms,
        unlabelled_weight=1 / sampled,
        label_delay_ms=int(np.median(delays)),
        rhythm=Rhythm.measure(by_hour, start_ms, end_ms),
        verdicts=sorted(standing.values(), key=lambda verdict: verdict.labelled_at_ms),
        warnings=[warning] if unmatched else [],
        labels_until_ms=selection.labels_until_ms,
    )


def _refuse_if_useless(selection: Selection, records: int, cases: int, unmatched: int) -> None:
    if not records:
        raise InputError("there are no records in the range")
    if cases == records:
        raise InputError(f"all {records:,} records are cases; a model also needs the other traffic")
    if cases:
        return
    if selection.case_types:
        raise InputError(f"no record in the range is a case of type {', '.join(selection.case_types)}")
    if unmatched and unmatched == len(selection.labels.by_id):
        example = next(iter(selection.labels.by_id))
        raise InputError(
            f"none of the {unmatched:,} labelled ids, such as {example!r}, matches a record in the range"
        )
    until_ms = selection.labels_until_ms
    known = "" if until_ms is None else f" known by {format_time(until_ms)}"
    raise InputError(
        f"the labels{known} name no case among the records in the range, so there is nothing to learn"
    )


class _Calendar:
    """Records by hour, and each day's first and last moment."""

    def __init__(self) -> None:
        self._by_hour: dict[int, float] = {}
        self._extent: dict[int, tuple[int, int]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_hour)

    def add(self, times_ms: Ints, labelled_rows: list[int], unlabelled_weight: float) -> None:
        weights = np.full(len(times_ms), unlabelled_weight)
        weights[labelled_rows] = 1
        order = np.argsort(times_ms, kind="stable")
        times_ms = times_ms[order]
        hours, firsts = np.unique(times_ms // HOUR_MS, return_index=True)
        lasts = np.append(firsts[1:], len(times_ms)) - 1
        columns = hours, np.add.reduceat(weights[order], firsts), times_ms[firsts], times_ms[lasts]
        for hour, weight, first_ms, last_ms in zip(*(column.tolist() for column in columns), strict=True):
            self._by_hour[hour] = self._by_hour.get(hour, 0.0) + weight
            earliest, latest = self._extent.get(hour // 24, (first_ms, last_ms))
            self._extent[hour // 24] = min(earliest, first_ms), max(latest, last_ms)

    def without_strays(self) -> tuple[int, int, dict[int, float]]:
        """The range and the hourly counts. A nearly empty day far from the rest holds mistaken timestamps."""
        by_day: Counter[int] = Counter()
        for hour, weight in self._by_hour.items():
            by_day[hour // 24] += math.ceil(weight)
        counts = np.array(list(by_day.values()))
        usual = np.quantile(counts, 0.5, weights=counts, method="inverted_cdf")
        busy = {day for day, count in by_day.items() if count >= _STRAY_DAY_SHARE * usual}
        first, last = min(busy), max(busy)
        for day in sorted(by_day):
            last = day if last < day <= last + _STRAY_GAP_DAYS else last
        for day in sorted(by_day, reverse=True):
            first = day if first - _STRAY_GAP_DAYS <= day < first else first
        by_hour = {hour: weight for hour, weight in self._by_hour.items() if hour // 24 in busy}
        return self._extent[first][0], self._extent[last][1], by_hour
