import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from scipy.special import expit

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.model.core.learner import Lesson, Records
from ccrwatch.model.core.objective import CASE, CLEARED, UNLABELLED
from ccrwatch.model.learners.logistic.fitting import fit
from ccrwatch.model.learners.logistic.learner import TRAFFIC_ROWS, VERDICT_ROWS, FeatureLearner
from ccrwatch.model.learners.logistic.memory import Memory, Rows
from ccrwatch.model.learners.logistic.update import label_chances, newton_step, rank_for_memory
from ccrwatch.model.scoring.fitted import pack_learner, unpack_learner
from tests.model.search.world import RECIPE, draw_codes, file_of, history_of, label, values_of

FORMULAS = ("ratio(amount, income)", "cumulative(balance, 80)", "onehot(country, [203])")
OLD, NEW = (0.4, 2.0, 0.0), (0.4, 0.0, 2.0)
C, DELAY_DAYS, A_DAY, START_MS = 0.8, 5, 2000, 30 * DAY_MS


def stream(days, weights, seed):
    rng = np.random.default_rng(seed)
    codes = draw_codes(days * A_DAY, 5, rng)
    logits = -5.5 + np.array(weights) @ [values_of(text, codes) for text in FORMULAS]
    return codes, logits, label(logits, C, rng)


PROBE, PROBE_LOGITS, _ = stream(5, OLD, 99)
RISKY = PROBE[PROBE_LOGITS.argmax()]


@cache
def packed(sampled):
    codes, _, labelled = stream(30, OLD, 0)
    history = history_of(codes, labelled, sampled, label_delay_ms=DELAY_DAYS * DAY_MS)
    return pack_learner(fit(history, file_of(*FORMULAS), RECIPE.name, None, 0))


def fitted(sampled=1.0):
    return unpack_learner(packed(sampled))


