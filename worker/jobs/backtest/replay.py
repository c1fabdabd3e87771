"""Drive every model through a stream."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.times import format_time
from ccrwatch.model.scoring.exchange import NonFiniteError
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.jobs.backtest.labelling import Labelling, Marks
from ccrwatch.worker.jobs.backtest.lockstep import Lockstep, Outcome
from ccrwatch.worker.jobs.backtest.stream import Chunk, Stream, at_least

_RECORDS_A_CHUNK, _MOST_CHUNK_BYTES = 8192, 24 << 20
_MOST_HINDSIGHT = 0.05  # of the records


@dataclass(frozen=True)
class Plan:
    models: dict[str, Model]  # by the name that the results give each
    model_ids: dict[str, str]  # of the files, before any option changed a model
    labelling: Labelling
    sampled: float = 1.0
    in_sample: bool = False
    explains: bool = False
    threads: int | None = None  # None: one for each core

    @property
    def features(self) -> int:
        return max(model.features for model in self.models.values())


class Step(NamedTuple):
    batch: Batch
    marks: Marks
    outcomes: list[Outcome]  # by model


class Replay:
    def __init__(self, plan: Plan, stream: Stream) -> None:
        self.plan, self.stream = plan, stream
        self.runs = {
            name: Lockstep(model, stream.partitions, plan.sampled, plan.explains)
            for name, model in plan.models.items()
        }
        self.records = self.skipped = self.before_training = 0

    def steps(self, on_read: Callable[[], None] = lambda: None) -> Iterator[Step]:
        """The stream in its own order, a chunk at a time."""
        plan = self.plan
        records = min(_RECORDS_A_CHUNK, _MOST_CHUNK_BYTES // plan.features)
        threads = min(plan.threads or _cores(), len(plan.models))
        with ThreadPoolExecutor(threads) as pool:
            for chunk in at_least(records, self._chunks(on_read)):
                marks = plan.labelling.marks(chunk.batch)
                outcomes = list(
                    (pool.map if threads > 1 else map)(partial(_run, chunk, marks), self.runs.items())
                )
                self.records += len(chunk.batch)
                yield Step(chunk.batch, marks, outcomes)
        self._refuse_if_meaningless()

    @property
    def scored_in_hindsight(self) -> int:
        return max(run.scored_in_hindsight for run in self.runs.values())

    @property
    def training_ranges(self) -> str:
        ranges = sorted(
            {(model.training.start_ms, model.training.end_ms) for model in self.plan.models.values()}
        )
        return " and ".join(
            f"{format_time(start_ms)} to {format_time(end_ms)}" for start_ms, end_ms in ranges
        )

    def _chunks(self, on_read: Callable[[], None]) -> Iterator[Chunk]:
        for chunk in self.stream.chunks(self.plan.features):
            on_read()
            yield chunk if self.plan.in_sample else self._out_of_sample(chunk)

    def _out_of_sample(self, chunk: Chunk) -> Chunk:
        times_ms, is_kept = chunk.batch.times_ms, np.ones(len(chunk.batch), np.bool_)
        for model in self.plan.models.values():
            is_kept &= (times_ms < model.training.start_ms) | (times_ms > model.training.end_ms)
        latest_start_ms = max(model.training.start_ms for model in self.plan.models.values())
        self.before_training += int(np.count_nonzero(is_kept & (times_ms < latest_start_ms)))
        if is_kept.all():
            return chunk
        self.skipped += int(np.count_nonzero(~is_kept))
        self._expect_late_verdicts(chunk.batch[~is_kept])
        return chunk.where(is_kept)

    def _expect_late_verdicts(self, fitted_on: Batch) -> None:
        """Labels that came after a fit are learned when they come, though their records are not scored."""
        lessons = self.plan.labelling.marks(fitted_on).lessons
        for name, model in self.plan.models.items():
            seen_until_ms = model.training.verdicts_until_ms
            if not model.frozen:
                self.runs[name].expect(each[1:] for each in lessons if each[2].labelled_at_ms > seen_until_ms)

    def _refuse_if_meaningless(self) -> None:
        if not self.records and self.skipped:
            raise InputError(
                f"{self.stream.name}: all {self.skipped:,} records lie in the training range "
                f"({self.training_ranges}): give later records, fit with --to 60%, or use --in-sample"
            )
        if not self.records:
            raise InputError(
                "; ".join([f"{self.stream.name}: no records are in the range", *self.stream.notes()])
            )
        if self.scored_in_hindsight > _MOST_HINDSIGHT * self.records:
            raise InputError(
                f"{self.stream.name}: the records are not in time order, so {self.scored_in_hindsight:,} of "
                f"{self.records:,} would be scored with labels from their future: sort them, or use --frozen"
            )


def _run(chunk: Chunk, marks: Marks, named_run: tuple[str, Lockstep]) -> Outcome:
    name, run = named_run
    try:
        return run.run(chunk.batch, chunk.partitions, marks)
    except NonFiniteError:
        when = format_time(run.scorer.event_time.now_ms)
        raise InputError(f"{name}: its scores stopped being finite near {when}; fit it again") from None


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
