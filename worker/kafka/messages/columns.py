"""A partition's messages as columns, so that the client's many small objects are freed at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from operator import countOf
from typing import Any, cast

import numpy as np
from confluent_kafka import Message
from numpy.typing import NDArray

from ccrwatch.ingest.context import CONTEXT, DETAILS
from ccrwatch.ingest.jit import Bytes, Flags, Ints
from ccrwatch.worker.kafka.reader import offsets_of, raw_headers_of

RECIPE = "recipe"
NULL = -1  # the size of no value

Objects = NDArray[np.object_]


@dataclass(frozen=True, slots=True)
class Messages:
    topic: str | None
    partition: int
    published_ms: int  # of the first, or of one before it
    offsets: Ints
    keys: Objects
    data: Bytes  # the values, one after another
    starts: Ints
    sizes: Ints
    headers: dict[str, Objects]  # those of a record that any message has; None in the others

    @staticmethod
    def of(messages: list[Message]) -> Messages:
        values: list[Any] = list(map(Message.value, messages))
        sizes = np.fromiter(map(len, messages), np.int64, len(messages))
        starts = sizes.cumsum() - sizes
        if not sizes.all():
            sizes[[value is None for value in values]] = NULL
            values = list(filter(None, values))
        first = messages[0] if messages else Message()
        return Messages(
            first.topic(),
            first.partition() or 0,
            first.timestamp()[1],
            offsets_of(messages),
            np.fromiter(map(Message.key, messages), np.object_, len(messages)),
            np.frombuffer(b"".join(values), np.uint8),
            starts,
            sizes,
            _header_columns(messages),
        )

    @staticmethod
    def join(runs: Sequence[Messages]) -> Messages:
        if len(runs) == 1:
            return runs[0]
        spans = [run._own_data.data for run in runs]
        firsts = np.cumsum([0, *map(len, spans[:-1])]).tolist()
        return Messages(
            runs[0].topic,
            runs[0].partition,
            runs[0].published_ms,
            np.concatenate([run.offsets for run in runs]),
            np.concatenate([run.keys for run in runs]),
            np.frombuffer(b"".join(spans), np.uint8),  # read-only too, so kernels compile once
            np.concatenate(
                [run.starts + (first - run.starts[0]) for run, first in zip(runs, firsts, strict=True)]
            ),
            np.concatenate([run.sizes for run in runs]),
            {
                name: np.concatenate([run.header(name) for run in runs])
                for name in {name for run in runs for name in run.headers}
            },
        )

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, rows: slice | Flags) -> Messages:
        return Messages(
            self.topic,
            self.partition,
            self.published_ms,
            self.offsets[rows],
            self.keys[rows],
            self.data,
            self.starts[rows],
            self.sizes[rows],
            {name: column[rows] for name, column in self.headers.items()},
        )

    def detached(self) -> Messages:
        """A part that no longer keeps the values of the whole in memory."""
        return replace(
            self, data=np.frombuffer(self._own_data.tobytes(), np.uint8), starts=self.starts - self.starts[0]
        )

    @property
    def _own_data(self) -> Bytes:
        return self.data[self.starts[0] : self.starts[-1] + max(self.sizes[-1], 0)]

    def header(self, name: str) -> Objects:
        return self.headers[name] if name in self.headers else np.empty(len(self), np.object_)

    def value(self, row: int) -> bytes | None:
        start, size = self.starts.item(row), self.sizes.item(row)
        return None if size == NULL else self.data[start : start + size].tobytes()

    def cut(self, first: int, width: int) -> Bytes:
        """A row for each value, of these bytes. Every value must hold them."""
        if not len(self):
            return np.zeros((0, width), np.uint8)
        start, size = self.starts.item(0), self.sizes.item(0)
        if self.starts.item(-1) == start + (len(self) - 1) * size and (self.sizes == size).all():
            return self.data[start : start + len(self) * size].reshape(-1, size)[:, first : first + width]
        return np.lib.stride_tricks.sliding_window_view(self.data, width)[self.starts + first]

    def message(self, row: int) -> Message:
        headers = [(name, column[row]) for name, column in self.headers.items() if column[row] is not None]
        return Message(
            self.topic, self.partition, self.offsets.item(row), self.keys[row], self.value(row), headers
        )


def _header_columns(messages: list[Message]) -> dict[str, Objects]:
    try:
        lists: list[Any] = list(map(Message.headers, messages))
    except SystemError:  # a name that is not UTF-8
        lists = [list(raw_headers_of(message).items()) for message in messages]
    names = RECIPE, CONTEXT, DETAILS
    if lists and countOf(lists, lists[0]) == len(lists):
        alike = dict(lists[0] or ())
        return {
            name: np.array([alike[name]], np.object_).repeat(len(lists)) for name in names if name in alike
        }
    each_ones = list(map(dict, lists if all(lists) else [each or () for each in lists]))
    columns = {name: list(map(dict.get, each_ones, repeat(name))) for name in names}
    return {
        name: np.fromiter(cast(list[object], column), np.object_, len(column))
        for name, column in columns.items()
        if any(each is not None for each in column)
    }
