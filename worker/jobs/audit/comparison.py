"""Replayed scores against published ones."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.batch import id_keys
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.model.scoring.scorer import Scored
from ccrwatch.worker.jobs.audit.published import EVENT, Published, text_keys
from ccrwatch.worker.kafka.messages.records import Parsed
from ccrwatch.worker.stages.scorer.stored import Stored

_COMPARED = ("id", "time", "score", "alert", "model", "repeat", "review", "rule")


@dataclass
class Findings:
    partition: int
    confirmed: int = 0
    unverified: list[tuple[range, str]] = field(default_factory=list)
    difference: str = ""  # the first
    obstacle: str = ""  # what ended the latest replay early

    def cannot_verify(self, span: range, why: str) -> None:
        if span:
            self.unverified.append((span, why))


class DifferenceError(Exception):
    pass


class Comparison:
    def __init__(
        self, stored: Stored, published: Published, findings: Findings, start: int, rescored: list[range]
    ) -> None:
        self.done = start
        self._findings, self._start = findings, published.spans[stored.partition].start
        self._events = published.events[stored.partition]
        self._emits_all = published.has_unflagged and stored.cluster.settings.emit == "all"
        expired = range(start, published.expired_before[stored.partition])
        self._blind = [span for span in (expired, *rescored) if span]
        for span in self._blind:
            why = "its events have expired" if span is expired else "`recover` had it scored twice"
            if not any(span.stop == known.stop and why == said for known, said in findings.unverified):
                findings.cannot_verify(span, why)

    def check(self, parsed: Parsed, scored: Scored, model: Model) -> None:
        replayed = _as_events(parsed, scored, model)
        seen = self._are_visible(parsed.offsets) & (parsed.offsets - self._start < len(self._events))
        offsets, replayed = parsed.offsets[seen], replayed[seen]
        found = self._events[offsets - self._start]
        excused = (found["copies"] == 0) & ~replayed["alert"] & (not self._emits_all)
        agree = (found["copies"] == 1) & np.all([found[name] == replayed[name] for name in _COMPARED], axis=0)
        if len(wrong := np.flatnonzero(~agree & ~excused)):
            row = wrong[0]
            record_id = parsed.batch.ids[seen][row].decode()
            raise DifferenceError(
                f"offset {offsets[row]} (id {record_id}): {_describe(found[row], replayed[row])}"
            )
        self._findings.confirmed += int(agree.sum())
        if len(parsed.offsets):
            self.check_nothing_else(int(parsed.offsets[-1]) + 1, parsed.offsets)

    def check_nothing_else(self, stop: int, scored_offsets: NDArray[np.int64] | None = None) -> None:
        """No event for a dead letter or a marker."""
        offsets = self.done + np.flatnonzero(
            self._events["copies"][self.done - self._start : stop - self._start]
        )
        extra = np.setdiff1d(
            offsets[self._are_visible(offsets)], [] if scored_offsets is None else scored_offsets
        )
        if len(extra):
            raise DifferenceError(
                f"offset {extra[0]}: an event was published, but the replay scores no record there"
            )
        self.done = stop

    def _are_visible(self, offsets: NDArray[np.int64]) -> NDArray[np.bool_]:
        visible = np.ones(len(offsets), np.bool_)
        for span in self._blind:
            visible &= (offsets < span.start) | (offsets >= span.stop)
        return visible


def _as_events(parsed: Parsed, scored: Scored, model: Model) -> NDArray[np.void]:
    events = np.zeros(len(parsed.batch), EVENT)
    events["id"], events["time"], events["model"] = id_keys(parsed.batch.ids), parsed.batch.times_ms, model.id
    events["score"], events["alert"], events["repeat"] = (
        scored.scores.view("u8"),
        scored.alerts,
        scored.repeats,
    )
    events["review"][list(scored.reviews)] = text_keys(map(bytes.decode, scored.reviews.values()))
    ruled = np.flatnonzero(scored.alerts | scored.held).tolist()
    events["rule"][ruled] = text_keys(model.policy.rule_name(scored.ruling.rule.item(row)) for row in ruled)
    return events


def _describe(found: np.void, replayed: np.void) -> str:
    if found["copies"] != 1:
        return f"{found['copies']} events were published" if found["copies"] else "no event was published"
    name = next(name for name in _COMPARED if found[name] != replayed[name])
    if name in ("id", "review", "rule"):  # held as hashes
        return f"the event has another {name}"
    was, now = (
        each[name].view("f8").item() if name == "score" else each[name].item() for each in (found, replayed)
    )
    return f"{name} {was!r} was published, and the replay gives {now!r}"
