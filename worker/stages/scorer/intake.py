"""A partition's messages between their arrival and their scoring."""

from __future__ import annotations

from collections import deque

from confluent_kafka import Message

from ccrwatch.worker.kafka.reader import MESSAGES_A_CALL, new_ones, offset_of

_MOST_BYTES = 2 * 2**20
_BYTES_BESIDE_VALUE = 300  # of a message in memory


class Intake:
    def __init__(self, next_offset: int) -> None:
        self.next_offset = next_offset  # all before this has arrived
        self.end = next_offset  # of the partition
        self.is_full = False
        self._runs: deque[list[Message]] = deque()
        self._bytes = 0

    def __bool__(self) -> bool:
        return bool(self._runs)

    def add(self, messages: list[Message], end: int) -> None:
        if messages := new_ones(messages, self.next_offset):
            self._runs.append(messages)
            self._count(messages, 1)
            self.next_offset = offset_of(messages[-1]) + 1
        self.end = max(end, self.next_offset)

    def pop(self) -> list[Message]:
        """Short runs are joined, since each costs about as much as a hundred records."""
        messages: list[Message] = []
        while self._runs and len(messages) < MESSAGES_A_CALL // 2:
            self._count(self._runs[0], -1)
            messages += self._runs.popleft()
        return messages

    def put_back(self, messages: list[Message]) -> None:
        self._runs.appendleft(messages)
        self._count(messages, 1)

    def _count(self, messages: list[Message], sign: int) -> None:
        self._bytes += sign * len(messages) * (len(messages[0]) + _BYTES_BESIDE_VALUE)
        self.is_full = self._bytes > _MOST_BYTES // (2 if self.is_full else 1)
