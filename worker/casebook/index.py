"""Reviews in memory, arranged for a page's questions. It knows nothing of Kafka or threads."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from ccrwatch.ingest.privacy import mask_cards
from ccrwatch.worker.casebook.entries import Alert, GivenVerdict, Review, State, standing

_FEW_CHANGES = 500  # more, and sorting anew is quicker than moving each


class Query(NamedTuple):
    """Whatever is left out matches everything."""

    state: State | None = None
    day: date | None = None  # of the first alert, in the budget's zone
    rule: str = ""
    case_type: str = ""
    search: str = ""  # part of an id, an entity or a value of the context, in any case


class Found(NamedTuple):
    reviews: list[Review]
    total: int  # that match


class Totals(NamedTuple):
    states: Counter[State]  # reviews
    rules: list[str]  # what the filters can offer
    case_types: list[str]


class Index:
    """Adding an alert or a verdict a second time changes nothing."""

    def __init__(self) -> None:
        self.reviews: dict[str, Review] = {}
        self.alerts: list[Alert] = []  # in order of arrival
        self.verdicts: dict[str, tuple[GivenVerdict, ...]] = {}  # by id, whether or not it raised an alert
        self._by_id: dict[str, tuple[Alert, ...]] = {}
        self._by_entity: dict[str, list[Alert]] = {}
        self._ranked: list[Review] = []
        self._states: Counter[State] = Counter()
        self._rules: set[str] = set()
        self._case_types: set[str] = set()

    def add(self, alerts: Iterable[Alert], verdicts: Iterable[GivenVerdict]) -> bool:
        """True if any was new."""
        changed: dict[str, list[Alert]] = {}  # each review's new alerts
        has_news = False
        for alert in alerts:
            known = self._by_id.get(alert.id, ())
            if not known or all(each[:3] != alert[:3] for each in known):
                self._by_id[alert.id] = (*known, alert)
                self.alerts.append(alert)
                self._rules.add(alert.rule)
                changed.setdefault(alert.review, []).append(alert)
                if alert.entity:
                    self._by_entity.setdefault(alert.entity, []).append(alert)
        for verdict in verdicts:
            if verdict.offset not in [each.offset for each in self.verdicts.get(verdict.id, ())]:
                self.verdicts[verdict.id] = tuple(sorted((*self.verdicts.get(verdict.id, ()), verdict)))
                self._case_types.add(verdict.case_type)
                has_news = True
                for alert in self._by_id.get(verdict.id, ()):
                    changed.setdefault(alert.review, [])
        for review_id, added in changed.items():
            self._renew(review_id, added, is_ranked=len(changed) <= _FEW_CHANGES)
        if len(changed) > _FEW_CHANGES:
            self._ranked = sorted(self.reviews.values(), key=_rank)
        return has_news or bool(changed)

    def find(self, query: Query, zone: str, start: int, most: int) -> Found:
        found = self._ranked
        if query.day:
            first_ms, next_ms = (_midnight_ms(query.day, days, zone) for days in (0, 1))
            found = [each for each in found if first_ms <= each.time_ms < next_ms]
        if rule := query.rule:
            found = [each for each in found if rule in each.rules]
        if typed := query.search.strip().lower():
            # A context holds a card by its last digits, and an analyst may paste the whole number.
            shown = mask_cards(typed)
            found = [
                each for each in found if typed in each.words or (shown != typed and shown in each.words)
            ]
        if state := query.state and State(query.state):
            found = [each for each in found if each.state is state]
        if case_type := query.case_type.strip().upper():
            found = [each for each in found if each.verdict and each.verdict.case_type == case_type]
        return Found(found[start : start + most], len(found))

    def review_of(self, record_id: str) -> Review | None:
        alerts = self._by_id.get(record_id)
        return self.reviews.get(record_id) or (self.reviews[alerts[-1].review] if alerts else None)

    def timeline(self, entity: str) -> list[tuple[Alert, GivenVerdict | None]]:
        return [(alert, self.standing(alert.id)) for alert in sorted(self._by_entity.get(entity, ()))]

    def standing(self, record_id: str) -> GivenVerdict | None:
        return standing(self.verdicts.get(record_id, ())).get(record_id)

    def totals(self) -> Totals:
        return Totals(self._states.copy(), sorted(self._rules - {""}), sorted(self._case_types - {""}))

    def _renew(self, review_id: str, added: list[Alert], is_ranked: bool) -> None:
        was = self.reviews.get(review_id)
        alerts = (*(was.alerts if was else ()), *added)
        verdicts = self.verdicts.get(alerts[0].id, ())
        if len(alerts) > 1:
            ids = {alert.id for alert in alerts}
            verdicts = tuple(sorted(verdict for each in ids for verdict in self.verdicts.get(each, ())))
        self.reviews[review_id] = review = Review.of(review_id, alerts, verdicts)
        self._states[review.state] += 1
        if was:
            self._states[was.state] -= 1
        if is_ranked:
            if was:
                del self._ranked[bisect_left(self._ranked, _rank(was), key=_rank)]
            insort(self._ranked, review, key=_rank)


def _rank(review: Review) -> tuple[float, int, str]:
    return -review.value, -review.time_ms, review.id


def _midnight_ms(day: date, days_later: int, zone: str) -> int:
    day = min(day, date.max - timedelta(2)) + timedelta(days_later)
    return int(datetime.combine(day, time(), ZoneInfo(zone)).timestamp() * 1000)
