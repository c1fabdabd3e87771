"""A partition's messages between their arrival and their scoring. A backlog waits here for the learner."""

from __future__ import annotations

from collections import deque

from confluent_kafka import Message

from ccrwatch.worker.kafka.clients import partition_fetch_bytes
from ccrwatch.worker.kafka.messages.records import peek_times_ms
from ccrwatch.worker.kafka.reader import MESSAGES_A_CALL, new_ones, offset_of
from ccrwatch.worker.stages.scorer.following import Following
from ccrwatch.worker.stages.scorer.scoring import Scoring

_MOST_FETCHES = 3
_BYTES_BESIDE_VALUE = 300  # of a message in memory
_WORTH_SCORING = MESSAGES_A_CALL * 3 // 4  # a batch costs about as much as a hundred of its records


class Intake:
    def __init__(self, scoring: Scoring, following: Following, partitions: int) -> None:
        self.next_offset = self._end = scoring.position.next_offset  # all before this has arrived
        self.is_full = self.is_behind = False
        self.waiting_at_ms: int | None = None  # the time of the record that waits for the learner
        self._scoring, self._following = scoring, following
        self._most_bytes = _MOST_FETCHES * partition_fetch_bytes(partitions)
        self._runs: deque[list[Message]] = deque()
        self._messages = self._bytes = 0

    def __bool__(self) -> bool:
        return bool(self._runs)

    def add(self, messages: list[Message], end: int) -> None:
        if messages := new_ones(messages, self.next_offset):
            self._runs.append(messages)
            self._count(messages, 1)
            self.next_offset = offset_of(messages[-1]) + 1
        self._end = max(end, self.next_offset)

    def take(self, is_urgent: bool) -> list[Message]:
        """The next messages that may be scored. Unless it is urgent, a few wait for more."""
        if self.waiting_at_ms is not None and self.waiting_at_ms > self._following.horizon_ms:
            return []
        self.waiting_at_ms = None
        lag, backlog = self._end - self._scoring.position.next_offset, self._scoring.backlog_records
        self.is_behind = lag > backlog or (self.is_behind and (bool(self) or lag > backlog / 16))
        if self._messages < (1 if is_urgent or self.is_full else _WORTH_SCORING):
            return []
        messages: list[Message] = []
        while self._runs and len(messages) < _WORTH_SCORING:
            self._count(self._runs[0], -1)
            messages += self._runs.popleft()
        layout = self._scoring.model.layout
        if self.is_behind and peek_times_ms(messages[-1:], layout)[0] > self._following.horizon_ms:
            times_ms = peek_times_ms(messages, layout)
            if (row := self._following.first_too_early(times_ms)) is not None:
                self.waiting_at_ms = times_ms.item(row)
                self.put_back(messages[row:])
                return messages[:row]
        return messages

    def put_back(self, messages: list[Message]) -> None:
        self._runs.appendleft(messages)
        self._count(messages, 1)

    def _count(self, messages: list[Message], sign: int) -> None:
        self._messages += sign * len(messages)
        self._bytes += sign * len(messages) * (len(messages[0]) + _BYTES_BESIDE_VALUE)
        self.is_full = self._bytes > self._most_bytes // (2 if self.is_full else 1)
