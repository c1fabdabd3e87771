"""Count reviews by state in little memory, for a worker, which cannot afford a whole book."""

from __future__ import annotations

from collections import defaultdict
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.jit import Ints
from ccrwatch.ingest.verdict import Finding
from ccrwatch.worker.casebook.entries import Alert, GivenVerdict, Review, State
from ccrwatch.worker.casebook.sources import AlertSource, VerdictSource
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.kafka.recipes import Recipes

_MOST_ALERTS, _MOST_VERDICTS = 50_000, 100_000  # and as many offsets at the start
_VERDICTS_A_READ = 8192
_DECIDED_SINCE_MS = 30 * DAY_MS
# Ids are held as hashes, and states and findings by their places in these lists.
_STATES, _FINDINGS = list(State), list(Finding)
_OPEN = _STATES.index(State.OPEN)
_ALERT = np.dtype([("id", "i8"), ("review", "i8"), ("raised_ms", "i8"), ("state", "i1")])
_VERDICT = np.dtype([("offset", "i8"), ("id", "i8"), ("finding", "i1"), ("given_ms", "i8")])
_BLANK_ALERT = Alert(0, "", (0, 0), 0.0, 0.0, None, "", "", "", 0, "", "", b"")
_BLANK_VERDICT = GivenVerdict(0, "", Finding.CASE, "", "", 0, "", 0, None, "")


class Counts(NamedTuple):
    open: int
    oldest_open_ms: int  # when its alert was raised; now, if none is open
    fraud: int  # this and the next among those raised in the last 30 days
    genuine: int


class Tally:
    """Of the latest alerts and verdicts only."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._recipes = reader, Recipes()
        cluster, topics = reader.cluster, reader.cluster.topics
        flagged_end, cases_end = (cluster.span(topic, 0).stop for topic in (topics.flagged, topics.cases))
        self._alert_source = AlertSource(reader, self._recipes, flagged_end - _MOST_ALERTS)
        self._verdict_source = VerdictSource(reader, self._recipes)
        self._cases_read_to = cases_end - _MOST_VERDICTS
        self._alerts, self._verdicts = np.zeros(0, _ALERT), np.zeros(0, _VERDICT)

    def catch_up(self) -> Self:
        flagged = self._alert_source.flagged(is_patient=False)
        alerts = np.fromiter(
            ((hash(each.id), hash(each.review), each.raised_ms, _OPEN) for each in flagged), _ALERT
        )
        if span := self._verdict_source.unread(self._cases_read_to, is_patient=False):
            self._recipes.catch_up(self._reader)
        parts = (span[start : start + _VERDICTS_A_READ] for start in range(0, len(span), _VERDICTS_A_READ))
        given = chain.from_iterable(map(self._verdict_source.read, parts))
        verdicts = np.fromiter(
            ((each.offset, hash(each.id), _FINDINGS.index(each.finding), each.given_ms) for each in given),
            _VERDICT,
        )
        self._cases_read_to = span.stop
        self._alerts = np.concatenate([self._alerts, alerts])[-_MOST_ALERTS:]
        self._verdicts = np.concatenate([self._verdicts, verdicts])[-_MOST_VERDICTS:]
        decided = self._alerts["review"][np.isin(self._alerts["id"], verdicts["id"])]
        self._renew(np.concatenate([alerts["review"], decided]))
        return self

    def counts(self, now_ms: int) -> Counts:
        firsts = self._alerts[np.unique(self._alerts["review"], return_index=True)[1]]
        waiting_ms = firsts["raised_ms"][firsts["state"] == _OPEN]
        recent = firsts["state"][firsts["raised_ms"] >= now_ms - _DECIDED_SINCE_MS]
        fraud, genuine = (int(np.sum(recent == _STATES.index(each))) for each in (State.FRAUD, State.GENUINE))
        return Counts(len(waiting_ms), int(waiting_ms.min(initial=now_ms)), fraud, genuine)

    def _renew(self, reviews: Ints) -> None:
        """Work out the state of those that have ever had a verdict."""
        alerts, rows_of, given = self._alerts, defaultdict(list), defaultdict(list)
        reviews = np.intersect1d(reviews, alerts["review"][np.isin(alerts["id"], self._verdicts["id"])])
        rows = np.flatnonzero(np.isin(alerts["review"], reviews))
        for row, review in zip(rows.tolist(), alerts["review"][rows].tolist(), strict=True):
            rows_of[review].append(row)
        for verdict in self._verdicts[np.isin(self._verdicts["id"], alerts["id"][rows])].tolist():
            given[verdict[1]].append(verdict)
        for review, own_rows in rows_of.items():
            own = alerts[own_rows][["id", "raised_ms"]].tolist()
            members = tuple(_BLANK_ALERT._replace(id=str(key), raised_ms=at_ms) for key, at_ms in own)
            verdicts = tuple(
                _BLANK_VERDICT._replace(id=str(key), finding=_FINDINGS[finding], given_ms=at_ms)
                for _, key, finding, at_ms in sorted({each for key, _ in own for each in given.get(key, ())})
            )
            alerts["state"][own_rows] = _STATES.index(Review.of(str(review), members, verdicts).state)
