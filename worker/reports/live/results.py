"""The live report's figures, as plain JSON."""

from __future__ import annotations

import heapq
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np

from ccrwatch.ingest.times import format_time
from ccrwatch.ingest.verdict import Finding
from ccrwatch.model.evaluation.intervals import proportion
from ccrwatch.model.scoring.money import money_of
from ccrwatch.model.scoring.policy import Policy
from ccrwatch.worker.casebook.book import Book
from ccrwatch.worker.casebook.entries import Alert, GivenVerdict, Review, State

Json = dict[str, Any]

_MOST_LISTED = 20
_QUARTER_HOUR_MS = 900_000  # every zone's days begin on one


class _Case(NamedTuple):
    verdict: GivenVerdict
    alert: Alert | None
    time_ms: int
    amount: float | None


@dataclass
class _Group:
    """The reviews and the cases of a period, a day, a rule or a type."""

    reviews: list[Review] = field(default_factory=list)
    cases: list[_Case] = field(default_factory=list)

    def figures(self) -> Json:
        states = [review.state for review in self.reviews]
        fraud, genuine = states.count(State.FRAUD), states.count(State.GENUINE)
        caught = [case for case in self.cases if case.alert]
        missed = [case for case in self.cases if not case.alert]
        return {
            "reviews": len(states),
            "fraud": fraud,
            "genuine": genuine,
            "open": len(states) - fraud - genuine,
            "precision": proportion(fraud, genuine),
            "cases": len(self.cases),
            "caught": len(caught),
            "missed": len(missed),
            "recall": proportion(len(caught), len(missed)),
            "money_caught": _money(case.amount for case in caught),
            "money_missed": _money(case.amount for case in missed),
        }


def live_results(book: Book, last_ms: int | None = None) -> Json:
    """Of the records since `last_ms` before the stream's present, or of all whose alerts are kept.

    Precision is the share of the decided reviews that are fraud. A case is caught if its own
    record raised an alert, be it a repeat.
    """
    (reviews, standing), now_ms = book.contents(), int(time.time() * 1000)
    alerts = {alert.id: alert for review in reviews for alert in review.alerts}
    end_ms, kept_since_ms = book.stream_time_ms(), book.kept_since_ms()
    start_ms = kept_since_ms if last_ms is None else max(kept_since_ms, end_ms - last_ms)
    cases = [_case(each, alerts.get(each.id)) for each in standing.values() if each.finding == Finding.CASE]
    whole = _Group(
        [review for review in reviews if review.time_ms >= start_ms],
        [case for case in cases if case.time_ms >= start_ms],
    )
    raised = [alert for review in reviews for alert in review.alerts if alert.time_ms >= start_ms]
    waiting = [review for review in whole.reviews if review.state == State.OPEN]
    day_of = _calendar(book.zone)
    by_day = _grouped(whole, lambda review: [day_of(review.time_ms)], lambda case: day_of(case.time_ms))
    by_rule = _grouped(whole, lambda review: review.rules, lambda case: case.alert.rule if case.alert else "")
    by_type = _grouped(whole, lambda _: [], lambda case: case.verdict.case_type)
    return whole.figures() | {
        "name": book.settings.name,
        "start": format_time(min(start_ms, end_ms)),
        "end": format_time(min(max([end_ms, *(case.time_ms for case in whole.cases)]), now_ms)),
        "zone": book.zone,
        "alerts": len(raised),
        "repeats": sum(alert.is_repeat for alert in raised),
        "alerts_unreviewed": sum(alert.id not in standing for alert in raised),
        "has_amounts": any(each.amount is not None for each in raised)
        or any(each.amount is not None for each in whole.cases),
        "money_open": _money(alert.amount for review in waiting for alert in review.alerts),
        "cases_without_amount": sum(case.amount is None for case in whole.cases),
        "earlier_cases": sum(case.time_ms < kept_since_ms for case in cases),
        "oldest_open_s": max((_age_s(review, now_ms) for review in waiting), default=None),
        "time_to_verdict_s": _times_to_verdict(whole.reviews),
        "by_day": [{"day": day} | group.figures() for day, group in by_day],
        "by_rule": [{"rule": rule} | group.figures() for rule, group in by_rule if rule],
        "by_type": [{"case_type": name} | group.figures() for name, group in by_type],
        "largest_missed": _largest([case for case in whole.cases if not case.alert]),
        "largest_caught": _largest([case for case in whole.cases if case.alert]),
    }


def _case(verdict: GivenVerdict, alert: Alert | None) -> _Case:
    if alert is None:
        return _Case(verdict, None, verdict.time_ms, verdict.amount)
    return _Case(verdict, alert, alert.time_ms, verdict.amount if alert.amount is None else alert.amount)


def _money(amounts: Iterable[float | None]) -> float:
    return float(money_of(np.array(list(amounts), np.float64)).sum())


def _grouped(
    whole: _Group, keys_of: Callable[[Review], Iterable[str]], key_of: Callable[[_Case], str]
) -> list[tuple[str, _Group]]:
    groups: defaultdict[str, _Group] = defaultdict(_Group)
    for review in whole.reviews:
        for key in keys_of(review):
            groups[key].reviews.append(review)
    for case in whole.cases:
        groups[key_of(case)].cases.append(case)
    return [(key, groups[key]) for key in sorted(groups)]


def _calendar(zone: str) -> Callable[[int], str]:
    policy, epoch = Policy(zone=zone), date(1970, 1, 1)
    days: dict[int, str] = {}

    def day_of(time_ms: int) -> str:
        if (quarter := time_ms // _QUARTER_HOUR_MS) not in days:
            number = min(max(policy.day(time_ms), (date.min - epoch).days), (date.max - epoch).days)
            days[quarter] = str(epoch + timedelta(number))
        return days[quarter]

    return day_of


def _age_s(review: Review, at_ms: float) -> float:
    return max(at_ms - review.alerts[0].raised_ms, 0) / 1000


def _times_to_verdict(reviews: list[Review]) -> Json | None:
    """By the wall clock, from a review's alert to its first verdict."""
    waits_s = [_age_s(review, review.verdicts[0].given_ms) for review in reviews if review.verdict]
    return (
        {"median": float(np.median(waits_s)), "p90": float(np.percentile(waits_s, 90))} if waits_s else None
    )


def _largest(cases: list[_Case]) -> list[Json]:
    """Or the latest, if they have no amounts."""
    return [
        {
            "id": case.verdict.id,
            "time": format_time(case.time_ms),
            "amount": case.amount,
            "context": (case.alert or case.verdict).context,
            "case_type": case.verdict.case_type,
            "by": case.verdict.by,
            "given_at": format_time(case.verdict.given_ms),
        }
        for case in heapq.nlargest(
            _MOST_LISTED, cases, key=lambda case: (abs(case.amount or 0), case.time_ms)
        )
    ]
