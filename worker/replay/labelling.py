"""Labels in their two roles: what the models are taught and when, and what they are judged by."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.labels import Label, Labels
from ccrwatch.ingest.verdict import DEFAULT_LABEL_DELAY_MS, Finding, Verdict


class Arrival(NamedTuple):
    """Sorts into the order in which verdicts are applied, wherever their records lie."""

    due_ms: int
    offset: int  # on the cases topic; 0 for a label from a file
    time_ms: int
    id: str


class Marks(NamedTuple):
    """What the labels say about a batch, by row."""

    lessons: list[tuple[int, Arrival, Verdict]]  # in the order of the rows
    standing: dict[int, Verdict]  # the case or the clearance that the record is judged by
    named: list[int]  # a sampled file holds all of these, and only a share of the rest


@dataclass(frozen=True)
class Labelling:
    labels: Labels
    truth: Labels | None = None
    delay_ms: int = DEFAULT_LABEL_DELAY_MS
    offsets: Mapping[Label, int] = field(default_factory=dict)  # of labels from the cases topic
    notes: Sequence[str] = ()

    @property
    def judge(self) -> Labels:
        return self.labels if self.truth is None else self.truth

    @property
    def latest_ms(self) -> int | None:
        """When the last label that states its time was given."""
        times_ms = (label.labelled_at_ms for labels in self.labels.by_id.values() for label in labels)
        return max((time_ms for time_ms in times_ms if time_ms is not None), default=None)

    def marks(self, batch: Batch) -> Marks:
        taught = self.labels.verdicts(batch, self.delay_ms)
        judged = taught if self.truth is None else self.truth.verdicts(batch, self.delay_ms)
        lessons = [(row, self._arrival(verdict), verdict) for row, verdict in taught]
        standing = _standing(judged)
        return Marks(lessons, standing, sorted(_standing(taught).keys() | standing.keys()))

    def _arrival(self, verdict: Verdict) -> Arrival:
        label = Label(verdict.id, verdict.finding, verdict.case_type, verdict.labelled_at_ms)
        due_ms = max(verdict.labelled_at_ms, verdict.time_ms + 1)  # never before its own record
        return Arrival(due_ms, self.offsets.get(label, 0), verdict.time_ms, verdict.id)


def _standing(verdicts: list[tuple[int, Verdict]]) -> dict[int, Verdict]:
    return {row: verdict for row, verdict in dict(verdicts).items() if verdict.finding != Finding.WITHDRAWN}
