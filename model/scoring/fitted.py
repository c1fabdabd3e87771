"""A model: all that decides a score or an alert, as `fit` writes it and `promote` sends it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from types import NoneType, UnionType
from typing import Any, cast, get_args, get_type_hints

import numpy as np
from numba.core.errors import NumbaError

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.codes import CODES, slot_name
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Floats, Ints, Keys
from ccrwatch.ingest.recipe.details import DetailColumns
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.model.core.envelope import seal, unseal
from ccrwatch.model.core.learner import Learner, Predictor, State, restore_learner
from ccrwatch.model.core.statistics import Statistics
from ccrwatch.model.scoring.budget import BINS
from ccrwatch.model.scoring.ledger import Ledger
from ccrwatch.model.scoring.money import Stakes, stakes_of
from ccrwatch.model.scoring.policy import LOSS, Policy
from ccrwatch.model.scoring.traffic import Rhythm

_LARGEST = 2**62
_NONSENSE = (
    ArithmeticError, AttributeError, LookupError, MemoryError, NumbaError, OSError, TypeError, ValueError,
)  # fmt: skip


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
    packed_learner: bytes  # from `pack_learner`; each use unpacks a copy of its own
    ledger_state: State
    rhythm: Rhythm
    logit_shares: Floats  # the history's scores, in the budget's bins
    policy: Policy
    frozen: bool = False
    origin: bytes | None = None  # of an export: the sealed model that it grew from, as that was fitted
    loss_shares: Floats | None = None  # with an amount: the history's expected losses, in the same bins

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

    @cached_property
    def columns(self) -> DetailColumns | None:
        return DetailColumns(self.recipe) if self.recipe else None

    @cached_property
    def stakes(self) -> Stakes | None:
        return stakes_of(self.recipe, self.statistics)

    @property
    def has_entity(self) -> bool:
        return bool(self.recipe and self.recipe.entities)

    @property
    def needs_details(self) -> bool:
        """Whether its decisions use what the codes leave out."""
        return bool(self.recipe and (self.recipe.entities or self.recipe.amount or self.policy.rules))

    def entities_in(self, batch: Batch) -> Keys:
        """The hashes of the first entity; 0 where there is none."""
        if batch.details and self.has_entity:
            return batch.details.hashes[:, 0]
        return np.zeros(len(batch), np.uint64)

    def amounts_in(self, batch: Batch) -> Floats:
        """NaN where there is none."""
        return batch.details.amounts if batch.details else np.full(len(batch), np.nan)

    @property
    def ranked_shares(self) -> Floats:
        """The shares of whatever the policy ranks by."""
        shares = self.loss_shares if self.policy.rank == LOSS else self.logit_shares
        if shares is None or (self.policy.rank == LOSS and self.stakes is None):
            raise ValueError("it ranks by loss, and has no amount")
        return shares

    @property
    def rules_fit(self) -> bool:
        """Rules hold text as hashes, so another salt needs them compiled again."""
        rules, columns = self.policy.rules, self.columns
        if rules is None or columns is None:
            return rules is None or not rules.reads_columns
        return rules.fits(columns.kinds, columns.hash_texts)

    def with_ranked_shares(self, shares: Floats) -> Model:
        is_loss = self.policy.rank == LOSS
        return replace(self, loss_shares=shares) if is_loss else replace(self, logit_shares=shares)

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
            "policy": self.policy.state(),
            "frozen": self.frozen,
        }
        optional = {"origin": self.origin, "loss_shares": self.loss_shares}
        return seal("model", content | {name: part for name, part in optional.items() if part is not None})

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
                policy=Policy.restore(content["policy"]),
                frozen=bool(content["frozen"]),
                origin=content.get("origin"),
                loss_shares=content.get("loss_shares"),
            )
            model._check()
        vars(model)["sealed"] = sealed  # the id stays that of these bytes, whatever zstd would make now
        return model

    def _check(self) -> None:
        for part in (self, self.statistics, self.training, self.policy):
            check_fields(part)
        counts, copy_of, shares = self.statistics.counts, self.statistics.copy_of, self.ranked_shares
        if (counts.shape[1:], copy_of.shape, shares.shape) != ((CODES,), (self.features,), (BINS,)):
            raise ValueError("its statistics have the wrong shape")
        if not 0 < self.features <= self.layout.slots or not 0 <= copy_of.min() <= copy_of.max() < len(
            counts
        ):
            raise ValueError("its features do not fit its layout")
        if not all(isinstance(count, int | float) for count in self.rhythm.by_hour):
            raise ValueError("its daily rhythm is not 24 counts")
        if not self.rules_fit:
            raise ValueError("its rules were compiled for another recipe")
        self.new_ledger()
        check_learner(self.new_learner(), self)


def check_learner(learner: Learner, model: Model) -> None:
    if len(learner.summary().importance) != len(model.feature_names) + len(learner.predictor.formulas):
        raise ValueError("its learner has other features than its statistics")
    if not gives_finite_scores(learner.predictor, model.features):
        raise ValueError("its scores are not finite")


def check_fields(record: object) -> None:
    """Raise ValueError unless each number, text or array in a record is as annotated, and finite."""
    for name, hint in _hints(type(record)).items():
        value = getattr(record, name)
        kinds = get_args(hint) if isinstance(hint, UnionType) else (hint,)
        if not any(_is_a(value, kind) for kind in kinds):
            raise ValueError(f"its {name} is of the wrong type, or out of range")


_hints: Callable[[type], dict[str, Any]] = cache(get_type_hints)


def _is_a(value: object, kind: object) -> bool:
    if kind in (Floats, Ints):
        dtype = np.float64 if kind == Floats else np.int64
        return isinstance(value, np.ndarray) and value.dtype == dtype and bool(np.isfinite(value).all())
    if kind in (int, float):
        is_number = isinstance(value, int) or (kind is float and isinstance(value, float))
        return is_number and abs(cast(float, value)) <= _LARGEST
    return kind not in (str, bytes, bool, NoneType) or isinstance(value, cast(type, kind))


def pack_learner(learner: Learner) -> bytes:
    return seal("learner", {"kind": learner.kind, "state": learner.state()})


def unpack_learner(packed: bytes) -> Learner:
    return restore_learner(**unseal("learner", packed))


def gives_finite_scores(predictor: Predictor, features: int) -> bool:
    every_code = np.repeat(np.arange(CODES, dtype=np.uint8), features).reshape(CODES, features)
    return bool(np.isfinite(predictor.score(every_code)).all())


@contextmanager
def refusing_nonsense(kind: str) -> Iterator[None]:
    """For content whose checksum holds but whose parts do not fit together."""
    try:
        yield
    except _NONSENSE as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise InputError(f"the {kind} is damaged: {cause}") from error
