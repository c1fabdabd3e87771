"""The two halves of a method: the group's one learner, and the predictor that it gives every scorer.

The same calls in the same order give the same bits, wherever `state` is taken and restored.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Bytes, Floats, Ints, Keys
from ccrwatch.model.core.sampling_rule import SamplingRule

# Numbers, text, bytes, None, numpy arrays, and lists and text-keyed dicts of those.
State = dict[str, Any]

_CLASSES = {
    "boosted": ("ccrwatch.model.learners.boosted.learner", "BoostedLearner"),
    "thesis": ("ccrwatch.model.learners.thesis.learner", "ThesisLearner"),
    "features": ("ccrwatch.model.learners.logistic.learner", "FeatureLearner"),
}


class Samples(NamedTuple):
    """Scored records that met the sampling rule. They are unlabelled until a verdict says otherwise."""

    keys: Keys  # hashes of the ids
    times_ms: Ints  # event time at each, which one odd timestamp cannot move
    weights: Floats  # the records of the real stream that each stands for
    codes: Bytes


class Lesson(NamedTuple):
    """A confirmed case or a cleared record."""

    key: int
    status: int  # CASE or CLEARED
    case_type: str
    time_ms: int  # the record's own time
    codes: Bytes
    clock_ms: int  # the group's event time now
    # The record predates this learner's first sample, so it never had the chance to be one.
    # Thousands may come in a row: store them for replay, without a burst of updates.
    backlog: bool


class Explanation(NamedTuple):
    """`base` and the contributions add up to the logit."""

    base: float
    contributions: Floats  # one per feature, then one per formula
    formula_values: Floats


class Summary(NamedTuple):
    c: float  # the chance that a case is labelled
    active_weights: int
    stored_cases: int
    importance: Floats  # not negative; one per feature, then one per formula


class Predictor(Protocol):
    """Parameters that never change, and only what scoring needs: they travel in every update."""

    kind: ClassVar[str]

    @property
    def formulas(self) -> tuple[str, ...]:
        """Generated features, in words."""

    def score(self, codes: Bytes) -> Floats:
        """The logit of P(case) in the real stream, for each row."""

    def explain(self, codes: Bytes) -> Explanation:
        """Account for one row's logit."""

    def state(self) -> State: ...

    @classmethod
    def restore(cls, state: State) -> Self:
        """Raises ValueError if the arrays do not fit together."""


class Learner(Protocol):
    kind: ClassVar[str]
    predictor_class: ClassVar[type[Predictor]]

    @property
    def predictor(self) -> Predictor:
        """The same object until the parameters change."""

    @property
    def sampling_rule(self) -> SamplingRule:
        """Which records it wants. Samples drawn by an earlier rule may still come."""

    def observe(self, samples: Samples) -> None:
        """Take any number of samples. Slow work is left for `work`."""

    def work(self, clock_ms: int) -> bool:
        """Do one slice of the work that is due, of a tenth of a second at most. False if none was due."""

    def learn(self, lesson: Lesson) -> None:
        """Take a verdict quickly. The caller drops repeats, and calls `forget` before a changed one."""

    def forget(self, key: int) -> None:
        """Stop replaying the verdict on this record, if it is still stored."""

    def summary(self) -> Summary: ...

    def state(self) -> State:
        """All that `restore` needs. It may share arrays with the learner."""

    @classmethod
    def restore(cls, state: State) -> Self:
        """Take over the state's arrays. Raises ValueError if they do not fit together."""


def restore_learner(kind: str, state: State) -> Learner:
    return _learner_class(kind).restore(state)


def restore_predictor(kind: str, state: State) -> Predictor:
    return _learner_class(kind).predictor_class.restore(state)


def _learner_class(kind: str) -> type[Learner]:
    if kind not in _CLASSES:
        raise InputError(f"unknown learner {kind!r}: a newer ccrwatch may have written it")
    module, name = _CLASSES[kind]
    learner_class: type[Learner] = getattr(import_module(module), name)
    return learner_class
