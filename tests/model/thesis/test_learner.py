import numpy as np
import pytest
from scipy import special

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.model.core.envelope import seal, unseal
from ccrwatch.model.core.learner import Lesson, Records, restore_learner
from ccrwatch.model.core.objective import CASE, CLEARED
from ccrwatch.model.learners.thesis.features import ALPHABET, LETTER_OF
from ccrwatch.worker.jobs.thesis import fit_thesis
from tests.model.thesis.histories import draw_labels, history_of, saturating
from tests.model.thesis.reference import CATEGORIES, Reference

VARIANTS = [{}, {"link": "probit"}, {"ball": "l2"}, {"score": "unlabelled"}, {"top": 5}]


def any_codes(records, features=12, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (records, features), dtype=np.uint8)


def fitted(c=None, features=12, records=3000, **options):
    codes = any_codes(records, features)
    stream = draw_labels(codes, np.where(codes[:, 0] > 250, 0.9, 0.01), 0.9, np.random.default_rng(1))
    return fit_thesis("thesis", history_of(stream), c, 0, {"radius": 6.0, "passes": 1} | options)[0]


def records_of(codes, clock_ms=0):
    return Records(np.zeros(len(codes), np.uint64), np.zeros(len(codes), np.int64) + clock_ms, codes)


def lesson(key, codes, status=CASE, backlog=False):
    return Lesson(2**63 + int(key), status, "", 0, codes, 0, backlog)


def sealed(learner):
    return seal("learner", learner.state())


def copy_of(learner):
    return restore_learner("thesis", unseal("learner", sealed(learner)))


