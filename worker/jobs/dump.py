"""The input topic as one stream in time order, for the next fit."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import compress
from pathlib import Path

import numpy as np

from ccrwatch.ingest.batch import Batch, id_keys
from ccrwatch.ingest.bounds import Range
from ccrwatch.ingest.ccr.records import decode, encode, with_slots
from ccrwatch.ingest.jit import Ints
from ccrwatch.ingest.times import format_time
from ccrwatch.ingest.verdict import Verdict
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.jobs.backtest.topic import TopicStream
from ccrwatch.worker.kafka.feeds import Feeds

_BLOCK_BYTES = 4 * 2**20


class Dump:
    """Records wait in a scratch file; memory holds only a few numbers for each, to sort them by."""

    def __init__(self, feeds: Feeds, model: Model, wanted: Range, scratch: Path) -> None:
        self.slots = model.features
        self._model, self._file = model, scratch / "records"
        self._index: list[np.ndarray] = [np.zeros((0, 4), np.int64)]  # time, id key, byte, length
        verdicts = all_verdicts(feeds, model)
        # To the topic's end, since a record may have come long after its time.
        since = Range(wanted.start if isinstance(wanted.start, int) else None)
        topic = TopicStream(feeds.reader, feeds.topics.transactions, model.layout, since, {})
        with self._file.open("wb") as self._stream:
            for batch, _ in topic.chunks(model.features, all_slots=True):  # the next fit may use more
                self._keep(batch[wanted.holds(batch.times_ms)])
            index = self._sorted()
            self._index = [index[slice(*wanted.positions(len(index)))]]
            self._keep_cases_from_elsewhere(verdicts)
        self.refused, self._order = topic.refused.total(), self._sorted()
        self.verdicts = verdicts_on(self._order[:, 1], verdicts)

    def __len__(self) -> int:
        return len(self._order)

    @property
    def period(self) -> str:
        return f"{format_time(self._order[0, 0])} to {format_time(self._order[-1, 0])}"

    def batches(self) -> Iterator[Batch]:
        layout = self._model.layout
        width = layout.prefix_bytes + self.slots
        step = max(1, _BLOCK_BYTES // width)
        with self._file.open("rb", buffering=0) as stream:
            for start in range(0, len(self), step):
                places = self._order[start : start + step, 2:].tolist()
                records = (
                    os.pread(stream.fileno(), length, byte).ljust(width, b"\0") for byte, length in places
                )
                yield decode(
                    np.frombuffer(b"".join(records), np.uint8).reshape(-1, width), layout, self.slots
                )[0]

    def _keep_cases_from_elsewhere(self, verdicts: list[Verdict]) -> None:
        """Those of the dumped period that came from case files and never passed through the input."""
        index = self._index[0]
        if not len(index):
            return
        absent = ~np.isin(_keys(verdicts), index[:, 1])
        by_id = {
            verdict.id: verdict
            for verdict, is_absent in zip(verdicts, absent, strict=True)
            if is_absent and verdict.codes is not None
        }
        for verdict in by_id.values():
            if verdict.codes is not None and index[0, 0] <= verdict.time_ms <= index[-1, 0]:
                self._keep(
                    Batch(np.array([verdict.id.encode()]), np.array([verdict.time_ms]), verdict.codes[None])
                )

    def _keep(self, batch: Batch) -> None:
        slots = max(self._model.features, *(np.flatnonzero(batch.codes.any(axis=0))[-1:] + 1).tolist(), 0)
        self.slots = max(self.slots, slots)
        rows = encode(with_slots(batch, slots), self._model.layout)
        count, length = rows.shape
        places = self._stream.tell() + np.arange(count) * length
        self._index.append(
            np.column_stack(
                [batch.times_ms, id_keys(batch.ids).view(np.int64), places, np.full(count, length)]
            )
        )
        self._stream.write(rows.tobytes())

    def _sorted(self) -> np.ndarray:
        """By time and then by id, so that the order in which partitions were fetched does not show."""
        index = np.concatenate(self._index)
        return index[np.lexsort((index[:, 1], index[:, 0]))]


def all_verdicts(feeds: Feeds, model: Model) -> list[Verdict]:
    return [
        case.verdict for case in feeds.cases(feeds.cluster.span(feeds.topics.cases, 0), model) if case.verdict
    ]


def verdicts_on(keys: Ints, verdicts: list[Verdict]) -> list[Verdict]:
    return list(compress(verdicts, np.isin(_keys(verdicts), keys).tolist()))


def _keys(verdicts: list[Verdict]) -> np.ndarray:
    return id_keys(np.array([verdict.id.encode() for verdict in verdicts], np.bytes_)).view(np.int64)
