"""The published events, arranged by input partition and offset."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.batch import id_keys
from ccrwatch.ingest.ccr.layout import MAX_ID_BYTES
from ccrwatch.ingest.history.hashing import hash_texts
from ccrwatch.ingest.jit import Keys
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.messages.events import Event, unpack_event
from ccrwatch.worker.stages.scorer.stored import Stored

EVENT = np.dtype(
    [
        *[("id", "u8"), ("time", "i8"), ("score", "u8"), ("alert", "?"), ("model", "S12")],
        *[("repeat", "?"), ("review", "u8"), ("rule", "u8"), ("copies", "u2")],
    ]
)
_LONGEST_TEXT = MAX_ID_BYTES + 1


class Published:
    """The events of each input partition, by offset, in scratch files."""

    def __init__(self, partitions: list[Stored], feeds: Feeds, scratch: Path) -> None:
        # The offsets were read first, so every event before them is among those read now.
        self.spans = {each.partition: range(each.input.start, scored_until(each)) for each in partitions}
        self.first_offsets: dict[int, int] = {}
        self.strays: dict[int, int] = {}  # an event for an offset that the input has never had
        self.expired_before: dict[int, int] = defaultdict(int)
        self.has_unflagged = False
        self.events = {
            partition: np.memmap(scratch / str(partition), EVENT, "w+", shape=max(len(span), 1))
            for partition, span in self.spans.items()
        }
        topic = feeds.topics.alerts
        spans = feeds.reader.decided_spans(topic)
        since_ms = {each.partition: _input_since_ms(each) for each in partitions}
        input_ends = feeds.cluster.ends(feeds.topics.transactions, self.spans)
        firsts: dict[tuple[int, int], int] = {}
        for home, messages in feeds.reader.read(topic, spans):
            rows = defaultdict(list)
            for message in messages:
                event = unpack_event(message.value())
                if event and _fits(event) and message.timestamp()[1] >= since_ms.get(event["partition"], 0):
                    rows[event["partition"]].append(event)
            for partition in rows.keys() & self.spans.keys():
                offsets = self._store(partition, rows[partition])
                firsts.setdefault((home, partition), int(offsets[0]))
                if offsets.max() >= input_ends[partition]:
                    self.strays[partition] = int(offsets.max())
        for home in (home for home, span in spans.items() if span.start):
            for partition, span in self.spans.items():
                first = firsts.get((home, partition), span.stop)
                self.expired_before[partition] = max(self.expired_before[partition], first)

    def _store(self, partition: int, events: list[Event]) -> NDArray[np.int64]:
        def column(name: str, dtype: str) -> NDArray[np.generic]:
            return np.array([event.get(name) for event in events], dtype)

        def texts(name: str) -> NDArray[np.bytes_]:
            return np.array([str(each.get(name))[:_LONGEST_TEXT].encode(errors="replace") for each in events])

        span, table = self.spans[partition], self.events[partition]
        offsets = np.array([event["offset"] for event in events], np.int64)
        self.first_offsets[partition] = min(self.first_offsets.get(partition, span.stop), int(offsets.min()))
        held = (offsets >= span.start) & (offsets < span.stop)
        rows = offsets[held] - span.start
        table["id"][rows] = id_keys(texts("id"))[held]
        table["time"][rows] = column("time", "i8")[held]
        table["score"][rows] = column("score", "f8").view("u8")[held]
        table["alert"][rows] = column("alert", "?")[held]
        table["model"][rows] = texts("model")[held]
        table["repeat"][rows] = np.array([bool(event.get("repeat")) for event in events])[held]
        table["review"][rows] = text_keys(each.get("repeat") and each.get("review") for each in events)[held]
        table["rule"][rows] = text_keys(event.get("rule") for event in events)[held]
        np.add.at(table["copies"], rows, 1)
        self.has_unflagged |= not column("alert", "?").all()
        return offsets


def text_keys(texts: Iterable[object]) -> Keys:
    """0 stands for none."""
    return hash_texts(str(text) if text else None for text in texts)


def _fits(event: Event) -> bool:
    return bool(abs(event["offset"]) < 2**63 and abs(event["time"]) < 2**63)


def _input_since_ms(stored: Stored) -> int:
    latest = next(stored.snapshots(), None)
    return latest.position.input_since_ms if latest else 0


def scored_until(stored: Stored) -> int:
    return stored.checkpoint.next_offset if stored.checkpoint else stored.input.stop
