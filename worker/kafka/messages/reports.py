"""The samples topic: what each scorer has counted and sampled, and requests to the learner."""

from __future__ import annotations

from typing import NamedTuple

import msgpack
import numpy as np

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.core.learner import Samples
from ccrwatch.model.scoring.budget import BINS
from ccrwatch.model.scoring.exchange import Report
from ccrwatch.worker.kafka.messages.chunks import CHUNK_BYTES, Outgoing

SNAPSHOT_REQUEST = Outgoing(b"snapshot", b"", {})

_VERSION = 1
_BYTES_BESIDE_CODES = 24  # of a sample
_ROOM_FOR_COUNTS = 200_000  # bytes
_MOST_PARTITIONS = 100_000


class PartitionReport(NamedTuple):
    partition: int
    next_offset: int  # in the input
    is_behind: bool  # the scorer is working through a backlog
    model_position: int
    report: Report

    def messages(self) -> list[Outgoing]:
        """One, unless its samples need more. The first holds the counts."""
        report, samples, messages = self.report, self.report.samples, []
        features = samples.codes.shape[1]
        rows = (CHUNK_BYTES - _ROOM_FOR_COUNTS) // (features + _BYTES_BESIDE_CODES)
        counts = [
            report.bins.astype("<u2").tobytes(),
            report.counts.astype("<u4").tobytes(),
            report.over_threshold,
            report.alert_days,
        ]
        for start in range(0, max(len(samples.keys), 1), rows):
            times = report.start_ms, report.clock_ms, report.latest_ms
            columns = [column[start : start + rows].tobytes() for column in samples]
            value = msgpack.packb([_VERSION, *self[:4], times, counts, features, columns])
            messages.append(Outgoing(None, value, {}))
            counts = [b"", b"", 0, []]
        return messages


def parse_report(value: bytes | None) -> PartitionReport:
    try:
        version, partition, next_offset, is_behind, model_position, times, counted, features, columns = (
            msgpack.unpackb(value)
        )
        bins, counts = np.frombuffer(counted[0], "<u2"), np.frombuffer(counted[1], "<u4")
        keys, times_ms, weights, codes = (
            np.frombuffer(bytearray(column), dtype)
            for column, dtype in zip(columns, ("<u8", "<i8", "<f8", "u1"), strict=True)
        )
        if version != _VERSION or not 0 <= partition < _MOST_PARTITIONS or bins.max(initial=0) >= BINS:
            raise ValueError("a value is out of range")
        if len(bins) != len(counts) or not len(keys) == len(times_ms) == np.count_nonzero(weights >= 1):
            raise ValueError("its columns do not fit together")
        start_ms, clock_ms, latest_ms = map(int, times)
        report = Report(
            np.array([partition], np.int64),
            np.array([counts.sum()], np.int64),
            start_ms,
            clock_ms,
            latest_ms,
            bins.astype(np.int64),
            counts.astype(np.int64),
            int(counted[2]),
            list(map(int, counted[3])),
            Samples(keys, times_ms, weights, codes.reshape(len(keys), features)),
        )
        return PartitionReport(partition, int(next_offset), bool(is_behind), int(model_position), report)
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise InputError(f"not a scorer's report: {error}") from error
