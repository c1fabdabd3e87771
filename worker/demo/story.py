"""Fit, promote, publish a day at a time with late labels, and tell what the worker caught."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ccrwatch.ingest.batch import DAY_MS, Batch
from ccrwatch.ingest.ccr.files import CcrWriter
from ccrwatch.ingest.labels import Label, Labels
from ccrwatch.ingest.simulator import NEW_TYPE, Part, Simulation
from ccrwatch.ingest.source import Source
from ccrwatch.ingest.times import format_time
from ccrwatch.ingest.verdict import Verdict
from ccrwatch.model.learners.boosted.fitting import fit
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.model.scoring.policy import Policy
from ccrwatch.worker.admin.alerts import EventLog, reasons_in_words
from ccrwatch.worker.admin.labelling import publish_verdicts
from ccrwatch.worker.admin.past_records import case_file_records
from ccrwatch.worker.admin.publishing import Publisher
from ccrwatch.worker.jobs.fitting import build_model
from ccrwatch.worker.jobs.training import Selection, load_history
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.messages.events import Event
from ccrwatch.worker.kafka.reader import Reader

POLICY = Policy(alerts_per_day=40)

_PATIENCE_S = 180
_FEW_LABELS = 5
_HEADER = "day         records  alerts  known types caught  new type caught  labels of the new type"


def fit_history(simulation: Simulation) -> Model:
    by_id: dict[str, list[Label]] = {}
    with TemporaryDirectory(prefix="ccrwatch-demo-") as scratch:
        path = Path(scratch, "history.ccr")
        with path.open("wb") as stream:
            writer = CcrWriter(stream, simulation.layout)
            for part in simulation.history():
                writer.write(part.batch)
                by_id |= {each.id: [Label(*each[:4])] for _, each in part.labels}
        history = load_history(Selection(Source([path]), Labels(by_id)))
        return build_model("default", fit(history), history, simulation.layout, None, POLICY)[0]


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


@dataclass
class Story:
    cluster: Cluster
    model: Model
    worker: Future[None]
    say: Callable[[str], None]
    known: _Catch = field(default_factory=_Catch)
    new_before: _Catch = field(default_factory=_Catch)
    new_after: _Catch = field(default_factory=_Catch)

    def tell(self, live: Part, day_s: float) -> None:
        publisher = Publisher(self.cluster.settings, self.model.layout)
        unsent = sorted((verdict for _, verdict in live.labels), key=lambda verdict: verdict.labelled_at_ms)
        new_labels_ms = [verdict.labelled_at_ms for verdict in unsent if verdict.case_type == NEW_TYPE]
        self.say(_HEADER)
        with Reader(self.cluster) as reader:
            log = EventLog(reader, POLICY)
            for batch, cases in _days(live):
                started, (first_ms, last_ms) = time.monotonic(), batch.times_ms[[0, -1]]
                due = [verdict for verdict in unsent if verdict.labelled_at_ms <= last_ms]
                self._label(due)
                del unsent[: len(due)]
                publisher.publish(batch)
                publisher.flush()
                alerts = self._await_alerts(log, len(batch))
                self._report(batch, cases, alerts, int(np.searchsorted(new_labels_ms, first_ms)))
                time.sleep(max(started + day_s - time.monotonic(), 0))
        self.say(
            f"\nKnown types: {self.known} caught. New type {NEW_TYPE}: {self.new_before} before its first "
            f"{_FEW_LABELS} labels, {self.new_after} after them."
        )

    def _label(self, verdicts: list[Verdict]) -> None:
        if verdicts:
            ids = np.array([verdict.id.encode() for verdict in verdicts])
            codes = np.array([verdict.codes for verdict in verdicts])
            records = case_file_records(
                Batch(ids, np.array([each.time_ms for each in verdicts]), codes), self.model
            )
            publish_verdicts(self.cluster.settings, verdicts, records)

    def _await_alerts(self, log: EventLog, records: int) -> dict[str, Event]:
        """The mock keeps only a few megabytes, so the next day waits until this one is scored."""
        events: list[Event] = []
        deadline = time.monotonic() + _PATIENCE_S
        while len(events) < records:
            if self.worker.done() or time.monotonic() > deadline:
                raise RuntimeError("the worker stopped scoring") from (
                    self.worker.exception() if self.worker.done() else None
                )
            time.sleep(0.05)
            events += log.events()
        return {event["id"]: event for event in events if event["alert"]}

    def _report(self, batch: Batch, cases: list[Verdict], alerts: dict[str, Event], new_labels: int) -> None:
        new = [case for case in cases if case.case_type == NEW_TYPE]
        known = [case for case in cases if case.case_type != NEW_TYPE]
        new_catch = self.new_after if new_labels >= _FEW_LABELS else self.new_before
        # Show the first alert of each kind, and then a few, so that the table stays readable.
        shown = [known] * (not self.known.caught) + [new] * (
            new_labels >= _FEW_LABELS and new_catch.caught < 8
        )
        day = format_time(batch.times_ms[0])[:10]
        self.say(
            f"{day}  {len(batch):7,}  {len(alerts):6}  {self.known.add(known, alerts)!s:>18}  "
            f"{new_catch.add(new, alerts)!s:>15}  {new_labels or '-':>22}"
        )
        for group in shown:
            for case in [case for case in group if case.id in alerts][:1]:
                event = alerts[case.id]
                self.say(
                    f"  alert {case.id}, score {event['score']:.2f}, truly {case.case_type}: "
                    f"{reasons_in_words(event, 3)}"
                )


def _days(live: Part) -> Iterator[tuple[Batch, list[Verdict]]]:
    days = live.batch.times_ms // DAY_MS
    for day in np.unique(days):
        start, stop = np.searchsorted(days, [day, day + 1])
        yield live.batch[start:stop], [verdict for row, verdict in live.truth if start <= row < stop]
