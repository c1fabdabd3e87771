"""Drive every model through a stream."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Flags
from ccrwatch.ingest.recipe.details import Place
from ccrwatch.ingest.times import format_time
from ccrwatch.ingest.verdict import Verdict
from ccrwatch.model.scoring.exchange import NonFiniteError
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.replay.labelling import Labelling, Marks
from ccrwatch.worker.replay.lockstep import Lockstep, Outcome
from ccrwatch.worker.replay.stream import Chunk, Stream, at_least

_RECORDS_A_CHUNK, _MOST_CHUNK_BYTES = 8192, 3 << 20  # batches below both are joined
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
    places: Mapping[str, Place] = field(default_factory=dict)  # by the variant of each of a table's recipes
    notes: Sequence[str] = ()
    compares: bool = True

    @property
    def _is_compared(self) -> bool:
        return self.compares and bool(self.labelling.judge.by_id)

    @property
    def features(self) -> int:
        return max(int(self.slots_of(model).stop) for model in self.models.values())

    @property
    def if_frozen(self) -> list[str]:
        """The learning models, which also run frozen if there are labels to judge the difference by."""
        return [name for name, model in self.models.items() if not model.frozen and self._is_compared]

    @property
    def reranked(self) -> list[str]:
        """The models whose budget is also spent by the other ranking, if there are labels to judge it by."""
        return [
            name
            for name, model in self.models.items()
            if model.loss_shares is not None and model.policy.threshold is None and self._is_compared
        ]

    def place_of(self, model: Model) -> Place | None:
        """None unless several recipes stand side by side."""
        return self.places[model.recipe.variant] if model.recipe and len(self.places) > 1 else None

    def slots_of(self, model: Model) -> slice:
        first = place.slots.start if (place := self.place_of(model)) else 0
        return slice(first, first + model.features)


class Step(NamedTuple):
    batch: Batch
    marks: Marks
    outcomes: list[Outcome]  # by model
    frozen_outcomes: list[Outcome]  # by `Plan.if_frozen`


class Replay:
    def __init__(self, plan: Plan, stream: Stream) -> None:
        self.plan, self.stream = plan, stream
        self.runs = {
            name: Lockstep(model, stream.partitions, plan.sampled, plan.explains, name in plan.reranked)
            for name, model in plan.models.items()
        }
        self._frozen_runs = {
            name: Lockstep(replace(plan.models[name], frozen=True), stream.partitions, plan.sampled, False)
            for name in plan.if_frozen
        }
        self.records = self.skipped = self.before_training = 0

    def steps(self, on_read: Callable[[], None] = lambda: None) -> Iterator[Step]:
        """The stream in its own order, a chunk at a time."""
        plan = self.plan
        records = min(_RECORDS_A_CHUNK, _MOST_CHUNK_BYTES // plan.features)
        runs, models = [*self.runs.items(), *self._frozen_runs.items()], len(self.runs)
        threads = min(plan.threads or _cores(), models)
        with ThreadPoolExecutor(threads) as pool:
            for chunk in at_least(records, self._chunks(on_read)):
                is_judged = plan.in_sample | ~self._is_fitted_on(chunk.batch)
                judged = chunk if is_judged.all() else chunk.where(is_judged)
                marks = plan.labelling.marks(judged.batch)
                run = partial(self._run, chunk, marks)
                if judged is not chunk:
                    run = partial(self._run_judging_some, chunk, is_judged)
                outcomes = list((pool.map if threads > 1 else map)(run, runs))
                self.records += len(judged.batch)
                if len(judged.batch):
                    yield Step(judged.batch, marks, outcomes[:models], outcomes[models:])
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

    def _run(self, chunk: Chunk, marks: Marks, named_run: tuple[str, Lockstep]) -> Outcome:
        name, run = named_run
        batch, slots = chunk.batch, self.plan.slots_of(self.plan.models[name])
        if place := self.plan.place_of(self.plan.models[name]):
            batch = place.of(batch)
            marks = marks._replace(lessons=[(*each[:2], _within(each[2], slots)) for each in marks.lessons])
        if (rules := run.trainer.model.policy.rules) and rules.reads_columns and not batch.details:
            raise InputError(
                f"{self.stream.name}: the rules of {name} read real values, which .ccr lacks; give the table"
            )
        try:
            return run.run(batch, chunk.partitions, marks)
        except NonFiniteError:
            when = format_time(run.scorer.event_time.now_ms)
            raise InputError(f"{name}: its scores stopped being finite near {when}; fit it again") from None

    def _run_judging_some(self, chunk: Chunk, is_judged: Flags, named_run: tuple[str, Lockstep]) -> Outcome:
        model = named_run[1].trainer.model
        is_run = is_judged | self._catches_up_on(model, chunk.batch)
        own = chunk.where(is_run)
        if not len(own.batch):
            return Outcome.blank(model, own.batch)
        return self._run(own, self.plan.labelling.marks(own.batch), named_run).where(is_judged[is_run])

    def _catches_up_on(self, model: Model, fitted_on: Batch) -> Flags:
        """An older model learns from a newer one's history as it would have live, and is not judged on it.

        Given only the cases, it would take whatever had changed in the traffic for fraud.
        """
        plan = self.plan
        learns = bool(plan.labelling.labels.by_id) and not model.frozen and not plan.in_sample
        return learns & (fitted_on.times_ms > model.training.end_ms)

    def _chunks(self, on_read: Callable[[], None]) -> Iterator[Chunk]:
        plan = self.plan
        if plan.labelling.labels.by_id and not all(model.frozen for model in plan.models.values()):
            since_ms = min(model.training.start_ms for model in plan.models.values())
            for chunk in self.stream.earlier(plan.features, since_ms):
                fitted_on = chunk.where(self._is_fitted_on(chunk.batch))
                yield fitted_on.where(self._pass_over(fitted_on.batch))
        for chunk in self.stream.chunks(plan.features):
            on_read()
            yield chunk if plan.in_sample else self._out_of_sample(chunk)

    def _is_fitted_on(self, batch: Batch) -> Flags:
        is_inside = np.zeros(len(batch), np.bool_)
        for model in self.plan.models.values():
            is_inside |= (model.training.start_ms <= batch.times_ms) & (
                batch.times_ms <= model.training.end_ms
            )
        return is_inside

    def _out_of_sample(self, chunk: Chunk) -> Chunk:
        is_kept = ~self._is_fitted_on(chunk.batch)
        latest_start_ms = max(model.training.start_ms for model in self.plan.models.values())
        self.before_training += int(np.count_nonzero(is_kept & (chunk.batch.times_ms < latest_start_ms)))
        if is_kept.all():
            return chunk
        self.skipped += int(np.count_nonzero(~is_kept))
        is_kept[~is_kept] = self._pass_over(chunk.batch[~is_kept])
        return chunk.where(is_kept)

    def _pass_over(self, fitted_on: Batch) -> Flags:
        """Returns the records that a model catches up on. The others' late labels are learned when due."""
        lessons, is_needed = self.plan.labelling.marks(fitted_on).lessons, np.zeros(len(fitted_on), np.bool_)
        for name, model in self.plan.models.items():
            is_run = self._catches_up_on(model, fitted_on)
            is_needed |= is_run
            if not model.frozen:
                self.runs[name].expect(
                    (arrival, _within(verdict, self.plan.slots_of(model)))
                    for row, arrival, verdict in lessons
                    if verdict.labelled_at_ms > model.training.verdicts_until_ms and not is_run[row]
                )
        return is_needed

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


def _within(verdict: Verdict, slots: slice) -> Verdict:
    return verdict if verdict.codes is None else verdict._replace(codes=verdict.codes[slots])


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
