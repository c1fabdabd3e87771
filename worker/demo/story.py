"""Send the bank's payments a day at a time, and tell what the worker caught."""

from __future__ import annotations

import time
from bisect import bisect_left
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import date

import polars as pl

from ccrwatch.ingest.simulator import NEW_TYPE, Simulation
from ccrwatch.ingest.verdict import Verdict
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.admin.alerts import EventLog
from ccrwatch.worker.demo.bank import live_payments
from ccrwatch.worker.demo.traffic import Traffic
from ccrwatch.worker.kafka.messages.events import Event
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.review.wording import reasons_of

_PATIENCE_S = 600  # the first run compiles the worker's kernels meanwhile
_FEW_LABELS = 5
_HEADER = "day         payments  reviews  known types caught  new type caught  labels of the new type"


@dataclass
class _Catch:
    caught: int = 0
    cases: int = 0

    def add(self, cases: list[Verdict], alerts: dict[str, Event]) -> _Catch:
        today = _Catch(sum(case.id in alerts for case in cases), len(cases))
        self.caught, self.cases = self.caught + today.caught, self.cases + today.cases
        return today

    def __str__(self) -> str:
        return f"{self.caught} of {self.cases}" if self.cases else "-"


class Story:
    def __init__(
        self, bank: Simulation, reader: Reader, model: Model, worker: Future[None], say: Callable[[str], None]
    ) -> None:
        parts = list(live_payments(bank))
        labels = [label for part in parts for label in part.labels]
        self.payments, self.sent = pl.concat(part.frame for part in parts), 0
        self.traffic, self.say = Traffic(reader, model), say
        self.traffic.expect(labels)
        self._log, self._recipe, self._worker = EventLog(reader, model.policy), model.recipe, worker
        self._truth = {case.id: case for part in parts for case in part.truth}
        self._new_labels_ms = sorted(each.labelled_at_ms for each in labels if each.case_type == NEW_TYPE)
        self._known, self._new_before, self._new_after = _Catch(), _Catch(), _Catch()
        self._shown_types: set[str] = set()

    def tell(self, days: int, day_s: float) -> None:
        self.say(_HEADER)
        dates = self.payments["time"].dt.date()
        for day in dates.unique(maintain_order=True)[:days]:
            started, payments = time.monotonic(), self.payments.filter(dates == day)
            new_labels = bisect_left(self._new_labels_ms, self.traffic.now_ms)
            self._report(day, self.score(payments), new_labels)
            self.sent += payments.height
            time.sleep(max(started + day_s - time.monotonic(), 0))
        self.say(
            f"\nKnown types: {self._known} caught. New type {NEW_TYPE}: {self._new_before} before its first "
            f"{_FEW_LABELS} labels, {self._new_after} after them."
        )

    def score(self, payments: pl.DataFrame) -> list[Event]:
        """Send them and wait for their events, since the mock keeps only a few megabytes."""
        self.traffic.pay(payments)
        events: list[Event] = []
        deadline = time.monotonic() + _PATIENCE_S
        while len(events) < payments.height:
            if self._worker.done() or time.monotonic() > deadline:
                raise RuntimeError("the worker stopped scoring") from (
                    self._worker.exception() if self._worker.done() else None
                )
            time.sleep(0.05)
            events += self._log.events()
        self.traffic.charge_back()
        return events

    def _in_words(self, alert: Event) -> str:
        context, reasons = alert["context"], reasons_of(alert, self._recipe)[:3]
        payment = f"{alert['amount']:,.2f} on card {context['card']} at {context['terminal']}"
        lines = "".join(f"\n    {each.contribution:+.1f}  {each.text}" for each in reasons)
        return f"{payment}, score {alert['score']:.2f}{lines}"

    def _report(self, day: date, events: list[Event], new_labels: int) -> None:
        alerts = {event["id"]: event for event in events if event["alert"]}
        cases = [self._truth[event["id"]] for event in events if event["id"] in self._truth]
        new = [case for case in cases if case.case_type == NEW_TYPE]
        known = [case for case in cases if case.case_type != NEW_TYPE]
        is_taught = new_labels >= _FEW_LABELS
        new_catch = self._new_after if is_taught else self._new_before
        reviews = sum(not event["repeat"] for event in alerts.values())
        self.say(
            f"{day}  {len(events):8,}  {reviews:7}  {self._known.add(known, alerts)!s:>18}  "
            f"{new_catch.add(new, alerts)!s:>15}  {new_labels or '-':>22}"
        )
        # One alert of each type, so that the table stays readable.
        for case in known + new * is_taught:
            if case.id in alerts and case.case_type not in self._shown_types:
                self._shown_types.add(case.case_type)
                self.say(f"  alert, truly {case.case_type}: {self._in_words(alerts[case.id])}")
