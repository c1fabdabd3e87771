from dataclasses import replace

import numpy as np
import pytest
from scipy import special

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.model.core.envelope import seal, unseal
from ccrwatch.model.core.learner import Lesson, restore_learner
from ccrwatch.model.core.objective import CASE, CLEARED
from ccrwatch.model.learners.thesis.features import ALPHABET, LETTER_OF
from ccrwatch.worker.jobs.thesis import fit_thesis
from tests.model.teaching import catch_up, every_record, feed
from tests.model.thesis.histories import draw_labels, history_of, saturating
from tests.model.thesis.reference import CATEGORIES, Reference

VARIANTS = [{}, {"link": "probit"}, {"ball": "l2"}, {"score": "unlabelled"}, {"top": 5}]


def any_codes(records, features=12, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (records, features), dtype=np.uint8)


def fitted(c=None, features=12, records=3000, **options):
    codes = any_codes(records, features)
    stream = draw_labels(codes, np.where(codes[:, 0] > 250, 0.9, 0.01), 0.9, np.random.default_rng(1))
    return fit_thesis("thesis", history_of(stream), c, 0, {"radius": 6.0, "passes": 1} | options)[0]


def observed(learner, codes):
    learner.observe(every_record(codes))
    return catch_up(learner, DAY_MS)


def lesson(key, codes, status=CASE, backlog=False):
    return Lesson(2**63 + int(key), status, "", 0, codes, 0, backlog)


def sealed(learner):
    return seal("learner", learner.state())


def copy_of(learner):
    return restore_learner("thesis", unseal("learner", sealed(learner)))


def run_live(learner, stream, days=40, delay_days=5):
    """The scores, and the share of the last records that was sampled."""
    parts, logits = np.array_split(np.arange(len(stream.f)), 400), []
    lag = delay_days * len(parts) // days
    for index, rows in enumerate(parts):
        times_ms = rows * DAY_MS * days // len(stream.f)
        scored, sampled = feed(learner, rows.astype(np.uint64), times_ms, stream.codes[rows])
        logits.append(scored)
        due = parts[index - lag] if index >= lag else rows[:0]
        for row in due[stream.labelled[due]]:
            learner.learn(lesson(row, stream.codes[row]))
    return special.expit(np.concatenate(logits)), sampled / len(rows)


def test_every_code_has_the_letter_of_the_thesis_and_spare_codes_have_their_own():
    assert "".join(ALPHABET[letter] for letter in LETTER_OF) == CATEGORIES


@pytest.mark.parametrize("options", [{}, {"skip_below": 0}, {"link": "probit"}, {"top": 5}])
def test_the_step_matches_the_numpy_version(options):
    learner, codes = fitted(0.8, **options), any_codes(400, seed=2)
    reference = Reference(learner.model)
    expected = reference.step(codes)
    assert observed(learner, codes[:-1]).predictor.score(codes[-1:]) == pytest.approx(expected[-1:], abs=1e-7)
    observed(learner, codes[-1:])
    assert learner.model.parameters.theta == pytest.approx(reference.theta[1:], abs=1e-7)


@pytest.mark.parametrize(("ball", "power"), [("l1", 1), ("l2", 2)])
def test_theta_is_in_the_ball_after_every_record(ball, power):
    learner, norms = fitted(ball=ball, radius=2.0), []
    for row in any_codes(200, seed=3):
        observed(learner, row[None])
        norms.append((np.abs(learner.model.parameters.theta) ** power).sum())
    assert max(norms) == pytest.approx(2.0, abs=1e-9)


@pytest.mark.parametrize("options", VARIANTS)
def test_explanations_add_up_to_the_logit_also_when_it_is_shrunk(options):
    predictor, codes = fitted(**options).predictor, any_codes(100, seed=5)
    predictor = replace(predictor, settings=predictor.settings._replace(shrinkage=0.6))
    totals = [each.base + each.contributions.sum() for each in map(predictor.explain, codes)]
    assert totals == pytest.approx(predictor.score(codes))


def test_the_score_can_be_the_chance_that_an_unlabelled_record_is_a_case():
    codes = any_codes(50, seed=6)
    f = special.expit(fitted(0.7).predictor.score(codes))
    hidden = special.expit(copy_of(fitted(0.7, score="unlabelled")).predictor.score(codes))
    assert hidden == pytest.approx(0.3 * f / (1 - 0.7 * f))


def test_a_case_raises_its_score_a_cleared_record_lowers_it_and_a_backlog_moves_nothing():
    learner, codes = fitted(radius=50.0), any_codes(1, seed=7)
    before, after = learner.predictor.score(codes)[0], {}
    for status in (CASE, CLEARED):
        for backlog in (False, True):
            taught = copy_of(learner)
            taught.learn(lesson(1, codes[0], status, backlog))
            after[status, backlog] = catch_up(taught, 0).predictor.score(codes)[0]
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
        observed(learner, any_codes(50_000, seed=9))
    assert kept.predictor.score(codes) > forgetful.predictor.score(codes) + 2


def test_with_every_case_withdrawn_the_model_stays_as_it_is():
    learner, codes = fitted(), any_codes(500, seed=10)
    for key in learner.state()["replay"]["keys"]:
        learner.forget(int(key))
    before = learner.predictor.score(codes)
    assert np.array_equal(observed(copy_of(learner), codes).predictor.score(codes), before)


@pytest.mark.parametrize(("days", "delay_days", "most_sampled"), [(80, 0, 1), (80, 5, 1), (2, 0, 0.05)])
def test_scores_stay_calibrated_with_late_labels_and_in_heavy_traffic(days, delay_days, most_sampled):
    def stream(records, seed):
        rng = np.random.default_rng(seed)
        codes = np.clip(rng.normal(80, 25, (records, 4)), 1, 200).astype(np.uint8)
        return draw_labels(codes, special.expit(0.2 * (codes[:, 0] - 140.0)), 0.8, rng)

    history = history_of(stream(50_000, 0), label_delay_ms=delay_days * DAY_MS + DAY_MS // 100)
    learner = fit_thesis("thesis", history, 0.8, 0, {"radius": 20.0, "passes": 4})[0]
    live = stream(640_000 if days > 2 else 2_000_000, 1)
    (scores, sampled), f = run_live(learner, live, days, delay_days), live.f
    assert sampled <= most_sampled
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
    before = np.median(special.expit(learner.predictor.score(new)))
    scores, _ = run_live(learner, draw_labels(codes, f, 0.9, np.random.default_rng(0)))
    assert before < 0.05 < 0.12 < np.median(scores[codes[:, 3] == 205][-50:])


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
