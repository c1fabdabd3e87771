import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score

from ccrwatch.ingest.batch import DAY_MS, HOUR_MS
from ccrwatch.ingest.simulator import NEW_TYPE, OLD_TYPES, Part, Simulation, population
from tests.ingest.samples import contents

SIMULATION = Simulation(records=40_000, features=100, case_rate=0.01)


@pytest.fixture(scope="module")
def whole():
    return Part.join(SIMULATION.parts())


def test_any_range_gives_the_same_records_and_another_seed_does_not(whole):
    part = Part.join(SIMULATION.parts(2000, 5000))
    assert contents([part.batch]) == contents([whole.batch[2000:5000]])
    assert [row + 2000 for row, _ in part.truth] == [row for row, _ in whole.truth if 2000 <= row < 5000]
    assert not set(next(Simulation(seed=1, features=3).parts()).batch.ids) & set(whole.batch.ids)


def test_the_stream_looks_like_a_banks(whole):
    batch = whole.batch
    assert len(set(batch.ids)) == SIMULATION.records
    assert (np.diff(batch.times_ms) >= 0).all()
    hourly = np.bincount(batch.times_ms % DAY_MS // HOUR_MS)
    assert hourly[12] > 5 * hourly[3]
    varying = batch.codes[:, batch.codes.std(axis=0) > 0]
    assert 0 < varying.shape[1] < SIMULATION.features
    correlations = np.triu(np.corrcoef(varying.T), 1)
    assert (correlations > 0.9999).any()
    assert ((correlations > 0.3) & (correlations < 0.99)).any()
    assert {0, 201, 252, 253, 254, 255} <= set(np.unique(batch.codes))


def test_some_cases_are_labelled_late_and_one_type_comes_only_in_the_live_part(whole):
    assert len(whole.labels) / len(whole.truth) == pytest.approx(0.7, abs=0.07)
    assert all(verdict.labelled_at_ms >= verdict.time_ms + DAY_MS for _, verdict in whole.labels)
    assert all((verdict.codes == whole.batch.codes[row]).all() for row, verdict in whole.truth)
    types_before = {
        verdict.case_type for row, verdict in whole.truth if row < SIMULATION.new_type_from_record
    }
    assert types_before == set(OLD_TYPES)
    assert NEW_TYPE in {verdict.case_type for _, verdict in whole.labels}


def test_cases_are_learnable_but_not_trivial(whole):
    is_case = np.isin(np.arange(SIMULATION.records), [row for row, _ in whole.truth])
    codes = whole.batch.codes
    trees = HistGradientBoostingClassifier(max_iter=40, l2_regularization=1, early_stopping=False)
    scores = trees.fit(codes[::2], is_case[::2]).decision_function(codes[1::2])
    assert 0.3 < average_precision_score(is_case[1::2], scores) < 0.95


def test_the_kernel_matches_numpy():
    wheels, features, *_ = population.make_population(60)
    noise = np.random.default_rng(0).integers(0, 1 << 16, (20, 32 + 60), np.uint16)
    shape, group, spread, source = features.T.astype(int)
    angles = (noise[:, group] + noise[:, 32 + source] * spread // 65536) % wheels.shape[1]
    assert (population._spin(wheels, features, noise) == wheels[shape, angles]).all()
