import numpy as np
import pytest

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.reports.scorecard.cut_off import CutOffPolicy, cut_off
from ccrwatch.worker.reports.scorecard.groups import Grouping, Spans

POINTS = np.arange(400.0, 500)
IS_CASE = np.isin(POINTS, [420, 480, 495, 498, 499])


def test_a_condition_has_the_textbook_weight_of_evidence_and_information_value():
    values = np.repeat([0.0, 0, 1, 1], [8000, 400, 2000, 600])
    is_case = np.repeat([False, True, False, True], [8000, 400, 2000, 600])
    no, yes = Grouping.of(values).describe(
        Spans(values, values), is_case, np.where(is_case, 1.0, 10), 30 * values, True
    )
    assert (yes.label, yes.records, yes.cases, yes.points, no.points) == ("yes", 20_600, 600, 30, 0)
    assert (no.weight_of_evidence, yes.weight_of_evidence) == pytest.approx(
        np.log([0.4 / 0.8, 0.6 / 0.2]), abs=1e-3
    )
    assert no.information_value + yes.information_value == pytest.approx(0.4 * np.log(6), abs=1e-3)


def test_the_flat_ends_of_a_ramp_are_groups_of_their_own():
    values = np.linspace(-1, 2, 3001).clip(0, 1)
    groups = Grouping.of(values).describe(Spans(values, values), values > 0.9, np.ones(3001), values, False)
    assert (groups[0].label, groups[-1].label, len(groups)) == ("0", "1", 6)
    assert sum(group.records for group in groups) == 3001


@pytest.mark.parametrize(
    ("policy", "points", "flagged", "caught"),
    [
        ("flag=5%", 495, 0.05, 0.6),
        ("Catch = 0.8", 480, 0.2, 0.8),
        ("cost=4", 460, 0.4, 0.8),
        ("flag=0.1%", 499.1, 0, 0),
    ],
)
def test_a_policy_places_the_cut_off(policy, points, flagged, caught):
    found = cut_off(CutOffPolicy.parse(policy), POINTS, IS_CASE, np.ones(100))
    assert (found.points, found.flagged_share, found.caught_share) == pytest.approx((points, flagged, caught))


@pytest.mark.parametrize("text", ["5%", "flag=5", "catch=", "cost=-1", "cost=nan", "luck=1"])
def test_a_policy_that_means_nothing_is_refused(text):
    with pytest.raises(InputError, match="not a policy"):
        CutOffPolicy.parse(text)
