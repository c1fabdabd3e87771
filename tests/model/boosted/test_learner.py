"""What verdicts do to the default learner."""

import numpy as np
import pytest
from scipy.special import expit

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.model.core.envelope import seal, unseal
from ccrwatch.model.core.learner import Lesson, Records
from ccrwatch.model.core.objective import CASE, CLEARED
from ccrwatch.model.core.statistics import StatisticsBuilder
from ccrwatch.model.core.training import Examples, TrainingSet
from ccrwatch.model.learners.boosted.fitting import fit
from ccrwatch.model.learners.boosted.learner import BoostedLearner

RECORDS_A_DAY, C = 10_000, 0.8


class World:
    """One record in 200 is a case, and most cases are high on features 0 and 1."""

    def __init__(self, features=100):
        self.rng, self.features, self.count = np.random.default_rng(0), features, 0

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
        codes[is_typical] = self.with_traits(is_typical.sum())
        records = Records(numbers.astype(np.uint64), numbers * (DAY_MS // RECORDS_A_DAY), codes)
        return records, is_case, is_case & (self.rng.random(count) < C)

    def fitted(self, count=40_000, delay_ms=0):
        records, _, labelled = self.records(count)
        builder = StatisticsBuilder(self.features)
        builder.add(records.codes)
        examples = Examples(*records, labelled.astype(np.int8), np.zeros(count, "S2"))
        figures = count, int(labelled.sum()), 0, self.now_ms, 1.0, delay_ms
        return fit(TrainingSet(lambda: iter([examples]), builder.build(), *figures), C)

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
            scores.append(expit(learner.step(records, 1.0, np.inf)[0]))
            truth.append(is_case)
            waiting.append(Records._make(column[labelled] for column in records))
            if len(waiting) > 4 * delay_days:
                for key, time_ms, codes in zip(*waiting.pop(0), strict=True):
                    learner.learn(Lesson(int(key), CASE, "", int(time_ms), codes, self.now_ms, False))
        return np.concatenate(scores), np.concatenate(truth)


def caught(world, learner, traits):
    """The share of such records that outscore 98% of the traffic."""
    threshold = np.quantile(learner.score(world.ordinary(20_000)), 0.98)
    return np.mean(learner.score(world.with_traits(500, traits)) > threshold)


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
    learner.step(world.records(10)[0], 1.0, np.inf)
    assert caught(world, learner, new_type) > 0.6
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
    alike_before, unlike_before = learner.score(alike), learner.score(unlike)
    world.teach(learner, world.with_traits(10), CLEARED)
    fall = alike_before - learner.score(alike)
    assert (fall > 0).all()
    assert np.median(unlike_before - learner.score(unlike)) < np.median(fall)


def test_many_cleared_alerts_outweigh_the_old_cases_like_them():
    world = World()
    learner, alike = world.fitted(), world.with_traits(500, (0, 1, 2))
    before = expit(learner.score(alike)).mean()
    world.teach(learner, world.with_traits(200, (0, 1, 2)), CLEARED)
    world.live(learner, 1)
    assert expit(learner.score(alike)).mean() < before / 2
    assert caught(world, learner, (0, 1)) > 0.9


def test_the_state_stays_under_4_mb_at_1523_features_as_verdicts_pile_up():
    world = World(1523)
    learner = world.fitted(5000)
    for _ in range(6):
        world.teach(learner, world.rng.integers(256, size=(1000, 1523), dtype=np.uint8))
        sealed = seal("snapshot", learner.state())
        assert 2_000_000 < len(sealed) < 4_000_000
    codes = world.ordinary(100)
    assert (BoostedLearner.restore(unseal("snapshot", sealed)).score(codes) == learner.score(codes)).all()
