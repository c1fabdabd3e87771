"""The default learner."""

from __future__ import annotations

from typing import ClassVar, Self

import numpy as np

from ingest.jit import Bytes, Floats
from model.boosted.forest import Forest, Scorer, trace
from model.boosted.memory import admit, importance, total
from model.boosted.pulls import Evidence
from model.boosted.rounds import P, extend, growth, prior_forest
from model.boosted.store import Rows, Store
from model.learner import Explanation, Lesson, Records, State, Summary
from model.objective import CASE, UNLABELLED


class BoostedLearner:
    kind: ClassVar[str] = "boosted"
    formulas: tuple[str, ...] = ()

    def __init__(self, state: State) -> None:
        self._n = dict(state["numbers"])
        self._columns = state["columns"]
        self._delays_ms = state["delays_ms"]
        self._store = Store(self._n["capacity"], len(self._columns))
        self._store.add(Rows(*state["rows"]))
        self._draft = Forest(*state["draft"])
        self._use(Forest(*state["forest"]))

    def _use(self, forest: Forest) -> None:
        self._forest, self._scorer = forest, Scorer(forest, self._columns)

    def score(self, codes: Bytes) -> Floats:
        return self._scorer(codes)

    def explain(self, codes: Bytes) -> Explanation:
        kept = np.zeros(len(self._columns))
        base = trace(self._forest, codes[self._columns], kept, np.empty(self._forest.trees, np.int64))
        contributions = np.zeros(self._n["features"])
        contributions[self._columns] = kept
        return Explanation(base, contributions, np.zeros(0))

    def step(
        self, records: Records, weight: float, explain_from: float
    ) -> tuple[Floats, dict[int, Explanation]]:
        n, store = self._n, self._store
        logits, explanations = np.empty(len(records.keys)), {}
        done = scored = 0
        while done < len(logits):
            if n["credit"] >= 1:
                n["credit"] -= 1
                before = self._forest
                self._round(int(records.clock_ms[done]))
                if self._forest is not before:
                    scored = done
            if scored == done:
                scored = min(done + 1024, len(logits))
                logits[done:scored] = self._scorer(records.codes[done:scored])
            most = min(store.room, n["until"])
            rows, weights = admit(
                logits[done:scored], weight, n["typical"], n["bar"], n["seen"], most, P["bulk"], P["root"]
            )
            rows += done
            stop = done + 1 if n["credit"] >= 1 else int(rows[-1]) + 1 if len(rows) == most else scored
            rows, weights = rows[rows < stop], weights[rows < stop]
            for row in np.flatnonzero(logits[done:stop] >= explain_from) + done:
                explanations[int(row)] = self.explain(records.codes[row])
            n["seen"] += stop - done
            done = stop
            if len(rows):
                status = np.full(len(rows), UNLABELLED, np.uint8)
                self._keep(
                    Rows(
                        records.keys[rows],
                        records.clock_ms[rows],
                        status,
                        weights,
                        records.codes[rows][:, self._columns],
                    )
                )
                n["until"] -= len(rows)
                if n["until"] == 0:
                    n["until"] = max(8, int(store.size * P["turnover"] / P["rounds"]))
                    n["credit"] += 1
        return logits, explanations

    def _keep(self, rows: Rows) -> None:
        self._store.add(rows)
        if self._store.room == 0:
            rows = self._store.rows
            values, self._n["typical"] = importance(
                rows, Scorer(self._forest, np.arange(len(self._columns)))(rows.codes)
            )
            self._n["bar"] = self._store.thin(values, self._store.capacity * 9 // 10, -self._n["seen"])

    def _round(self, clock_ms: int) -> None:
        n, rows = self._n, self._store.rows
        maturity = np.searchsorted(np.sort(self._delays_ms), clock_ms - rows.times_ms, side="right") / len(
            self._delays_ms
        )
        maturity[rows.status != UNLABELLED] = 1
        cases = total(rows.weights[rows.status == CASE])
        limit = P["memory"] * self._store.capacity
        if cases > limit:
            rows.weights[:] *= 1 - maturity * (1 - limit / cases)
        n["cases"] = min(cases, limit)
        evidence = Evidence(rows.codes, rows.status, rows.weights * np.maximum(maturity, P["floor"]), n["c"])
        n["rounds"] += 1
        if n["rounds"] % P["rounds"] == 1:
            self._draft = prior_forest(evidence)
        self._draft = extend(self._draft, evidence, growth(), n["rounds"])
        if n["rounds"] % P["rounds"] == 0:
            self._use(self._draft)

    def learn(self, lesson: Lesson) -> None:
        n = self._n
        self._store.remove(lesson.key)
        self._keep(
            Rows(
                np.array([lesson.key], np.uint64),
                np.array([lesson.time_ms]),
                np.array([lesson.status], np.uint8),
                np.ones(1),
                lesson.codes[None, self._columns],
            )
        )
        if lesson.status == CASE:
            n["credit"] = min(n["credit"] + P["rounds"] / (P["regrow"] * max(n["cases"], 50)), P["rounds"])
            if not lesson.backlog:
                self._delays_ms = np.append(self._delays_ms[1:], lesson.clock_ms - lesson.time_ms)

    def forget(self, key: int) -> None:
        self._store.remove(key)

    def summary(self) -> Summary:
        forest = self._forest
        uses = np.bincount(self._columns[forest.feature[forest.in_use]], minlength=self._n["features"])
        return Summary(
            self._n["c"],
            int(forest.splits.sum()) + forest.trees,
            int(np.count_nonzero(self._store.rows.status == CASE)),
            uses.astype(float),
        )

    def state(self) -> State:
        return {
            "numbers": dict(self._n),
            "columns": self._columns,
            "delays_ms": self._delays_ms,
            "rows": list(self._store.rows),
            "draft": list(self._draft),
            "forest": list(self._forest),
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        return cls(state)
