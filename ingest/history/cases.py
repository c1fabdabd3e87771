"""Confirmed cases on each entity.

An entity with cases has a row of totals, and each case a row that names the one before it. A
withdrawal adds up the others again, in their order, so the totals are exactly as if it had never come.
"""

from typing import Any, NamedTuple

import numpy as np

from ccrwatch.ingest.history.clock import FAR_S
from ccrwatch.ingest.history.decay import DAY, MONTH, WEEK, faded, ratio, weight
from ccrwatch.ingest.history.inputs import Stream, Values
from ccrwatch.ingest.history.measures import Measure as M
from ccrwatch.ingest.history.rows import ABSENT, Lookup, Records, claim, fetch_ahead, live_slot, row_type
from ccrwatch.ingest.intrinsics import prefetch, unsigned
from ccrwatch.ingest.jit import Flags, Floats, Ints, Keys, inner_kernel, kernel

CASE_ROW = row_type(
    ("number", "<i4"),  # among its entity's cases, from 1; 0 once it is withdrawn
    ("entity", "<u8"),
    ("previous", "<u8"),
    ("time_s", "<i8"),
    ("labelled_at_s", "<i8"),
    ("amount", "<f8"),
)
TOTALS_ROW = row_type(
    ("cases", "<i4"),
    ("newest", "<u8"),  # the key of the case that arrived last
    ("labelled_at_s", "<i8"),  # the moment at which the faded totals hold
    ("first_s", "<i8"),
    ("last_s", "<i8"),
    ("last_amount", "<f8"),
    ("cases_1d", "<f8"),
    ("cases_7d", "<f8"),
    ("cases_30d", "<f8"),
)


class Ledger(NamedTuple):
    cases: Lookup
    case_records: Records
    totals: Lookup
    total_records: Records


class Arrivals(NamedTuple):
    """Verdicts as the kernel takes them, for one kind of entity."""

    before: Ints
    ids: Keys
    entities: Keys
    times_s: Ints
    labelled_at_s: Ints
    amounts: Floats
    is_case: Flags


@kernel
def count_cases(
    ledger: Ledger, arrivals: Arrivals, keys: Keys, stream: Stream, weights: Floats, out: Values, first: int
) -> None:
    """`out` and `first` are as `count_activity` has left them."""
    start = 0
    for verdict in range(len(arrivals.ids) + 1):
        stop = arrivals.before[verdict] if verdict < len(arrivals.ids) else len(keys)
        _read(ledger, keys, stream, weights, out, first, start, stop)
        if verdict == len(arrivals.ids):
            break
        if arrivals.is_case[verdict]:
            _confirm(ledger, arrivals, verdict, stream.now_s[stop], stream.days[stop], weights)
        else:
            _withdraw(ledger, arrivals.ids[verdict], stream.days[stop], weights)
        start = stop


@inner_kernel
def _read(
    ledger: Ledger,
    keys: Keys,
    stream: Stream,
    weights: Floats,
    out: Values,
    first: int,
    start: int,
    stop: int,
) -> None:
    table, records = ledger.totals, ledger.total_records
    for place in range(start, stop):
        row = unsigned(place)
        prefetch(records, fetch_ahead(table, keys, row))
        if keys[row] == 0:
            continue
        slot, measures = live_slot(table, keys[row], stream.days[row + 1]), out[row, first:]
        day = week = month = 0.0
        since_first = since_last = amount = np.nan
        if slot != ABSENT and records[slot].cases > 0:
            totals, time_s = records[slot], stream.times_s[row]
            age_s = time_s - totals.labelled_at_s
            day = faded(totals.cases_1d, weight(weights, age_s, DAY))
            week = faded(totals.cases_7d, weight(weights, age_s, WEEK))
            month = faded(totals.cases_30d, weight(weights, age_s, MONTH))
            since_first, since_last = abs(time_s - totals.first_s), abs(time_s - totals.last_s)
            amount = totals.last_amount
        measures[M.CASES_1D.value], measures[M.CASES_7D.value], measures[M.CASES_30D.value] = day, week, month
        measures[M.CASE_RATE_7D.value] = week / (measures[M.COUNT_7D.value] + 1.0)
        measures[M.CASE_RATE_30D.value] = month / (measures[M.COUNT_30D.value] + 1.0)
        measures[M.SINCE_FIRST_CASE.value], measures[M.SINCE_LAST_CASE.value] = since_first, since_last
        measures[M.CASE_AMOUNT.value] = amount
        measures[M.OVER_CASE_AMOUNT.value] = ratio(stream.amounts[row], amount)