def live(learner, codes, labelled, delay_days=DELAY_DAYS, shards=1):
    """The learner is one of `shards`: it sees that share of the records, and every label."""
    keys, clock_ms = (
        np.arange(len(codes), dtype=np.uint64),
        START_MS + np.arange(len(codes)) * (DAY_MS // A_DAY),
    )
    for end in range(500, len(codes) + 1, 500):
        rows = np.arange(end - 500, end, shards)
        learner.step(Records(keys[rows], clock_ms[rows], codes[rows]), shards, np.inf)
        due = np.arange(end - 500, end) - delay_days * A_DAY
        for row in due[(due >= 0) & labelled[due.clip(0)]].tolist():
            learner.learn(
                Lesson(row, CASE, "", int(clock_ms[row]), codes[row], int(clock_ms[end - 1]), False)
            )
    return learner


def lesson(key, status=CASE, backlog=False, codes=RISKY):
    return Lesson(key, status, "", START_MS - DELAY_DAYS * DAY_MS, codes, START_MS, backlog)


def calibration(learner, codes=PROBE, logits=PROBE_LOGITS):
    return expit(learner.score(codes)).sum() / expit(logits).sum()


@pytest.mark.parametrize("sampled", [1.0, 0.05])
def test_a_fit_gives_probabilities_in_the_real_stream(sampled):
    assert calibration(fitted(sampled)) == pytest.approx(1, abs=0.1)
    assert np.abs(fitted(sampled).score(PROBE) - PROBE_LOGITS).mean() < 0.15


@pytest.mark.parametrize(("days", "delay_days", "shards"), [(4, 5, 1), (90, 5, 1), (90, 0, 1), (90, 5, 10)])
def test_it_stays_calibrated_whenever_labels_come_and_among_shards(days, delay_days, shards):
    codes, _, labelled = stream(days, OLD, 1)
    learner = live(fitted(), codes, labelled, delay_days, shards)
    assert calibration(learner) == pytest.approx(1, abs=0.1)
    top = PROBE_LOGITS > -2
    assert calibration(learner, PROBE[top], PROBE_LOGITS[top]) == pytest.approx(1, abs=0.15)


def test_its_weights_follow_a_drift():
    codes, logits, labelled = stream(120, NEW, 2)
    assert np.abs(fitted().score(codes) - logits).mean() > 0.4
    assert np.abs(live(fitted(), codes, labelled).score(codes) - logits).mean() < 0.15


def test_a_case_raises_a_score_a_cleared_record_lowers_it_and_forgetting_undoes_either():
    untouched = fitted().score(RISKY[None])[0]
    codes, _, labelled = stream(1, OLD, 3)
    expected = live(fitted(), codes, labelled).score(RISKY[None])
    for status, direction in ((CASE, 1), (CLEARED, -1)):
        learner = fitted()
        learner.learn(lesson(2**63 + 1, status))
        assert direction * (learner.score(RISKY[None])[0] - untouched) > 0.002
        learner.forget(2**63 + 1)
        assert learner.summary().stored_cases == 0
        assert live(learner, codes, labelled).score(RISKY[None]) == pytest.approx(expected, abs=1e-4)


def test_a_backlog_moves_nothing_at_once_and_later_teaches_a_pattern_but_not_a_rate():
    learner, (old_codes, _, old_labels) = fitted(), stream(60, NEW, 4)
    for row in np.flatnonzero(old_labels).tolist():
        learner.learn(lesson(10**9 + row, backlog=True, codes=old_codes[row]))
    assert (learner.score(PROBE) == fitted().score(PROBE)).all()
    codes, _, labelled = stream(4, NEW, 5)
    live(learner, codes, labelled)
    assert calibration(learner) == pytest.approx(calibration(fitted()), abs=0.05)
    assert learner.state()["weights"][3] > fitted().state()["weights"][3] + 0.2


def test_its_state_is_bounded():
    codes, _, labelled = stream(10, OLD, 6)
    learner = live(fitted(), codes, labelled)
    for key in range(VERDICT_ROWS + 500):
        learner.learn(lesson(10**9 + key, codes=codes[key]))
    state = learner.state()
    assert TRAFFIC_ROWS * 0.8 < len(state["traffic"]["rows"][0]) < TRAFFIC_ROWS
    assert VERDICT_ROWS * 0.8 < learner.summary().stored_cases < VERDICT_ROWS


def test_no_cut_or_restore_changes_a_bit_even_once_the_memory_is_full():
    codes = stream(6, OLD, 7)[0]
    records = Records(
        np.arange(len(codes), dtype=np.uint64), START_MS + np.arange(len(codes)) * 400_000, codes
    )
    whole, pieces, logits = fitted(), fitted(), []
    expected = whole.step(records, 3.0, np.inf)[0]
    for rows in np.split(np.arange(len(codes)), [1, 2, 63, 64, 4000, 4096, 4097, 9999]):
        logits.append(pieces.step(Records._make(column[rows] for column in records), 3.0, np.inf)[0])
        pieces = unpack_learner(pack_learner(pieces))
    assert (np.concatenate(logits) == expected).all()
    assert pack_learner(pieces) == pack_learner(whole)


def test_a_score_is_explained_by_formula():
    learner = fitted()
    explanation = learner.explain(RISKY)
    assert learner.formulas == ("amount / income", "balance ≥ 80", "country is FR")
    assert explanation.formula_values.tolist() == [values_of(text, RISKY[None])[0] for text in FORMULAS]
    assert explanation.base + explanation.contributions.sum() == pytest.approx(learner.score(RISKY[None])[0])
    assert explanation.contributions.argmax() == 5


@pytest.mark.parametrize(
    ("formulas", "recipe", "cause"),
    [
        (FORMULAS, "other", "made for recipe"),
        ((), RECIPE.name, "no features"),
        (["F0009"], RECIPE.name, "only 5 slots"),
    ],
)
def test_a_file_that_does_not_suit_the_history_is_refused(formulas, recipe, cause):
    codes, _, labelled = stream(1, OLD, 0)
    with pytest.raises(InputError, match=cause):
        fit(history_of(codes, labelled), file_of(*formulas), recipe, None, 0)


def test_a_state_whose_parts_do_not_fit_is_refused():
    with pytest.raises(ValueError, match="do not fit"):
        FeatureLearner.restore(fitted().state() | {"weights": np.zeros(2)})


def test_the_learner_imports_no_offline_library():
    script = "import sys, model.features.learner; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"sklearn", "polars", "jinja2", "matplotlib", "scipy.stats"} & set(loaded)


def rows_of(inputs, status, backlog, priorities=None, importances=None):
    count, ones = len(inputs), np.ones(len(inputs))
    marks = np.resize(status, count).astype(np.int8), np.resize(backlog, count)
    ranks = (ones, ones) if priorities is None else (importances, priorities)
    return Rows(np.arange(count, dtype=np.uint64), np.arange(count), *marks, ones, *ranks, inputs)


def test_the_memory_gives_unbiased_sums():
    logits = np.random.default_rng(0).normal(-5, 2, 200_000)
    importances, priorities = rank_for_memory(logits, 0.02, 1.0, 0)
    assert importances == pytest.approx(expit(logits) + 0.02)
    memory = Memory(4096, 1)
    memory.offer(
        rows_of(expit(logits)[:, None].astype(np.float32), UNLABELLED, False, priorities, importances)
    )
    assert memory.weights.sum() == pytest.approx(200_000, rel=0.05)
    assert memory.weights @ memory.rows.inputs[:, 0] == pytest.approx(expit(logits).sum(), rel=0.05)


def test_a_newton_step_is_the_one_that_numpy_gives():
    rng = np.random.default_rng(0)
    x, y = (rng.normal(size=(count, 4)).astype(np.float32) for count in (300, 40))
    traffic = rows_of(x, [UNLABELLED] * 9 + [CASE], False)
    verdicts = rows_of(y, [CASE, CASE, CLEARED], [False, True])
    weights, anchor, precision = rng.normal(size=4) / 3, rng.normal(size=4), np.eye(4) + 0.1
    masses, delays_ms = rng.uniform(1, 5, 300), np.array([10, 100, 200])
    chances = label_chances(traffic.times_ms, 300, delays_ms, C)
    assert chances == pytest.approx(C * (300 - traffic.times_ms[:, None] >= delays_ms).mean(axis=1))
    f, g, is_case = expit(x @ weights), expit(y @ weights), verdicts.status == CASE
    unlabelled = masses * (traffic.status == UNLABELLED) * chances * f * (1 - f) / (1 - chances * f)
    made_up = masses * f * (1 - f) * (is_case & verdicts.backlog).sum() / (masses @ f)
    slope = (is_case - g) @ y - (unlabelled + made_up) @ x - precision @ (weights - anchor)
    information = precision + y.T * g * (1 - g) @ y + x.T * (unlabelled * (1 - f) + made_up) @ x
    step = newton_step(weights, anchor, precision, traffic, masses, chances, verdicts, np.ones(40))
    assert step == pytest.approx(np.linalg.solve(information, slope))
