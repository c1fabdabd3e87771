"""The starting learner, from history of any length."""

from __future__ import annotations

import numpy as np

from model.boosted.forest import Forest, Scorer, constant_forest
from model.boosted.learner import BoostedLearner
from model.boosted.memory import LONG_AGO_MS, importance, total
from model.boosted.pulls import Evidence
from model.boosted.rounds import P, extend, growth, prior_forest
from model.boosted.store import Rows, Store
from model.history import History
from model.objective import CASE, UNLABELLED

DEFAULT_C = 0.8


def fit(history: History, c: float = DEFAULT_C, seed: int = 0) -> BoostedLearner:
    columns = history.statistics.kept
    inner = np.arange(len(columns))
    capacity = max(min(65536, 64_000_000 // max(len(columns), 1)), 4096)
    forest = constant_forest(0.0)
    for _ in range(1 if history.records < capacity else 2):
        store = _sample(history, forest, capacity, seed)
        rows = store.rows
        evidence = Evidence(rows.codes, rows.status, rows.weights, c)
        forest = prior_forest(evidence)
        for number in range(P["fit_rounds"]):
            forest = extend(forest, evidence, growth()._replace(rows=P["fit_rows"]), seed * 100 + number)
    capacity = max(min(P["cap"], P["bytes"] // (len(columns) + 25)), 1024)
    cases = total(rows.weights[rows.status == CASE])
    rows.weights[:] *= min(1, P["memory"] * capacity / cases)
    values, typical = importance(rows, Scorer(forest, inner)(rows.codes))
    bar = store.thin(values, capacity * 9 // 10, seed) if store.size >= capacity else 0.0
    numbers = dict(
        c=c,
        capacity=capacity,
        features=history.statistics.features,
        typical=typical,
        bar=bar,
        seen=seed << 40,
        rounds=0,
        credit=0.0,
        until=max(8, int(store.size * P["turnover"] / P["rounds"])),
        cases=min(cases, P["memory"] * capacity),
    )
    return BoostedLearner(
        {
            "numbers": numbers,
            "columns": columns,
            "delays_ms": np.full(32, history.label_delay_ms),
            "rows": list(store.rows),
            "draft": list(constant_forest(0.0)),
            "forest": list(forest),
        }
    )


def _sample(history: History, forest: Forest, capacity: int, seed: int) -> Store:
    columns = history.statistics.kept
    store, scorer = Store(capacity, len(columns)), Scorer(forest, np.arange(len(columns)))
    for examples in history.read():
        weights = np.where(examples.status == UNLABELLED, history.unlabelled_weight, 1.0)
        rows = Rows(
            examples.keys,
            np.full(len(weights), LONG_AGO_MS),
            examples.status.astype(np.uint8),
            weights,
            examples.codes.take(columns, axis=1),
        )
        while len(rows.keys):
            room = store.room
            store.add(rows.take(slice(room)))
            rows = rows.take(slice(room, None))
            if store.room == 0:
                seed += 1
                store.thin(importance(store.rows, scorer(store.rows.codes))[0], capacity * 2 // 3, seed)
    return store
