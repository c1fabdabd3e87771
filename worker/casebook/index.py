"""Reviews in memory, arranged for a page's questions. It knows nothing of Kafka or threads."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime, time
from itertools import repeat
from operator import contains
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from ccrwatch.ingest.jit import Flags
from ccrwatch.ingest.privacy import mask_cards
from ccrwatch.worker.casebook.entries import Alert, GivenVerdict, Review, State, standing

_STATES = {state: code for code, state in enumerate(State)}
_ROW = np.dtype([("value", "f8"), ("time_ms", "f8"), ("state", "i1"), ("case_type", "i4")])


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
    """Each review has a row in a table for filters and ranking. What is added twice counts once."""

    def __init__(self) -> None:
        self.reviews: list[Review] = []  # by row
        self.alerts: list[Alert] = []  # in order of arrival
        self.verdicts: dict[str, tuple[GivenVerdict, ...]] = {}  # by id, whether or not it raised an alert
        self._table = np.zeros(0, _ROW)
        self._words: list[str] = []
        self._rows: dict[str, int] = {}  # by the review's id
        self._rows_by_rule: dict[str, list[int]] = {}
        self._case_types = {"": 0}  # their codes in the table
        self._by_id: dict[str, tuple[Alert, ...]] = {}
        self._by_entity: dict[str, list[Alert]] = {}

    def add(self, alerts: Iterable[Alert], verdicts: Iterable[GivenVerdict]) -> bool:
        """True if any was new."""
        changed: dict[str, list[Alert]] = {}  # each review's new alerts
        has_new_verdict = False
        for alert in alerts:
            known = self._by_id.get(alert.id, ())
            if not known or all(each.place != alert.place or each.time_ms != alert.time_ms for each in known):
                self._by_id[alert.id] = (*known, alert)
                self.alerts.append(alert)
                changed.setdefault(alert.review, []).append(alert)
                if alert.entity:
                    self._by_entity.setdefault(alert.entity, []).append(alert)
        for verdict in verdicts:
            given = self.verdicts.get(verdict.id, ())
            if not given or all(each.offset != verdict.offset for each in given):
                self.verdicts[verdict.id], has_new_verdict = tuple(sorted((*given, verdict))), True
                for alert in self._by_id.get(verdict.id, ()):
                    changed.setdefault(alert.review, [])
        self._tabulate([self._renew(review_id, added) for review_id, added in changed.items()])
        return has_new_verdict or bool(changed)

    def find(self, query: Query, zone: str, start: int, most: int) -> Found:
        rows = np.flatnonzero(self._matches(query, zone))
        total, values, wanted = len(rows), self._table["value"], start + most
        if 0 < wanted < total:
            rows = rows[values[rows] >= np.partition(values[rows], -wanted)[-wanted]]
        rows = rows[np.lexsort((-self._table["time_ms"][rows], -values[rows]))]
        return Found([self.reviews[row] for row in rows[start:wanted].tolist()], total)

    def review_of(self, record_id: str) -> Review | None:
        alerts = self._by_id.get(record_id)
        row = self._rows.get(alerts[-1].review if alerts else record_id)
        return None if row is None else self.reviews[row]

    def timeline(self, entity: str) -> list[tuple[Alert, GivenVerdict | None]]:
        alerts = sorted(self._by_entity.get(entity, ()), key=lambda alert: alert.order)
        return [(alert, self.standing(alert.id)) for alert in alerts]

    def standing(self, record_id: str) -> GivenVerdict | None:
        return standing(self.verdicts.get(record_id, ())).get(record_id)

    def totals(self) -> Totals:
        counts = np.bincount(self._table["state"][: len(self.reviews)], minlength=len(State)).tolist()
        states = Counter(dict(zip(State, counts, strict=True)))
        return Totals(states, sorted(self._rows_by_rule), sorted(filter(None, self._case_types)))

    def _matches(self, query: Query, zone: str) -> Flags:
        table = self._table[: len(self.reviews)]
        matches = np.ones(len(table), np.bool_)
        if query.state:
            matches &= table["state"] == _STATES[query.state]
        if query.day:
            first, last = (datetime.combine(query.day, each, ZoneInfo(zone)) for each in (time.min, time.max))
            matches &= table["time_ms"] >= first.timestamp() * 1000
            matches &= table["time_ms"] < round(last.replace(fold=1).timestamp()) * 1000
        if query.rule:
            matches &= np.isin(np.arange(len(table)), self._rows_by_rule.get(query.rule, []))
        if case_type := query.case_type.strip().upper():
            matches &= table["case_type"] == self._case_types.get(case_type, -1)
        if typed := query.search.strip().lower():
            # A context holds a card by its last digits, and an analyst may paste the whole number.
            found = [map(contains, self._words, repeat(each)) for each in {typed, mask_cards(typed)}]
            matches &= np.any([np.fromiter(each, np.bool_, len(table)) for each in found], axis=0)
        return matches

    def _renew(self, review_id: str, added: list[Alert]) -> int:
        row = self._rows.setdefault(review_id, len(self.reviews))
        was = self.reviews[row] if row < len(self.reviews) else None
        alerts = (*was.alerts, *added) if was else tuple(added)
        verdicts = self.verdicts.get(alerts[0].id, ())
        if len(alerts) > 1:
            ids = {alert.id for alert in alerts}
            verdicts = tuple(sorted(verdict for each in ids for verdict in self.verdicts.get(each, ())))
        review = Review.of(review_id, alerts, verdicts)
        self.reviews[row : row + 1], self._words[row : row + 1] = [review], [review.words]
        for rule in review.rules:
            if not was or rule not in was.rules:
                self._rows_by_rule.setdefault(rule, []).append(row)
        return row

    def _tabulate(self, rows: list[int]) -> None:
        if len(self._table) < len(self.reviews):
            self._table = np.concatenate([self._table, np.zeros(len(self.reviews), _ROW)])
        codes, cells = self._case_types, []
        for review in map(self.reviews.__getitem__, rows):
            case_type = codes.setdefault(review.verdict.case_type, len(codes)) if review.verdict else 0
            cells.append((review.value, review.time_ms, _STATES[review.state], case_type))
        self._table[rows] = np.array(cells, _ROW)
