import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from scipy.special import expit

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.model.core.learner import Lesson
from ccrwatch.model.core.objective import CASE, CLEARED, UNLABELLED
from ccrwatch.model.learners.logistic.fitting import fit
from ccrwatch.model.learners.logistic.learner import TRAFFIC_ROWS, VERDICT_ROWS, FeatureLearner
from ccrwatch.model.learners.logistic.update import StoredInputs, newton_step
from ccrwatch.model.scoring.fitted import pack_learner, unpack_learner
from tests.model.search.world import RECIPE, draw_codes, file_of, history_of, label, values_of
from tests.model.teaching import catch_up, feed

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


def live(learner, codes, labelled, delay_days=DELAY_DAYS):
    keys = np.arange(len(codes), dtype=np.uint64)
    clock_ms = START_MS + np.arange(len(codes)) * (DAY_MS // A_DAY)
    for end in range(500, len(codes) + 1, 500):
        rows, now_ms = np.arange(end - 500, end), int(clock_ms[end - 1])
        feed(learner, keys[rows], clock_ms[rows], codes[rows])
        due = rows - delay_days * A_DAY
        for row in due[(due >= 0) & labelled[due.clip(0)]].tolist():
            learner.learn(Lesson(row, CASE, "", int(clock_ms[row]), codes[row], now_ms, False))
        catch_up(learner, now_ms)
    return learner


def lesson(key, status=CASE, backlog=False, codes=RISKY):
    return Lesson(key, status, "", START_MS - DELAY_DAYS * DAY_MS, codes, START_MS, backlog)


def calibration(learner, codes=PROBE, logits=PROBE_LOGITS):
    return expit(learner.predictor.score(codes)).sum() / expit(logits).sum()


@pytest.mark.parametrize("sampled", [1.0, 0.05])
def test_a_fit_gives_probabilities_in_the_real_stream(sampled):
    assert calibration(fitted(sampled)) == pytest.approx(1, abs=0.1)
    assert np.abs(fitted(sampled).predictor.score(PROBE) - PROBE_LOGITS).mean() < 0.15


@pytest.mark.parametrize(("days", "delay_days"), [(4, 5), (90, 5), (90, 0)])
def test_it_stays_calibrated_whenever_labels_come(days, delay_days):
    codes, _, labelled = stream(days, OLD, 1)
    learner = live(fitted(), codes, labelled, delay_days)
    assert calibration(learner) == pytest.approx(1, abs=0.1)
    top = PROBE_LOGITS > -2
    assert calibration(learner, PROBE[top], PROBE_LOGITS[top]) == pytest.approx(1, abs=0.15)


def test_its_weights_follow_a_drift():
    codes, logits, labelled = stream(120, NEW, 2)
    assert np.abs(fitted().predictor.score(codes) - logits).mean() > 0.4
    assert np.abs(live(fitted(), codes, labelled).predictor.score(codes) - logits).mean() < 0.15


def test_a_case_raises_a_score_a_cleared_record_lowers_it_and_forgetting_undoes_either():
    untouched = fitted().predictor.score(RISKY[None])[0]
    codes, _, labelled = stream(1, OLD, 3)
    expected = live(fitted(), codes, labelled).predictor.score(RISKY[None])
    for status, direction in ((CASE, 1), (CLEARED, -1)):
        learner = fitted()
        learner.learn(lesson(2**63 + 1, status))
        catch_up(learner, START_MS)
        assert direction * (learner.predictor.score(RISKY[None])[0] - untouched) > 0.002
        learner.forget(2**63 + 1)
        assert learner.summary().stored_cases == 0
        assert live(learner, codes, labelled).predictor.score(RISKY[None]) == pytest.approx(
            expected, abs=1e-4
        )


def test_a_backlog_moves_nothing_at_once_and_later_teaches_a_pattern_but_not_a_rate():
    learner, (old_codes, _, old_labels) = fitted(), stream(60, NEW, 4)
    for row in np.flatnonzero(old_labels).tolist():
        learner.learn(lesson(10**9 + row, backlog=True, codes=old_codes[row]))
    assert (learner.predictor.score(PROBE) == fitted().predictor.score(PROBE)).all()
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
    assert TRAFFIC_ROWS * 0.8 < len(state["traffic"]["keys"]) < TRAFFIC_ROWS
    assert VERDICT_ROWS * 0.8 < learner.summary().stored_cases < VERDICT_ROWS


def test_the_sample_is_a_small_part_of_heavy_traffic():
    learner, codes, sampled = fitted(), stream(10, OLD, 7)[0], []
    for part in range(50):
        keys = np.arange(part * len(codes), (part + 1) * len(codes))
        sampled.append(feed(learner, keys.astype(np.uint64), START_MS + keys * 10, codes)[1])
    assert 0 < sampled[-1] < 0.01 * len(codes)
    assert learner.state()["traffic"]["weights"].sum() == pytest.approx(50 * len(codes), rel=0.03)


def test_a_score_is_explained_by_formula():
    learner = fitted()
    explanation = learner.predictor.explain(RISKY)
    assert learner.predictor.formulas == ("amount / income", "balance ≥ 80", "country is FR")
    assert explanation.formula_values.tolist() == [values_of(text, RISKY[None])[0] for text in FORMULAS]
    assert explanation.base + explanation.contributions.sum() == pytest.approx(
        learner.predictor.score(RISKY[None])[0]
    )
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
    script = "import sys, ccrwatch.model.learners.logistic.learner; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"sklearn", "polars", "jinja2", "matplotlib", "scipy.stats"} & set(loaded)


def test_a_newton_step_is_the_one_that_numpy_gives():
    rng = np.random.default_rng(0)
    x, y = (rng.normal(size=(count, 4)).astype(np.float32) for count in (300, 40))
    traffic = StoredInputs(x, np.resize(np.uint8([UNLABELLED] * 9 + [CASE]), 300), rng.uniform(1, 5, 300))
    status = np.resize(np.uint8([CASE, CASE, CLEARED]), 40)
    verdicts, backlog = (
        StoredInputs(y[rows], status[rows], np.ones(20)) for rows in (slice(20), slice(20, 40))
    )
    weights, anchor, precision = rng.normal(size=4) / 3, rng.normal(size=4), np.eye(4) + 0.1
    counts, chances = traffic.counts, rng.uniform(0, C, 300)
    f, g, is_case = expit(x @ weights), expit(y @ weights), status == CASE
    unlabelled = counts * (traffic.status == UNLABELLED) * chances * f * (1 - f) / (1 - chances * f)
    made_up = counts * f * (1 - f) * is_case[20:].sum() / (counts @ f)
    slope = (is_case - g) @ y - (unlabelled + made_up) @ x - precision @ (weights - anchor)
    information = precision + y.T * g * (1 - g) @ y + x.T * (unlabelled * (1 - f) + made_up) @ x
    step = newton_step(weights, anchor, precision, chances, traffic, verdicts, backlog)
    assert step == pytest.approx(np.linalg.solve(information, slope))
