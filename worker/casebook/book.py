"""A deployment's reviews, kept up with its flagged and cases topics."""

from __future__ import annotations

import time
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from threading import Event, Lock, RLock, Thread
from typing import NamedTuple, Self

from confluent_kafka import KafkaException

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.casebook.entries import Alert, GivenVerdict, Review, standing
from ccrwatch.worker.casebook.index import Found, Index, Query, Totals
from ccrwatch.worker.casebook.sources import AlertSource, VerdictSource
from ccrwatch.worker.casebook.values import real_values
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.reader import CancelledError, Reader
from ccrwatch.worker.kafka.recipes import Recipes
from ccrwatch.worker.settings import Settings

FOLLOW_EVERY_S = 0.25
_SILENT_S = 4.0  # a read that takes longer than this is reported as trouble


class Contents(NamedTuple):
    """The whole book at one moment."""

    reviews: list[Review]
    standing: dict[str, GivenVerdict]  # by id, for records without an alert too


class Book:
    """Reads nothing until `catch_up` or `follow`. Any thread may ask it, and what it returns never changes.

    A command asks `Book(settings).catch_up()`, and a server `Book(settings).follow()`. Both close it.
    """

    def __init__(self, settings: Settings, cluster: Cluster | None = None) -> None:
        self.settings = settings
        self.is_loaded = False
        self.recipes = Recipes()
        self.version = 0  # grows whenever the contents change
        self.cases_read_to = 0  # it holds every verdict before this offset
        self.writer_id = uuid.uuid4().hex[:12]  # with `deciding`, for one decision at a time
        self.deciding = Lock()
        self._index, self._lock, self._reading = Index(), Lock(), RLock()
        self._cluster = cluster
        self._topics: _Topics | None = None
        self._first_scored_ms: int | None = None
        self._first_alert_ms: int | None = None
        self._lead_ms: int | None = None  # the most that an alert's record was ahead of the wall clock
        self._failure, self._asked_at = "", 0.0
        self._thread: Thread | None = None
        self._stopping = Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def catch_up(self) -> Self:
        """Read all that has been committed. Raises InputError or KafkaException if that cannot be done."""
        with self._reading:
            self._topics = topics = self._topics or _Topics(self.cluster, self.recipes)
            try:
                self._read(topics, is_patient=not self.is_loaded or self._thread is None)
            except BaseException:
                self._topics = None  # its place may be past alerts that were never added
                topics.reader.close()
                raise
            self.is_loaded = True
        return self

    def follow(self, every_s: float = FOLLOW_EVERY_S) -> Self:
        """Catch up in a thread, through any outage. Returns at once: see `is_loaded` and `trouble`."""
        self._thread = Thread(target=self._follow, args=[every_s], name="ccrwatch-book", daemon=True)
        self._thread.start()
        return self

    def close(self) -> None:
        """Does not wait for a thread that is waiting for Kafka; that one ends by itself."""
        self._stopping.set()
        if topics := self._topics:
            topics.reader.cancelled.set()
        if self._thread:
            self._thread.join(1)
        elif topics:
            topics.reader.close()

    @property
    def cluster(self) -> Cluster:
        self._cluster = self._cluster or Cluster(self.settings)
        return self._cluster

    @property
    def zone(self) -> str:
        """The live budget's, in which days are counted."""
        return self.recipes.zone

    @property
    def trouble(self) -> str:
        """Why a following book may be out of date, in one line. Empty if all is well."""
        if not self._failure and self._asked_at and time.monotonic() - self._asked_at > _SILENT_S:
            is_reached = self.is_loaded or self._cluster is None
            return f"Kafka at {self.settings.bootstrap} does not answer" if is_reached else ""
        return self._failure

    def find(self, query: Query = Query(), start: int = 0, most: int = 50) -> Found:  # noqa: B008 - immutable
        """A page of the reviews that match, the most valuable first."""
        with self._lock:
            return self._index.find(query, self.zone, start, most)

    def review(self, record_id: str) -> Review | None:
        """The review that holds this alert, be it the first or a repeat."""
        with self._lock:
            return self._index.review_of(record_id)

    def verdicts(self, record_id: str) -> tuple[GivenVerdict, ...]:
        """All that this record was given, in order, whether or not it raised an alert."""
        with self._lock:
            return self._index.verdicts.get(record_id, ())

    def standing(self, record_id: str) -> GivenVerdict | None:
        with self._lock:
            return self._index.standing(record_id)

    def timeline(self, entity: str) -> list[tuple[Alert, GivenVerdict | None]]:
        """The alerts on an entity in order of time, each with the verdict that stands."""
        with self._lock:
            return self._index.timeline(entity)

    def alerts(self, start: int = 0) -> list[Alert]:
        """In order of arrival, so that a follower can ask for those after the ones that it has."""
        with self._lock:
            return self._index.alerts[start:]

    def totals(self) -> Totals:
        with self._lock:
            return self._index.totals()

    def contents(self) -> Contents:
        with self._lock:
            reviews, verdicts = list(self._index.reviews), list(self._index.verdicts.values())
        return Contents(reviews, standing(tuple(each[-1] for each in verdicts)))

    def real_values(self, alert: Alert) -> dict[str, str]:
        """Of all its features, in words."""
        form = self.recipes.forms.get(alert.recipe)
        return real_values(alert, form) if form else {}

    def stream_time_ms(self) -> int:
        """Now or, in a replay of the past, the latest alert's time plus the time since it was raised."""
        return int(time.time() * 1000) + min(self._lead_ms or 0, 0)

    def kept_since_ms(self) -> int:
        """Every alert on a record since then is in the book."""
        known = [each for each in (self._first_scored_ms, self._first_alert_ms) if each is not None]
        return min(known, default=self.stream_time_ms())

    def add(self, alerts: Sequence[Alert] = (), verdicts: Iterable[GivenVerdict] = ()) -> None:
        """Only what Kafka has committed. Reading it again later changes nothing."""
        with self._lock:
            self.version += self._index.add(alerts, verdicts)
            if alerts:
                first_ms = min(each.time_ms for each in alerts)
                lead_ms = max(each.time_ms - each.raised_ms for each in alerts)
                self._first_alert_ms = min(first_ms, self._first_alert_ms or first_ms)
                self._lead_ms = lead_ms if self._lead_ms is None else max(lead_ms, self._lead_ms)

    def _read(self, topics: _Topics, is_patient: bool) -> None:
        self.recipes.catch_up(topics.reader)
        alerts = [*topics.alerts.flagged(is_patient), *topics.alerts.earlier(is_patient)]
        if self._first_scored_ms is None and self._first_alert_ms is None:
            self._first_scored_ms = topics.alerts.first_scored_ms()
        span = topics.verdicts.unread(self.cases_read_to, is_patient)
        self.add(alerts, topics.verdicts.read(span))
        self.cases_read_to = span.stop

    def _follow(self, every_s: float) -> None:
        with suppress(CancelledError):
            while not self._stopping.is_set():
                self._asked_at = time.monotonic()
                try:
                    self.catch_up()
                    self._failure = ""
                except KafkaException as error:
                    self._failure = f"Kafka at {self.settings.bootstrap}: {error.args[0].str()}"
                except (InputError, TimeoutError) as error:
                    self._failure = str(error)
                self._asked_at = 0.0
                self._stopping.wait(every_s)
        if self._topics:
            self._topics.reader.close()


class _Topics:
    def __init__(self, cluster: Cluster, recipes: Recipes) -> None:
        for topic in (cluster.topics.flagged, cluster.topics.cases):
            cluster.shape(topic)  # names the cure if it is missing
        self.reader = Reader(cluster)
        self.alerts = AlertSource(self.reader, recipes)
        self.verdicts = VerdictSource(self.reader, recipes)