def run_live(learner, stream, days=40, delay_days=5, partitions=1):
    """One shard's view: its share of the records, and every label, late. Returns its rows and scores."""
    by_day, rows, logits = np.split(np.arange(len(stream.f)), days), [], []
    for day, today in enumerate(by_day):
        rows.append(today[::partitions])
        records = records_of(stream.codes[rows[-1]], rows[-1] * DAY_MS // len(today))
        logits.append(learner.step(records, partitions, np.inf)[0])
        due = by_day[day - delay_days] if day >= delay_days else today[:0]
        for row in due[stream.labelled[due]]:
            learner.learn(lesson(row, stream.codes[row]))
    return np.concatenate(rows), special.expit(np.concatenate(logits))


def test_every_code_has_the_letter_of_the_thesis_and_spare_codes_have_their_own():
    assert "".join(ALPHABET[letter] for letter in LETTER_OF) == CATEGORIES


@pytest.mark.parametrize("options", [{}, {"skip_below": 0}, {"link": "probit"}, {"top": 5}])
def test_the_step_matches_the_numpy_version(options):
    learner, codes = fitted(0.8, **options), any_codes(400, seed=2)
    reference = Reference(learner.model)
    assert learner.step(records_of(codes), 1, np.inf)[0] == pytest.approx(reference.step(codes), abs=1e-7)
    assert learner.model.parameters.theta == pytest.approx(reference.theta[1:], abs=1e-7)


@pytest.mark.parametrize(("ball", "power"), [("l1", 1), ("l2", 2)])
def test_theta_is_in_the_ball_after_every_record(ball, power):
    learner, norms = fitted(ball=ball, radius=2.0), []
    for row in any_codes(200, seed=3):
        learner.step(records_of(row[None]), 1, np.inf)
        norms.append((np.abs(learner.model.parameters.theta) ** power).sum())
    assert max(norms) == pytest.approx(2.0, abs=1e-9)


@pytest.mark.parametrize("options", VARIANTS)
def test_batch_cuts_restores_and_explanations_change_no_bit(options):
    whole, codes, clock_ms = fitted(**options), any_codes(600, seed=4), np.arange(600) * DAY_MS // 100
    cut, logits = copy_of(whole), []
    for rows in np.split(np.arange(600), [1, 1, 17, 300, 301]):
        cut = copy_of(cut)
        logits.append(cut.step(records_of(codes[rows], clock_ms[rows]), 3, -4.0)[0])
    assert np.array_equal(np.concatenate(logits), whole.step(records_of(codes, clock_ms), 3, np.inf)[0])
    assert sealed(cut) == sealed(whole)


@pytest.mark.parametrize("options", VARIANTS)
def test_explanations_add_up_to_the_logit_also_when_it_is_shrunk(options):
    learner = fitted(**options)
    learner.model = learner.model._replace(settings=learner.model.settings._replace(shrinkage=0.6))
    logits, explanations = learner.step(records_of(any_codes(100, seed=5)), 1, -np.inf)
    assert [each.base + each.contributions.sum() for each in explanations.values()] == pytest.approx(logits)


def test_the_score_can_be_the_chance_that_an_unlabelled_record_is_a_case():
    codes = any_codes(50, seed=6)
    f = special.expit(fitted(0.7).score(codes))
    hidden = special.expit(copy_of(fitted(0.7, score="unlabelled")).score(codes))
    assert hidden == pytest.approx(0.3 * f / (1 - 0.7 * f))


def test_a_case_raises_its_score_a_cleared_record_lowers_it_and_a_backlog_moves_nothing():
    learner, codes = fitted(radius=50.0), any_codes(1, seed=7)
    before, after = learner.score(codes)[0], {}
    for status in (CASE, CLEARED):
        for backlog in (False, True):
            taught = copy_of(learner)
            taught.learn(lesson(1, codes[0], status, backlog))
            after[status, backlog] = taught.score(codes)[0]
    assert after[CLEARED, False] < before < after[CASE, False]
    assert after[CLEARED, True] == before == after[CASE, True]


def test_a_backlog_case_is_replayed_until_it_is_forgotten():
    kept, codes = fitted(radius=60.0), np.full((1, 12), 204, np.uint8)
    untaught = copy_of(kept)
    kept.learn(lesson(1, codes[0], backlog=True))
    forgetful = copy_of(kept)
    forgetful.forget(2**63 + 1)
    assert sealed(forgetful) == sealed(untaught)
    for learner in (kept, forgetful):
        learner.step(records_of(any_codes(50_000, seed=9)), 1, np.inf)
    assert kept.score(codes) > forgetful.score(codes) + 2


def test_with_every_case_withdrawn_the_model_stays_as_it_is():
    learner, codes = fitted(), any_codes(500, seed=10)
    for key in learner.state()["replay"]["keys"]:
        learner.forget(int(key))
    before = learner.score(codes)
    assert np.array_equal(copy_of(learner).step(records_of(codes), 1, np.inf)[0], before)


@pytest.mark.parametrize(("partitions", "delay_days"), [(1, 0), (1, 5), (12, 5)])
def test_scores_stay_calibrated_with_late_labels_and_many_partitions(partitions, delay_days):
    def stream(records, seed):
        rng = np.random.default_rng(seed)
        codes = np.clip(rng.normal(80, 25, (records, 4)), 1, 200).astype(np.uint8)
        return draw_labels(codes, special.expit(0.2 * (codes[:, 0] - 140.0)), 0.8, rng)

    history = history_of(stream(50_000, 0), label_delay_ms=delay_days * DAY_MS + DAY_MS // 2)
    learner = fit_thesis("thesis", history, 0.8, 0, {"radius": 20.0, "passes": 4})[0]
    live = stream(600_000, 1)
    rows, scores = run_live(learner, live, delay_days=delay_days, partitions=partitions)
    f = live.f[rows]
    assert scores.sum() == pytest.approx(f.sum(), rel=0.1)
    assert scores[f > 0.5].mean() == pytest.approx(f[f > 0.5].mean(), abs=0.07)


def test_late_cases_do_not_drag_a_learned_c_down():
    learner = fit_thesis(
        "thesis", history_of(saturating(20_000, 0.9, 0), label_delay_ms=5 * DAY_MS), None, 0, {"radius": 30.0}
    )[0]
    run_live(learner, saturating(100_000, 0.9, 1))
    assert learner.summary().c == pytest.approx(0.9, abs=0.06)


def test_a_new_type_of_case_is_learned_from_its_labels():
    learner, codes = fitted(radius=12.0), any_codes(80_000, seed=11)
    f = np.where((codes[:, 0] > 250) | (codes[:, 3] == 205), 0.9, 0.01)
    new = codes[codes[:, 3] == 205]
    before = np.median(special.expit(learner.score(new)))
    run_live(learner, draw_labels(codes, f, 0.9, np.random.default_rng(0)))
    assert before < 0.05 < 0.25 < np.median(special.expit(learner.score(new)))


def test_the_state_stays_small_however_many_verdicts_come():
    learner = fitted(features=1523, records=300, ball="l2")
    for key, row in enumerate(any_codes(5000, 1523, seed=12)):
        learner.learn(lesson(key, row))
    assert 1000 < learner.summary().stored_cases < 5000
    assert len(sealed(learner)) < 3_400_000


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state.pop("theta"),
        lambda state: state.update(squares=state["squares"][:-1]),
        lambda state: state.update(support=state["support"] + 1000),
        lambda state: state.update(features=3),
        lambda state: state["replay"].update(rows=state["replay"]["rows"][:, :2]),
    ],
)
def test_a_state_whose_arrays_do_not_fit_is_refused(damage):
    state = fitted().state()
    damage(state)
    with pytest.raises(ValueError, match="thesis learner"):
        restore_learner("thesis", state)
