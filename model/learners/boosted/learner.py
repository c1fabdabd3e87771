"""The default learner: a forest that scores, and its successor, which grows a little at a time.

Records and verdicts go into a bounded memory and earn rounds of boosting on it. When the draft
that those rounds build is whole, it takes over. Between two drafts, a scout patches the forest
for a new type of case, and a cleared record lowers its own leaves.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import ClassVar, Self

import numpy as np

from ccrwatch.ingest.jit import Bytes, Floats, Ints
from ccrwatch.model.core.arithmetic import exp, sigmoid
from ccrwatch.model.core.learner import Explanation, Lesson, Predictor, Records, Samples, State, Summary
from ccrwatch.model.core.objective import CASE, UNLABELLED, logit_gradient
from ccrwatch.model.learners.boosted import calibration
from ccrwatch.model.learners.boosted.importance import admit
from ccrwatch.model.learners.boosted.memory import Memory
from ccrwatch.model.learners.boosted.predictor import BoostedPredictor
from ccrwatch.model.learners.boosted.rounds import GROWTH, ROUNDS, base_rate_forest, extend, round_seed
from ccrwatch.model.learners.boosted.scouting import missed_below, scout
from ccrwatch.model.learners.boosted.trees.forest import Forest, Scorer, blank_forest, join, trace
from ccrwatch.model.sampling.rule import SamplingRule
from ccrwatch.model.sampling.store import Rows

# A draft is earned by this share more cases, or by this share of the store in new records.
_NEW_CASES_PER_DRAFT = 0.08
_NEW_ROWS_PER_DRAFT = 0.5
_LEAST_CASES_PER_DRAFT = 8.0
_LEAST_ROWS_PER_ROUND = 64
_DRAFTS_PER_TRIAL = 8  # the last of them only measures calibration

_RECORDS_BETWEEN_SCOUTS = 2048  # of the whole group
_SCORED_AHEAD = 2048  # records whose scores are wasted, at most, when the forest changes


@dataclass
class Progress:
    """Counts that fix when work is done, so that it never depends on batches or a clock."""

    seed: int
    settled_trees: int  # the forest's first trees; the rest are a scout's patch
    cases: float  # in memory at the last round
    records: int = 0
    rounds: int = 0
    scouts: int = 0
    rounds_due: float = 0.0
    rows_until_round: int = _LEAST_ROWS_PER_ROUND
    scout_wanted: bool = False
    next_scout_record: int = 0


@dataclass(frozen=True)
class Setting:
    """What `fit` fixes."""

    c: float
    features: int
    history_end_ms: int


class BoostedLearner:
    kind: ClassVar[str] = "boosted"
    predictor_class: ClassVar[type[Predictor]] = BoostedPredictor

    def __init__(
        self,
        setting: Setting,
        columns: Ints,
        memory: Memory,
        forest: Forest,
        draft: Forest,
        tests: Floats,
        progress: Progress,
    ) -> None:
        """Trees and memory number the features by their place in `columns`. `tests` is for calibration."""
        self._setting, self._columns, self._memory = setting, columns, memory
        self._draft, self._tests, self._progress = draft, tests, progress
        self._use(forest)

    @property
    def predictor(self) -> BoostedPredictor:
        if self._predictor is None:
            forest = self._forest._replace(value=self._forest.value.copy())  # verdicts change the values
            self._predictor = BoostedPredictor(forest, self._columns, self._setting.features)
        return self._predictor

    @property
    def sampling_rule(self) -> SamplingRule:
        return SamplingRule(float(self._memory.typical), float(self._memory.bar))

    def observe(self, samples: Samples) -> None:
        memory, progress = self._memory, self._progress
        status, codes = np.full(len(samples.keys), UNLABELLED, np.uint8), samples.codes.take(self._columns, 1)
        rows = Rows(samples.keys, samples.times_ms, status, samples.weights, codes)
        while len(rows.keys):
            count = min(memory.store.room, progress.rows_until_round, len(rows.keys))
            memory.add(rows.take(slice(count)), self._forest, int(rows.times_ms[count - 1]))
            rows = rows.take(slice(count, None))
            progress.rows_until_round -= count
            if not progress.rows_until_round:
                per_round = int(memory.store.size * _NEW_ROWS_PER_DRAFT / ROUNDS)
                progress.rows_until_round = max(per_round, _LEAST_ROWS_PER_ROUND)
                progress.rounds_due = min(progress.rounds_due + 1, float(ROUNDS))
        progress.records += int(samples.weights.astype(np.int64).sum())

    def work(self, clock_ms: int) -> bool:
        progress = self._progress
        if progress.rounds_due >= 1:
            self._round(clock_ms)
        elif progress.scout_wanted and progress.records >= progress.next_scout_record:
            self._scout(clock_ms)
            progress.next_scout_record = progress.records + _RECORDS_BETWEEN_SCOUTS
        else:
            return False
        return True

    @property
    def formulas(self) -> tuple[str, ...]:
        return ()

    def score(self, codes: Bytes) -> Floats:
        if codes.shape[1] < self._setting.features:
            raise ValueError(f"records have {codes.shape[1]} features, not {self._setting.features}")
        return self._scorer(codes)

    def explain(self, codes: Bytes) -> Explanation:
        base, contributions, _ = self._trace(codes)
        return Explanation(base, self._by_feature(contributions), np.zeros(0))

    def step(
        self, records: Records, weight: float, explain_from: float
    ) -> tuple[Floats, dict[int, Explanation]]:
        logits, explanations = np.empty(len(records.keys)), {}
        done = scored = 0
        while done < len(logits):
            forest = self._forest
            self._work(int(records.clock_ms[done]), weight)
            if scored == done or self._forest is not forest:
                scored = min(done + _SCORED_AHEAD, len(logits))
                logits[done:scored] = self.score(records.codes[done:scored])
            stop = self._remember(
                records, logits, done, min(scored, done + self._records_until_work()), weight
            )
            for row in done + np.flatnonzero(logits[done:stop] >= explain_from):
                explanations[int(row)] = self.explain(records.codes[row])
            done = stop
        return logits, explanations

    def learn(self, lesson: Lesson) -> None:
        memory, progress = self._memory, self._progress
        logit = float(self._scorer(lesson.codes[None])[0])
        gradient = logit_gradient(lesson.status, sigmoid(logit), self._setting.c)
        memory.store.remove(lesson.key, UNLABELLED)  # the verdict replaces the record's unlabelled term
        if lesson.status == CASE:
            if not lesson.backlog:
                memory.note_delay(lesson.clock_ms - lesson.time_ms)
            elif lesson.time_ms > self._setting.history_end_ms:
                memory.assume_traffic_for_a_case()
            progress.scout_wanted |= exp(logit) < missed_below(memory.typical)
        elif not lesson.backlog:
            self._descend(lesson.codes, gradient)
        news = 1.0 if lesson.status == CASE else gradient
        per_draft = max(_NEW_CASES_PER_DRAFT * progress.cases, _LEAST_CASES_PER_DRAFT)
        progress.rounds_due = min(progress.rounds_due + news * ROUNDS / per_draft, float(ROUNDS))
        row = Rows(
            np.array([lesson.key], np.uint64),
            np.array([min(lesson.time_ms, lesson.clock_ms)]),
            np.array([lesson.status], np.uint8),
            np.ones(1),
            lesson.codes[None, self._columns],
        )
        memory.add(row, self._forest, lesson.clock_ms)

    def forget(self, key: int) -> None:
        self._memory.store.remove(key, CASE)
        self._progress.scout_wanted |= self._is_patched

    def summary(self) -> Summary:
        forest, rows = self._forest, self._memory.store.rows
        importance = np.zeros(len(self._columns))
        cases = np.flatnonzero(rows.status == CASE)
        leaves, sampled = np.empty(forest.trees, np.int64), cases[:: len(cases) // 256 + 1]
        for row in sampled:  # how far each feature moves a case's logit, on the mean
            contributions = np.zeros(len(importance))
            trace(forest, rows.codes[row], contributions, leaves)
            importance += np.abs(contributions) / len(sampled)
        weights = int(forest.splits.sum()) + forest.trees
        return Summary(self._setting.c, weights, len(cases), self._by_feature(importance))

    def state(self) -> State:
        return {
            "setting": asdict(self._setting),
            "columns": self._columns,
            "memory": self._memory.state(),
            "forest": self._forest._asdict(),
            "draft": self._draft._asdict(),
            "tests": self._tests,
            "progress": asdict(self._progress),
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        try:
            setting, columns = Setting(**state["setting"]), state["columns"]
            if columns.dtype != np.int64 or ((columns < 0) | (columns >= setting.features)).any():
                raise ValueError("it uses a feature that records do not have")
            forest, draft = Forest(**state["forest"]), Forest(**state["draft"])
            forest.check(len(columns))
            draft.check(len(columns))
            tests = state["tests"]
            if (tests.shape, tests.dtype) != (calibration.SHAPE, np.float64) or not (tests >= 0).all():
                raise ValueError("its calibration has counts that cannot exist")
            memory, progress = Memory.restore(state["memory"], len(columns)), Progress(**state["progress"])
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"it is not a boosted learner's state: {error}") from error
        return cls(setting, columns, memory, forest, draft, tests, progress)

    @property
    def _is_patched(self) -> bool:
        return self._forest.trees > self._progress.settled_trees

    def _use(self, forest: Forest) -> None:
        self._forest, self._scorer = forest, Scorer(forest, self._columns)
        self._predictor: BoostedPredictor | None = None

    def _by_feature(self, by_column: Floats) -> Floats:
        values = np.zeros(self._setting.features)
        values[self._columns] = by_column
        return values

    def _trace(self, codes: Bytes) -> tuple[float, Floats, Ints]:
        contributions, leaves = np.zeros(len(self._columns)), np.empty(self._forest.trees, np.int64)
        return trace(self._forest, codes[self._columns], contributions, leaves), contributions, leaves

    def _descend(self, codes: Bytes, gradient: float) -> None:
        """One Newton step on the record's leaves, shared between the trees."""
        forest = self._forest
        reached = np.arange(forest.trees), self._trace(codes)[2]
        forest.value[reached] -= gradient / forest.trees / forest.support[reached].astype(np.float64)
        self._predictor = None

    def _records_until_work(self) -> int:
        progress = self._progress
        if progress.rounds_due >= 1:
            return 1
        return (
            max(progress.next_scout_record - progress.records, 1) if progress.scout_wanted else _SCORED_AHEAD
        )

    def _remember(self, records: Records, logits: Floats, start: int, stop: int, weight: float) -> int:
        """Offer records to the memory until it is full or a round is earned. Returns where it stopped."""
        memory, progress = self._memory, self._progress
        most = min(memory.store.room, progress.rows_until_round)
        seed = round_seed(progress.seed) - 2**62 + progress.records
        rows, weights = admit(logits[start:stop], float(weight), memory.typical, memory.bar, seed, most)
        if len(rows):
            rows += start
            stop = int(rows[-1]) + 1 if len(rows) == most else stop
            status, codes = (
                np.full(len(rows), UNLABELLED, np.uint8),
                records.codes[rows].take(self._columns, 1),
            )
            new = Rows(records.keys[rows], records.clock_ms[rows], status, weights, codes)
            memory.add(new, self._forest, int(new.times_ms[-1]))
            progress.rows_until_round -= len(rows)
            if not progress.rows_until_round:
                per_round = int(memory.store.size * _NEW_ROWS_PER_DRAFT / ROUNDS)
                progress.rows_until_round = max(per_round, _LEAST_ROWS_PER_ROUND)
                progress.rounds_due += 1
        progress.records += stop - start
        return stop

    def _work(self, clock_ms: int, weight: float) -> None:
        """Before a record is scored: one round and one scout at most."""
        progress = self._progress
        if progress.rounds_due >= 1:
            self._round(clock_ms)
        if progress.scout_wanted and progress.records >= progress.next_scout_record:
            self._scout(clock_ms)
            progress.next_scout_record = progress.records + int(_RECORDS_BETWEEN_SCOUTS / weight) + 1

    def _round(self, clock_ms: int) -> None:
        progress, everything = self._progress, self._memory.evidence(self._setting.c, clock_ms)
        trial, place = divmod(progress.rounds // ROUNDS, _DRAFTS_PER_TRIAL)
        is_trial = place == _DRAFTS_PER_TRIAL - 1
        left_out = calibration.fold(self._memory.store.rows.keys, trial) & is_trial
        evidence = calibration.leaving_out(everything, left_out)
        draft = self._draft if self._draft.trees else base_rate_forest(evidence)
        self._draft = draft = extend(draft, evidence, GROWTH, self._next_seed())
        progress.rounds += 1
        progress.rounds_due -= not is_trial  # a trial must not delay the next real draft
        progress.cases = self._memory.cases
        progress.scout_wanted |= self._is_patched  # its values follow the records that it has raised
        if progress.rounds % ROUNDS:
            return
        self._draft = blank_forest(0)
        if is_trial:
            calibration.note_test(self._tests, draft, everything, left_out)
        else:
            self._use(calibration.calibrated(draft, self._tests, self._setting.c))
            progress.settled_trees = draft.trees
            progress.scout_wanted, progress.next_scout_record = True, progress.records

    def _scout(self, clock_ms: int) -> None:
        """Replace the patch."""
        memory, progress = self._memory, self._progress
        settled = self._forest.take(slice(progress.settled_trees))
        evidence = memory.evidence(self._setting.c, clock_ms)
        patch = scout(settled, evidence, memory.store.rows.times_ms, memory.typical, self._next_seed())
        progress.scouts += 1
        progress.scout_wanted = False
        if patch.trees or self._is_patched:
            self._use(join(settled, patch))

    def _next_seed(self) -> int:
        return round_seed(self._progress.seed + self._progress.rounds + self._progress.scouts)
