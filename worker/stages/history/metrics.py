"""What the history tells Prometheus, as of its last commit. Its gauges go when it does."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from prometheus_client.core import GaugeMetricFamily, Metric

from ccrwatch.ingest.codes import EMPTY
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.monitoring.monitor import Monitor, counter

if TYPE_CHECKING:
    from ccrwatch.worker.stages.history.making import RawEvents, RecordMaker

_FEWEST_TO_VANISH = 500  # events in a row without a field
_EXPECTED_TO_VANISH = 50  # of those, how many should have had it, going by the fit
_log = logging.getLogger("ccrwatch")


@dataclass
class HistoryTally:
    """What the stage did since its last commit."""

    events: int = 0
    resent: int = 0
    dead_letters: int = 0
    read: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    wrong: Counter[str] = field(default_factory=Counter)

    def note_fields(self, read: RawEvents) -> None:
        self.read += len(read.batch)
        self.missing.update(read.missing)
        self.wrong.update(read.wrong)


class HistoryMetrics:
    def __init__(self, monitor: Monitor) -> None:
        registry, self._dead_letters = monitor.registry, monitor.dead_letters.labels("not_an_event")
        self._events = counter(registry, "raw_events", "Raw events that became records.")
        self._resent = counter(registry, "resent_events", "Raw events whose id the history had met before.")
        self._missing = counter(registry, "missing_fields", "Raw events that lack a field.", "field")
        self._wrong = counter(registry, "wrong_fields", "Raw events whose field has a wrong type.", "field")
        self._absences: dict[str, int] = {}  # by field, the events since one had it
        self._gauges: list[GaugeMetricFamily] = []
        self._vanished: set[str] = set()
        self.awaits_registry = False  # nothing is committed meanwhile
        registry.register(self)

    def committed(self, tally: HistoryTally, maker: RecordMaker, lag: int) -> None:
        self._events.inc(tally.events)
        self._resent.inc(tally.resent)
        self._dead_letters.inc(tally.dead_letters)
        for name, missing in tally.missing.items():
            self._missing.labels(name).inc(missing)
            self._wrong.labels(name).inc(tally.wrong[name])
            self._absences[name] = self._absences.get(name, 0) + missing if missing == tally.read else 0
        vanished = {
            name for name, events in self._absences.items() if _has_vanished(maker.model, name, events)
        }
        for name in vanished - self._vanished:
            _log.error(f"the field {name!r} has vanished from the raw events, and is scored as empty")
        self._vanished = vanished
        fields = GaugeMetricFamily(
            "ccrwatch_vanished_field", "1 for a field that events no longer have.", labels=["field"]
        )
        for name in self._absences:
            fields.add_metric([name], name in vanished)
        entities = GaugeMetricFamily(
            "ccrwatch_entities", "Entities that the history holds.", labels=["entity"]
        )
        for name, count in maker.history.entities.items():
            entities.add_metric([name], count)
        self._gauges = [
            fields,
            entities,
            GaugeMetricFamily(
                "ccrwatch_history_size_bytes", "Memory of the history's state.", maker.history.nbytes
            ),
            GaugeMetricFamily("ccrwatch_raw_lag_records", "Raw events that are not yet read.", lag),
        ]

    def forget(self) -> None:
        self._gauges, self._absences, self.awaits_registry = [], {}, False

    def collect(self) -> Iterator[Metric]:
        if gauges := self._gauges:
            yield from gauges
            yield GaugeMetricFamily(
                "ccrwatch_awaiting_registry", "1 while a schema cannot be fetched.", self.awaits_registry
            )


def _has_vanished(model: Model, name: str, absences: int) -> bool:
    """A field that is no feature, such as an entity, is taken to be there half of the time."""
    if absences < _FEWEST_TO_VANISH:
        return False
    counts = model.statistics.counts[model.feature_names.index(name)] if name in model.feature_names else None
    present = 0.5 if counts is None else 1 - counts[EMPTY] / counts.sum()
    return bool(absences * present >= _EXPECTED_TO_VANISH)
