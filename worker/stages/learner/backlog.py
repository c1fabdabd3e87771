"""Which partitions are working through a backlog. The slowest of them sets the group's event time."""

from __future__ import annotations

import time

from ccrwatch.model.scoring.exchange import Update
from ccrwatch.worker.kafka.messages.reports import PartitionReport

_LONGEST_SILENCE_S = 5.0  # after that, a partition is taken to be stopped or to have lost its worker


class Backlog:
    def __init__(self, next_offsets: dict[int, int]) -> None:
        self.next_offsets = next_offsets  # in the input, as last reported
        self._said_so: set[int] = set()
        self._silent: set[int] = set()
        self._heard_at = time.monotonic()

    def note(self, report: PartitionReport) -> None:
        self.next_offsets[report.partition] = report.next_offset
        (self._said_so.add if report.is_behind else self._said_so.discard)(report.partition)
        self._silent.discard(report.partition)

    def partitions(self, input_ends: dict[int, int], update: Update) -> list[int]:
        """Those that say so, and those whose scorers have yet to find out."""
        lagging = {
            partition
            for partition, end in input_ends.items()
            if end - self.next_offsets.get(partition, 0) > update.backlog_records(partition)
        }
        return sorted((self._said_so | lagging) - self._silent)

    def note_progress(self) -> None:
        self._heard_at = time.monotonic()

    def give_up_on(self, slowest: list[int]) -> None:
        """If nothing has moved for a while, stop waiting for these until they report again."""
        if time.monotonic() - self._heard_at > _LONGEST_SILENCE_S:
            self._silent.update(slowest)
            self.note_progress()
