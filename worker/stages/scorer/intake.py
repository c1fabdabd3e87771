"""A partition's messages between their arrival and their scoring. A backlog waits here for the learner."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

import numpy as np
from confluent_kafka import Message

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.jit import Ints
from ccrwatch.model.scoring.exchange import BACKLOG_DAYS, BACKLOG_RECORDS
from ccrwatch.worker.kafka.clients import partition_fetch_bytes
from ccrwatch.worker.kafka.messages.columns import Messages
from ccrwatch.worker.kafka.messages.records import peek_times_ms
from ccrwatch.worker.kafka.reader import new_ones
from ccrwatch.worker.stages.scorer.following import Following
from ccrwatch.worker.stages.scorer.scoring import Scoring

_MOST_FETCHES = 8  # more than the client can have in hand, or pausing one partition would overfill the rest
_BYTES_BESIDE_VALUE = 400  # of a message in memory, with a record's headers
_WORTH_SCORING_BYTES = 750_000  # a batch costs about as much as a hundred of its records


class _Run(NamedTuple):
    messages: Messages
    times_ms: Ints
    size_bytes: int

    @staticmethod
    def of(messages: Messages, times_ms: Ints) -> _Run:
        return _Run(messages, times_ms, int(messages.sizes.sum()) + len(messages) * _BYTES_BESIDE_VALUE)


class Intake:
    def __init__(self, scoring: Scoring, following: Following, partitions: int) -> None:
        self.next_offset = self._end = scoring.position.next_offset  # all before this has arrived
        self.is_full = self.is_behind = False
        self.waiting_at_ms: int | None = None  # the time of the record that waits for the learner
        self._scoring, self._following = scoring, following
        self._most_bytes = _MOST_FETCHES * partition_fetch_bytes(partitions)
        self._runs: deque[_Run] = deque()
        self._bytes = 0

    def __bool__(self) -> bool:
        return bool(self._runs)

    def add(self, messages: list[Message], end: int) -> None:
        if messages := new_ones(messages, self.next_offset):
            self._runs.append(run := self._run_of(Messages.of(messages)))
            self._count(run.size_bytes)
            self.next_offset = run.messages.offsets.item(-1) + 1
            self.is_behind |= _spans_a_backlog(run.times_ms)
        self._end = max(end, self.next_offset)

    def take(self, is_urgent: bool) -> Messages | None:
        """The next messages that may be scored. Unless it is urgent, a few wait for more."""
        horizon_ms, runs = self._following.horizon_ms, self._runs
        if self.waiting_at_ms is not None and self.waiting_at_ms > horizon_ms:
            return None
        self.waiting_at_ms = None
        lag, backlog = self._end - self._scoring.position.next_offset, self._scoring.backlog_records
        self.is_behind = lag > backlog or (self.is_behind and (bool(runs) or lag > backlog / 16))
        if not runs:
            return None
        may_wait = self.is_behind and runs[-1].times_ms.max() > horizon_ms
        if not (is_urgent or may_wait or self.is_full or self._bytes >= _WORTH_SCORING_BYTES):
            return None
        taken, size_bytes = [], 0
        while runs and size_bytes < _WORTH_SCORING_BYTES:
            taken.append(runs.popleft())
            size_bytes += taken[-1].size_bytes
        self._count(-size_bytes)
        parts = self._up_to_the_horizon(taken) if may_wait else [run.messages for run in taken]
        return Messages.join(parts) if parts else None

    def put_back(self, messages: Messages) -> None:
        self._push_front(self._run_of(messages))

    def _up_to_the_horizon(self, runs: list[_Run]) -> list[Messages]:
        """What lies beyond it goes back, to wait."""
        times_ms = np.concatenate([run.times_ms for run in runs])
        row = self._following.first_too_early(times_ms)
        if row is None:
            return [run.messages for run in runs]
        self.waiting_at_ms, parts = times_ms.item(row), []
        while row >= len(runs[0].messages):
            parts.append(runs.pop(0).messages)
            row -= len(parts[-1])
        if row:
            messages, own_ms, _ = runs[0]
            parts.append(messages[:row])
            runs[0] = _Run.of(messages[row:].detached(), own_ms[row:])
        for run in reversed(runs):
            self._push_front(run)
        return parts

    def _run_of(self, messages: Messages) -> _Run:
        return _Run.of(messages, peek_times_ms(messages, self._scoring.model.layout))

    def _push_front(self, run: _Run) -> None:
        self._runs.appendleft(run)
        self._count(run.size_bytes)

    def _count(self, size_bytes: int) -> None:
        self._bytes += size_bytes
        self.is_full = self._bytes > self._most_bytes * (0.75 if self.is_full else 1)


def _spans_a_backlog(times_ms: Ints) -> bool:
    """A count tells nothing while the traffic is far thinner than the learner thinks."""
    if len(times_ms) < BACKLOG_RECORDS:
        return False
    ends = times_ms[: BACKLOG_RECORDS // 2], times_ms[-BACKLOG_RECORDS // 2 :]
    first_ms, last_ms = (sorted(end.tolist())[len(end) // 2] for end in ends)
    return bool(first_ms and last_ms - first_ms > BACKLOG_DAYS * DAY_MS)
