"""Count reviews by state in little memory, for a worker, which cannot afford a whole book."""

from __future__ import annotations

from typing import NamedTuple, Self

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.worker.casebook.entries import State
from ccrwatch.worker.casebook.index import Index
from ccrwatch.worker.casebook.sources import AlertSource, VerdictSource
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.kafka.recipes import Recipes

# A lone alert or verdict takes two offsets, with its commit.
_ALERT_OFFSETS = 50_000
_VERDICT_OFFSETS = 100_000
_DECIDED_SINCE_MS = 30 * DAY_MS


class Counts(NamedTuple):
    open: int
    oldest_open_ms: int  # when its alert was raised; now, if none is open
    fraud: int  # this and the next among those raised in the last 30 days
    genuine: int


class Tally:
    """Of the latest alerts and verdicts only."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._index, self._recipes = reader, Index(), Recipes()
        cluster, topics = reader.cluster, reader.cluster.topics
        flagged_end, cases_end = (cluster.span(topic, 0).stop for topic in (topics.flagged, topics.cases))
        self._alerts = AlertSource(reader, self._recipes, flagged_end - _ALERT_OFFSETS)
        self._verdicts = VerdictSource(reader, self._recipes)
        self._cases_read_to = cases_end - _VERDICT_OFFSETS

    @property
    def is_full(self) -> bool:
        """If so, a new one should take its place."""
        return (
            len(self._index.alerts) > 2 * _ALERT_OFFSETS or len(self._index.verdicts) > 2 * _VERDICT_OFFSETS
        )

    def catch_up(self) -> Self:
        alerts = (each._replace(words="", packed=b"") for each in self._alerts.flagged(is_patient=False))
        self._index.add(alerts, ())
        if span := self._verdicts.unread(self._cases_read_to, is_patient=False):
            self._recipes.catch_up(self._reader)
            self._index.add(
                (), (each._replace(note="", context_json="") for each in self._verdicts.read(span))
            )
        self._cases_read_to = span.stop
        return self

    def counts(self, now_ms: int) -> Counts:
        raised = [(review.alerts[0].raised_ms, review.state) for review in self._index.reviews]
        waiting = [raised_ms for raised_ms, state in raised if state == State.OPEN]
        recent = [state for raised_ms, state in raised if raised_ms >= now_ms - _DECIDED_SINCE_MS]
        oldest_ms = min([now_ms, *waiting])
        return Counts(len(waiting), oldest_ms, recent.count(State.FRAUD), recent.count(State.GENUINE))
