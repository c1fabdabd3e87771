"""A model: all that decides a score or an alert, as `fit` writes it and `promote` sends it."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from ingest.ccr.layout import Layout
from ingest.codes import CODES, slot_name
from ingest.errors import InputError
from ingest.jit import Floats
from ingest.recipe.rules import Recipe
from model.envelope import seal, unseal
from model.learner import Learner, State, restore_learner
from model.shard.budget import BINS, Policy
from model.shard.ledger import Ledger
from model.shard.traffic import Rhythm
from model.statistics import Statistics


@dataclass(frozen=True)
class Training:
    method: str
    start_ms: int
    end_ms: int
    records: int
    cases: int
    sampled: float
    # It has seen the verdicts that were given up to this time on records up to `end_ms`.
    verdicts_until_ms: int


@dataclass(frozen=True, eq=False)
class Model:
    layout: Layout
    recipe_json: str | None
    statistics: Statistics
    training: Training
    packed_learner: bytes  # from `pack_learner`; each shard unpacks a copy of its own
    ledger_state: State
    rhythm: Rhythm
    logit_shares: Floats  # the history's scores, in the budget's bins
    policy: Policy
    frozen: bool = False

    @property
    def features(self) -> int:
        return self.statistics.features

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(self.sealed).hexdigest()[:12]

    @cached_property
    def recipe(self) -> Recipe | None:
        return None if self.recipe_json is None else Recipe.from_json(self.recipe_json)

    @cached_property
    def feature_names(self) -> list[str]:
        named = list(self.recipe.feature_names[: self.features]) if self.recipe else []
        return named + [slot_name(feature) for feature in range(len(named), self.features)]

    def new_learner(self) -> Learner:
        return unpack_learner(self.packed_learner)

    def new_ledger(self) -> Ledger:
        return Ledger.restore(self.ledger_state)

    @cached_property
    def sealed(self) -> bytes:
        content = {
            "layout": self.layout.to_dict(),
            "recipe": self.recipe_json,
            "statistics": asdict(self.statistics),
            "training": asdict(self.training),
            "learner": self.packed_learner,
            "ledger": self.ledger_state,
            "rhythm": self.rhythm.by_hour,
            "logit_shares": self.logit_shares,
            "policy": asdict(self.policy),
            "frozen": self.frozen,
        }
        return seal("model", content)

    @staticmethod
    def unseal(sealed: bytes) -> Model:
        content = unseal("model", sealed)
        with refusing_nonsense("model"):
            model = Model(
                layout=Layout.from_dict(content["layout"]),
                recipe_json=content["recipe"],
                statistics=Statistics(**content["statistics"]),
                training=Training(**content["training"]),
                packed_learner=content["learner"],
                ledger_state=content["ledger"],
                rhythm=Rhythm(content["rhythm"]),
                logit_shares=content["logit_shares"],
                policy=Policy(**content["policy"]),
                frozen=bool(content["frozen"]),
            )
            model._check()
        vars(model)["sealed"] = sealed  # the id stays that of these bytes, whatever zstd would make now
        return model

    def _check(self) -> None:
        if self.statistics.counts.shape[1:] != (CODES,) or self.logit_shares.shape != (BINS,):
            raise ValueError("its statistics have the wrong shape")
        self.new_ledger()
        learner = self.new_learner()
        if len(learner.summary().importance) != len(self.feature_names) + len(learner.formulas):
            raise ValueError("its learner has other features than its statistics")
        if not gives_finite_scores(learner, self.features):
            raise ValueError("its scores are not finite")


def pack_learner(learner: Learner) -> bytes:
    return seal("learner", {"kind": learner.kind, "state": learner.state()})


def unpack_learner(packed: bytes) -> Learner:
    return restore_learner(**unseal("learner", packed))


def gives_finite_scores(learner: Learner, features: int) -> bool:
    every_code = np.repeat(np.arange(CODES, dtype=np.uint8), features).reshape(CODES, features)
    return bool(np.isfinite(learner.score(every_code)).all())


@contextmanager
def refusing_nonsense(kind: str) -> Iterator[None]:
    """For content whose checksum holds but whose parts do not fit together."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"the {kind} is damaged: {type(error).__name__}: {error}") from error