@kernel
def _confirm(ledger: Ledger, arrivals: Arrivals, verdict: int, now_s: int, day: int, weights: Floats) -> None:
    key, entity = arrivals.ids[verdict], arrivals.entities[verdict]
    slot = live_slot(ledger.cases, key, day)
    if key == 0 or entity == 0 or (slot != ABSENT and ledger.case_records[slot].number > 0):
        return
    case = ledger.case_records[claim(ledger.cases, key, day, 0)[0]]
    labelled_at_s = arrivals.labelled_at_s[verdict]
    if now_s != 0 and labelled_at_s > now_s + FAR_S:  # a clock at 0 has not been set
        labelled_at_s = now_s
    case.entity, case.amount = entity, arrivals.amounts[verdict]
    case.labelled_at_s, case.time_s = labelled_at_s, min(arrivals.times_s[verdict], labelled_at_s)
    slot, is_new = claim(ledger.totals, entity, day, 0)
    if is_new:
        ledger.total_records[slot].cases = 0
    _add(ledger.total_records[slot], case, weights)


@kernel
def _withdraw(ledger: Ledger, key: np.uint64, day: int, weights: Floats) -> None:
    records, withdrawn = ledger.case_records, live_slot(ledger.cases, key, day)
    if withdrawn == ABSENT or records[withdrawn].number == 0:
        return
    entity = records[withdrawn].entity
    totals = ledger.total_records[claim(ledger.totals, entity, day, 0)[0]]
    chain, length, link = np.empty(totals.cases, np.int64), 0, totals.newest
    while length < totals.cases:
        slot = live_slot(ledger.cases, link, day)
        if slot == ABSENT or records[slot].entity != entity or records[slot].number != totals.cases - length:
            break  # this case and all before it are forgotten
        chain[length], link = slot, records[slot].previous
        ledger.cases.is_changed[slot] = True
        length += 1
    totals.cases = records[withdrawn].number = 0
    for slot in chain[:length][::-1]:
        if slot != withdrawn:
            _add(totals, records[slot], weights)


@inner_kernel
def _add(totals: Any, case: Any, weights: Floats) -> None:
    if totals.cases == 0:
        totals.newest, totals.labelled_at_s = 0, case.labelled_at_s
        totals.first_s = totals.last_s = case.time_s
        totals.cases_1d = totals.cases_7d = totals.cases_30d = 0.0
    totals.cases += 1
    case.number, case.previous, totals.newest = totals.cases, totals.newest, case.key
    age_s = case.labelled_at_s - totals.labelled_at_s
    totals.cases_1d = faded(totals.cases_1d, weight(weights, age_s, DAY)) + weight(weights, -age_s, DAY)
    totals.cases_7d = faded(totals.cases_7d, weight(weights, age_s, WEEK)) + weight(weights, -age_s, WEEK)
    totals.cases_30d = faded(totals.cases_30d, weight(weights, age_s, MONTH)) + weight(weights, -age_s, MONTH)
    totals.labelled_at_s = max(totals.labelled_at_s, case.labelled_at_s)
    totals.first_s = min(totals.first_s, case.time_s)
    if case.time_s >= totals.last_s:
        totals.last_s, totals.last_amount = case.time_s, case.amount
