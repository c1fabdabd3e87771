"""Verdicts that wait for their records to be scored. None holds up another."""

from __future__ import annotations

import heapq

from ccrwatch.ingest.verdict import Verdict


class WaitingVerdicts:
    """Each is known by its offset in the cases topic."""

    def __init__(self) -> None:
        self._verdicts: dict[int, Verdict] = {}
        self._offsets_by_id: dict[str, list[int]] = {}
        self._heap: list[tuple[int, int]] = []
        self._by_label = False

    def __len__(self) -> int:
        return len(self._verdicts)

    @property
    def offsets(self) -> list[int]:
        return list(self._verdicts)

    @property
    def earliest_label_ms(self) -> int | None:
        return min((verdict.labelled_at_ms for verdict in self._verdicts.values()), default=None)

    def add(self, offset: int, verdict: Verdict) -> None:
        self._verdicts[offset] = verdict
        self._offsets_by_id.setdefault(verdict.id, []).append(offset)
        heapq.heappush(self._heap, (self._due_ms(verdict), offset))

    def has_due(self, until_ms: int, by_label: bool) -> bool:
        """Whether any one's record lies before that time or, `by_label`, its label does."""
        if by_label != self._by_label:
            self._by_label = by_label
            self._heap = sorted((self._due_ms(verdict), offset) for offset, verdict in self._verdicts.items())
        while self._heap and self._heap[0][1] not in self._verdicts:
            heapq.heappop(self._heap)
        return bool(self._heap) and self._heap[0][0] <= until_ms

    def pop(self) -> Verdict:
        """The first that is due. The latest verdict on a record stands, so earlier ones stop waiting."""
        offset = heapq.heappop(self._heap)[1]
        verdict = self._verdicts[offset]
        offsets = self._offsets_by_id[verdict.id]
        for earlier in offsets[: offsets.index(offset) + 1]:
            del self._verdicts[earlier], offsets[0]
        if not offsets:
            del self._offsets_by_id[verdict.id]
        return verdict

    def _due_ms(self, verdict: Verdict) -> int:
        # A record that is dated after its verdict was published has a mistaken date.
        return verdict.labelled_at_ms if self._by_label else min(verdict.time_ms, verdict.labelled_at_ms)
