"""Simulated records in time order, with their cases and late labels."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.batch import DAY_MS, HOUR_MS, Batch
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.jit import Flags, Floats, Ints
from ccrwatch.ingest.simulator.population import (
    CASE_TYPES,
    OLD_TYPES,
    Population,
    add_traits,
    draw_ordinary,
    make_population,
)
from ccrwatch.ingest.verdict import Finding, Verdict

_CHUNK_RECORDS = 2048  # each chunk has its own seed, so any range gives the same records
_HOURLY_TRAFFIC = (3, 2, 1, 1, 1, 2, 4, 7, 10, 12, 13, 14, 15, 14, 13, 13, 14, 15, 14, 12, 10, 8, 6, 4)
_NEW_TYPE_AFTER = 0.2  # of the live part
_NEW_TYPE_RATE = 0.5  # of the case rate


class Part(NamedTuple):
    """Consecutive records. Both lists hold a row of the batch and its verdict, in row order."""

    batch: Batch
    labels: list[tuple[int, Verdict]]  # the cases that analysts confirm, some time later
    truth: list[tuple[int, Verdict]]  # every case, labelled or not

    @staticmethod
    def join(parts: Iterable[Part]) -> Part:
        batches, labels, truth, rows = [], [], [], 0
        for part in parts:
            batches.append(part.batch)
            labels += [(rows + row, verdict) for row, verdict in part.labels]
            truth += [(rows + row, verdict) for row, verdict in part.truth]
            rows += len(part.batch)
        return Part(Batch.join(batches), labels, truth)


@dataclass(frozen=True)
class Simulation:
    """History, then a live part in which NEW_TYPE appears.

    Stream it with `history()`, `live()` or `parts()`; `Part.join(simulation.live())` holds one in memory.
    """

    records: int = 100_000
    features: int = 1523
    days: int = 40
    seed: int = 0
    case_rate: float = 0.005  # of the old types together
    label_delay_ms: int = 2 * DAY_MS  # the median; each label takes from half to one and a half times it
    labelled_share: float = 0.7
    history_share: float = 0.5
    start_ms: int = 1_735_689_600_000  # 2025-01-01

    @property
    def layout(self) -> Layout:
        return Layout(slots=self.features, recipe=f"simulated-{self.features}")

    @property
    def history_records(self) -> int:
        return round(self.records * self.history_share)

    @property
    def new_type_from_record(self) -> int:
        return self.history_records + round(_NEW_TYPE_AFTER * (self.records - self.history_records))

    def history(self) -> Iterator[Part]:
        return self.parts(0, self.history_records)

    def live(self) -> Iterator[Part]:
        return self.parts(self.history_records, self.records)

    def parts(self, start: int = 0, stop: int | None = None) -> Iterator[Part]:
        start, stop, _ = slice(start, stop).indices(self.records)
        while start < stop:
            chunk, skipped = divmod(start, _CHUNK_RECORDS)
            part = self._part(chunk, skipped, min(_CHUNK_RECORDS, skipped + stop - start))
            start += len(part.batch)
            yield part

    @cached_property
    def _population(self) -> Population:
        return make_population(self.features)

    def _part(self, chunk: int, start: int, stop: int) -> Part:
        rng = np.random.default_rng([self.seed, chunk])
        numbers = np.arange(chunk * _CHUNK_RECORDS, min((chunk + 1) * _CHUNK_RECORDS, self.records))
        times_ms = self.times_ms((numbers + rng.random(len(numbers))) / self.records)
        codes = draw_ordinary(self._population, len(numbers), rng)

        luck = rng.random(len(numbers))
        rates = self.case_rate * (1 + _NEW_TYPE_RATE * (numbers >= self.new_type_from_record))
        cases = np.flatnonzero(luck < rates)
        types = np.where(luck[cases] < self.case_rate, rng.integers(len(OLD_TYPES), size=len(cases)), -1)
        add_traits(self._population, codes, cases, types, rng)
        delays_ms, is_labelled = self.draw_labels(len(cases), rng)
        arrivals_ms = times_ms[cases] + delays_ms

        ids = scrambled_ids(numbers, self.seed)
        part = Part(Batch(ids, times_ms, codes)[start:stop], [], [])
        for case, row in enumerate(cases.tolist()):
            if start <= row < stop:
                times = int(arrivals_ms[case]), int(times_ms[row])
                verdict = Verdict(
                    ids[row].decode(), Finding.CASE, CASE_TYPES[types[case]], *times, codes[row].copy()
                )
                part.truth.append((row - start, verdict))
                if is_labelled[case]:
                    part.labels.append((row - start, verdict))
        return part

    def draw_labels(self, cases: int, rng: np.random.Generator) -> tuple[Ints, Flags]:
        """How long each case's label takes, and whether it comes at all."""
        delays_ms = (self.label_delay_ms * rng.uniform(0.5, 1.5, cases)).astype(np.int64)
        return delays_ms, rng.random(cases) < self.labelled_share

    def times_ms(self, progress: Floats) -> Ints:
        """When these shares of the stream have passed. Days are busier than nights."""
        day, share_of_day = np.divmod(progress * self.days, 1)
        shares = np.cumsum((0, *_HOURLY_TRAFFIC)) / sum(_HOURLY_TRAFFIC)
        hours = np.interp(share_of_day, shares, np.arange(len(shares)))
        times_ms: Ints = self.start_ms + (day * DAY_MS + hours * HOUR_MS).astype(np.int64)
        return times_ms


def scrambled_ids(numbers: Ints, seed: int) -> NDArray[np.bytes_]:
    """Every step can be undone, so no two records share an id."""
    mixed = numbers.astype(np.uint64) + np.random.SeedSequence(seed).generate_state(1, np.uint64)
    mixed *= np.uint64(0x9E3779B97F4A7C15)
    mixed ^= mixed >> np.uint64(29)
    return np.strings.add(b"tx", np.frombuffer(mixed.tobytes().hex().encode(), "S16"))
