"""What verdicts do to the default learner."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import expit

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.model.core.envelope import seal, unseal
from ccrwatch.model.core.learner import Lesson
from ccrwatch.model.core.objective import CASE, CLEARED
from ccrwatch.model.core.statistics import StatisticsBuilder
from ccrwatch.model.core.training import Examples, TrainingSet
from ccrwatch.model.learners.boosted.fitting import fit
from ccrwatch.model.learners.boosted.learner import BoostedLearner
from tests.model.teaching import catch_up, feed
from tests.worker.released.samples import FOLDER

RECORDS_A_DAY, C = 10_000, 0.8


class Records(NamedTuple):
    keys: np.ndarray
    times_ms: np.ndarray
    codes: np.ndarray


class World:
    """One record in 200 is a case, and most cases are high on features 0 and 1."""

    def __init__(self, features=100):
        self.rng, self.features, self.count = np.random.default_rng(0), features, 0
        self.traits, self.labelled_share = (0, 1), C

    def ordinary(self, count):
        return self.rng.integers(1, 201, (count, self.features), np.uint8)

    def with_traits(self, count, traits=(0, 1)):
        codes = self.ordinary(count)
        codes[:, list(traits)] = self.rng.integers(185, 201, (count, len(traits)))
        return codes

    def records(self, count):
        """With which of them are cases, and which of those get a label."""
        numbers, codes = np.arange(self.count, self.count + count), self.ordinary(count)
        self.count += count
        is_case = self.rng.random(count) < 0.005
        is_typical = is_case & (self.rng.random(count) < 0.9)
        codes[is_typical] = self.with_traits(is_typical.sum(), self.traits)
        records = Records(numbers.astype(np.uint64), numbers * (DAY_MS // RECORDS_A_DAY), codes)
        return records, is_case, is_case & (self.rng.random(count) < self.labelled_share)

    def fitted(self, count=40_000, delay_ms=0, labels_until_ms=None):
        records, _, labelled = self.records(count)
        arrivals_ms = records.times_ms + delay_ms * (0.5 + records.keys % 101 / 100)
        is_late = labelled & (labels_until_ms is not None and arrivals_ms > labels_until_ms)
        self.late, labelled = Records._make(column[is_late] for column in records), labelled & ~is_late
        builder = StatisticsBuilder(self.features)
        builder.add(records.codes)
        examples = Examples(*records, labelled.astype(np.int8), np.zeros(count, "S2"))
        figures = count, int(labelled.sum()), 0, self.now_ms, 1.0, delay_ms
        history = TrainingSet(
            lambda: iter([examples]), builder.build(), *figures, labels_until_ms=labels_until_ms
        )
        return fit(history, C)

    @property
    def now_ms(self):
        return self.count * (DAY_MS // RECORDS_A_DAY)

    def teach(self, learner, codes, status=CASE):
        """Verdicts on records of this moment. Returns their keys."""
        keys = self.rng.integers(2**40, 2**60, len(codes)).tolist()
        for key, row in zip(keys, codes, strict=True):
            learner.learn(Lesson(key, status, "", self.now_ms, row, self.now_ms, False))
        return keys

    def live(self, learner, days, delay_days=0):
        """Labels come each quarter of a day. Returns each record's score, and whether it was a case."""
        waiting, scores, truth = [], [], []
        for _ in range(4 * days):
            records, is_case, labelled = self.records(RECORDS_A_DAY // 4)
            scores.append(expit(feed(learner, *records)[0]))
            truth.append(is_case)
            waiting.append(Records._make(column[labelled] for column in records))
            if len(waiting) > 4 * delay_days:
                for key, time_ms, codes in zip(*waiting.pop(0), strict=True):
                    learner.learn(Lesson(int(key), CASE, "", int(time_ms), codes, self.now_ms, False))
        return np.concatenate(scores), np.concatenate(truth)


def caught(world, learner, traits):
    """The share of such records that outscore 98% of the traffic."""
    threshold = np.quantile(learner.predictor.score(world.ordinary(20_000)), 0.98)
    return np.mean(learner.predictor.score(world.with_traits(500, traits)) > threshold)


@pytest.mark.parametrize("delay_days", [0, 5])
def test_scores_add_up_to_the_true_cases_however_late_the_labels_are(delay_days):
    world = World()
    scores, is_case = world.live(world.fitted(delay_ms=delay_days * DAY_MS), 30, delay_days)
    scores, is_case = scores[-100_000:], is_case[-100_000:]
    top = np.argsort(-scores)[:1000]
    assert scores.sum() == pytest.approx(is_case.sum(), rel=0.2)
    assert scores[top].sum() == pytest.approx(is_case[top].sum(), rel=0.2)
    assert is_case[top].sum() > 0.7 * is_case.sum()


def test_ten_labels_teach_a_new_type_and_withdrawing_them_unteaches_it():
    world, new_type = World(), (10, 20, 30, 40)
    learner = world.fitted()
    assert caught(world, learner, new_type) < 0.1
    cases_before = learner.summary().stored_cases
    keys = world.teach(learner, world.with_traits(10, new_type))
    catch_up(learner, world.now_ms)
    assert caught(world, learner, new_type) > 0.8
    assert caught(world, learner, (0, 1)) > 0.9

    for key in keys:
        learner.forget(key)
    assert learner.summary().stored_cases <= cases_before
    assert not np.isin(learner.state()["memory"]["rows"]["keys"], np.array(keys, np.uint64)).any()
    world.live(learner, 10)
    assert caught(world, learner, new_type) < 0.1


def test_cleared_alerts_lower_the_scores_of_records_like_them_at_once():
    world = World()
    learner, alike, unlike = world.fitted(), world.with_traits(500), world.ordinary(500)
    alike_before, unlike_before = learner.predictor.score(alike), learner.predictor.score(unlike)
    world.teach(learner, world.with_traits(10), CLEARED)
    fall = alike_before - learner.predictor.score(alike)
    assert (fall > 0).all()
    assert np.median(unlike_before - learner.predictor.score(unlike)) < np.median(fall)


def test_many_cleared_alerts_outweigh_the_old_cases_like_them():
    world = World()
    learner, alike = world.fitted(), world.with_traits(500, (0, 1, 2))
    before = expit(learner.predictor.score(alike)).mean()
    world.teach(learner, world.with_traits(200, (0, 1, 2)), CLEARED)
    world.live(learner, 1)
    assert expit(learner.predictor.score(alike)).mean() < before / 2
    assert caught(world, learner, (0, 1)) > 0.9


def test_the_state_stays_under_13_mb_at_1523_features_as_verdicts_pile_up():
    world = World(1523)
    learner = world.fitted(5000)
    for _ in range(4):
        world.teach(learner, world.rng.integers(256, size=(1000, 1523), dtype=np.uint8))
        sealed = seal("snapshot", learner.state())
        assert 7_000_000 < len(sealed) < 13_000_000
    codes = world.ordinary(100)
    assert (
        BoostedLearner.restore(unseal("snapshot", sealed)).predictor.score(codes)
        == learner.predictor.score(codes)
    ).all()


def test_six_labels_teach_a_new_type_without_a_refit():
    world, new_type = World(), (10, 20, 30, 40)
    learner = world.fitted()
    usual = world.with_traits(100)
    before = learner.predictor.score(usual)
    for count in (2, 4):  # with no traffic in between
        world.teach(learner, world.with_traits(count, new_type))
        catch_up(learner, world.now_ms)
    assert caught(world, learner, new_type) > 0.8
    assert np.mean(learner.predictor.score(usual) == before) > 0.95


def test_missed_cases_with_nothing_in_common_change_no_score():
    world = World()
    learner = world.fitted()
    before = learner.predictor
    world.teach(learner, world.ordinary(7))
    assert catch_up(learner, world.now_ms).predictor is before


def test_the_past_is_forgotten_when_the_signal_moves():
    world = World()
    learner = world.fitted()
    world.traits, old_type = (2, 3), world.with_traits(500)
    before = expit(learner.predictor.score(old_type)).mean()
    world.live(learner, 3)
    assert caught(world, learner, (2, 3)) > 0.9
    assert expit(learner.predictor.score(old_type)).mean() < before / 5


def test_the_past_is_kept_through_a_pause_in_labelling_and_a_flood_of_a_new_type():
    world = World()
    learner = world.fitted()
    world.labelled_share = 0
    world.live(learner, 2)
    world.labelled_share = C
    for _ in range(6):
        world.teach(learner, world.with_traits(100, (10, 20, 30, 40)))
        world.live(learner, 1)
    rows = learner.state()["memory"]["rows"]
    assert rows["weights"][rows["status"] == CASE].min() >= 1
    assert caught(world, learner, (0, 1)) > 0.9


def test_labels_that_had_not_come_by_the_fit_bias_no_score_before_or_after_they_do():
    world, delay_ms = World(), 3 * DAY_MS
    learner = world.fitted(60_000, delay_ms, labels_until_ms=6 * DAY_MS)
    records, is_case, _ = World().records(200_000)

    def scores_over_cases():
        return expit(learner.predictor.score(records.codes)).sum() / is_case.sum()

    assert scores_over_cases() == pytest.approx(1, abs=0.25)
    for key, time_ms, codes in zip(*world.late, strict=True):
        learner.learn(Lesson(int(key), CASE, "", int(time_ms), codes, int(time_ms) + delay_ms, True))
    catch_up(learner, world.now_ms + delay_ms * 3 // 2)
    assert scores_over_cases() == pytest.approx(1, abs=0.25)


def test_a_burst_of_verdicts_earns_one_refit():
    world = World()
    learner = world.fitted()
    world.teach(learner, world.with_traits(5000))
    slices = 0
    while learner.work(world.now_ms):
        slices += 1
    assert 7 <= slices <= 8


def test_a_released_snapshot_keeps_its_trees_and_every_stored_record():
    old = unseal("snapshot", (FOLDER / "0.1.0" / "default.snapshot").read_bytes())["shard"]["learner"][
        "state"
    ]
    new = BoostedLearner.restore(old).state()
    assert (new["model"]["forest"]["value"] == old["forest"]["value"]).all()
    for name, column in old["memory"]["rows"].items():
        kept = new["memory"]["rows"][name]
        assert len(column) > 1000
        assert (kept[:, : column.shape[1]] if name == "codes" else kept).tolist() == column.tolist()


def test_a_flood_of_high_scores_is_corrected_before_any_label_on_it_is_due():
    world = World()
    learner, flood = world.fitted(delay_ms=5 * DAY_MS), world.with_traits(500, (0, 1, 2))
    before = expit(learner.predictor.score(flood)).mean()
    for _ in range(12):
        records, _, _ = world.records(RECORDS_A_DAY // 4)
        feed(learner, *records._replace(codes=world.with_traits(len(records.keys), (0, 1, 2))))
    assert expit(learner.predictor.score(flood)).mean() < before / 5


@pytest.mark.parametrize("count", [2, 3, 30])
def test_a_tiny_history_of_one_moment_gives_finite_scores_and_goes_on_learning(count):
    world = World()
    codes, status = world.ordinary(count), (np.arange(count) == 0).astype(np.int8)
    builder = StatisticsBuilder(world.features)
    builder.add(codes)
    examples = Examples(
        np.arange(count, dtype=np.uint64), np.zeros(count, np.int64), codes, status, np.zeros(count, "S2")
    )
    history = TrainingSet(
        lambda: iter([examples]), builder.build(), count, 1, 0, 0, 1.0, DAY_MS, labels_until_ms=0
    )
    learner = fit(history, C)
    scores, _ = world.live(learner, 3, delay_days=1)
    assert np.isfinite(scores).all()
    assert caught(world, learner, (0, 1)) > 0.9
