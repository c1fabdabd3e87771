"""What each of a model's rules hit, and what it changed."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ccrwatch.ingest.jit import Flags, Floats, Ints
from ccrwatch.model.evaluation.intervals import proportion
from ccrwatch.model.rules.rule_set import RuleSet
from ccrwatch.model.scoring.money import money_of
from ccrwatch.worker.replay.lockstep import Outcome


class RuleTally:
    """A change goes to the one rule that decided the record. A hit counts for every rule that hit it."""

    def __init__(self, rules: RuleSet) -> None:
        self._rules = rules
        self._counts = np.zeros((2, 3, len(rules.names)), np.int64)  # [all or named, figure, rule]
        # Of the cases: the hits, the rule that changed each one's alert or -1, and the money.
        self._cases: list[tuple[Flags, Ints, Floats]] = []

    def add(self, outcome: Outcome, named: Ints, cases: Ints) -> None:
        changes = np.where(outcome.held | (outcome.alerts & ~outcome.chosen), outcome.rules, -1)
        opens = outcome.alerts & ~outcome.repeats
        parts: list[slice | Ints] = [slice(None), named]
        for counts, rows in zip(self._counts, parts, strict=True):
            changed = changes[rows]
            counts[0] += [np.count_nonzero(hits[rows]) for hits in outcome.hits]
            counts[1] += np.bincount(changed[changed >= 0], minlength=len(outcome.hits))
            counts[2] += np.bincount(changed[(changed >= 0) & opens[rows]], minlength=len(outcome.hits))
        if len(cases) or not self._cases:
            self._cases.append((outcome.hits[:, cases], changes[cases], money_of(outcome.amounts[cases])))

    def rows(self, weight: float, has_money: bool) -> list[dict[str, Any]]:
        """`weight` is the number of real records that an unnamed one stands for."""
        hits, changes, money = (np.concatenate(part, axis=-1) for part in zip(*self._cases, strict=True))
        seen, named = self._counts
        real_hits, real_changes, real_reviews = (named + (seen - named) * weight).tolist()
        rows = []
        for rule, (name, is_never) in enumerate(
            zip(self._rules.names, self._rules.is_never.tolist(), strict=True)
        ):
            cases, is_changed = int(hits[rule].sum()), changes == rule
            others = seen.item(0, rule) - cases
            gained, hidden = is_changed & (not is_never), is_changed & is_never
            sums = {"money": hits[rule], "money_gained": gained, "money_hidden": hidden}
            rows.append(
                {
                    "name": name,
                    "action": "never" if is_never else "always",
                    "hits": round(real_hits[rule]),
                    "cases": cases,
                    "precision": proportion(
                        cases, others, (real_hits[rule] - cases) / others if others else weight
                    ),
                    "alerts_added": round(real_changes[rule]) * (not is_never),
                    "reviews_added": round(real_reviews[rule]),
                    "alerts_held": round(real_changes[rule]) * is_never,
                    "cases_gained": int(gained.sum()),
                    "cases_hidden": int(hidden.sum()),
                }
                | {key: math.fsum(money[among]) if has_money else None for key, among in sums.items()}
            )
        return rows
