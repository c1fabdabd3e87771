"""Which models a promotion's trial refuses."""

import numpy as np
import pytest

from ccrwatch.ingest.labels import read_labels
from ccrwatch.model.evaluation.lift import TOP, lifts, typical_rank
from ccrwatch.worker.admin.trial import Contender, judge
from ccrwatch.worker.jobs.model_files import read_model


def contender(path):
    model = read_model(path)
    return Contender(model, model.new_learner().predictor)


def test_lift_is_0_by_chance_with_or_without_ties_and_stops_growing_at_the_top():
    traffic = np.random.default_rng(0).normal(size=20_000)
    for scores in (traffic, traffic.round(), np.zeros(100)):
        assert lifts(scores, scores).mean() == pytest.approx(0, abs=0.002)
    in_the_top_tenth, beyond_all = lifts(np.array([np.quantile(traffic, 0.9), 100]), traffic)
    assert (typical_rank(in_the_top_tenth), typical_rank(beyond_all)) == pytest.approx((0.1, TOP), rel=0.01)


@pytest.mark.parametrize("records", [0, 400, 6000])
@pytest.mark.parametrize("verdicts", ["none", "a few", "true", "mistaken"])
def test_only_the_model_of_random_labels_fails_whatever_has_come_so_far(bank, records, verdicts):
    is_case = np.isin(bank.ids(), list(read_labels([bank.labels]).by_id))
    traffic, true = bank.records.codes[:records], bank.records.codes[is_case]
    cases = {
        "none": true[:0],
        "a few": true[:8],
        "true": true,
        "mistaken": bank.records.codes[~is_case][:200],
    }
    sound, thesis, random = map(contender, (bank.model, bank.model_by("thesis"), bank.random_model))
    successions = (sound, thesis), (thesis, sound), (random, sound), (random, thesis), (sound, random)
    passes = [judge(new, live, traffic, cases[verdicts]).passes for live, new in successions]
    assert passes == [True, True, True, True, False]


def test_cases_found_through_a_poor_models_alerts_do_not_keep_it_live(bank):
    sound, random, traffic = contender(bank.model), contender(bank.random_model), bank.records.codes
    is_case = np.isin(bank.ids(), list(read_labels([bank.labels]).by_id))
    alerts = np.argsort(-random.predictor.score(traffic))[:600]
    # Ordinary records stand in for the cases that the sound model misses.
    found = np.concatenate([traffic[alerts[is_case[alerts]]][:10], traffic[alerts[~is_case[alerts]]][:60]])
    assert judge(sound, random, traffic, found).passes
