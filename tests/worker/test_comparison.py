"""The live model against its shadow, from their alerts and the verdicts."""

import math

import numpy as np
import pytest

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.verdict import Finding, Verdict
from ccrwatch.model.scoring.policy import Policy
from ccrwatch.worker.admin.comparison import compare
from ccrwatch.worker.admin.model_words import comparison_findings, comparison_heading
from ccrwatch.worker.kafka.messages.shadow import Pick, Picks, parse_picks


def pick(key, live=None, shadow=None, amount=None, entity=0, day=0):
    return Pick(key, day * DAY_MS + 1, amount, entity, live, shadow)


def compared(picks, cases, **others):
    findings = dict.fromkeys(cases, Finding.CASE) | others
    verdicts = {key: Verdict(key, finding, "", 0, 1, None) for key, finding in findings.items()}
    return compare(picks, verdicts, Policy().day, (["old"], ["new"]))


def test_the_side_with_more_reviews_gives_up_its_lowest_but_none_that_a_rule_asked_for():
    picks = [
        pick("both", 0.9, 0.9, amount=100),
        pick("live", 0.8, amount=-30),
        pick("cleared", 0.7, amount=5),
        pick("by rule", shadow=math.inf, amount=1000),
        pick("withdrawn", shadow=0.5, amount=7),
        pick("lowest", shadow=0.1, amount=9000),
    ]
    cases = ["both", "live", "by rule", "lowest", "missed by both"]
    found = compared(picks, cases, cleared=Finding.CLEARED, withdrawn=Finding.WITHDRAWN)
    assert (found.reviews, found.known_cases) == (3, 5)
    assert found.live == (["old"], 3, 2, 130, 1, 0)
    assert found.shadow == (["new"], 4, 2, 1100, 1, 1)
    assert (found.more_cases["value"], found.more_money["value"]) == (0, 970)
    assert "The shadow raised 4 reviews, so its lowest 1 are left out." in comparison_findings(found)


def test_a_flood_on_one_card_is_one_review_a_day_and_one_piece_of_evidence():
    flood = [pick(f"flood{n}", shadow=0.9, entity=7, day=n % 2) for n in range(60)]
    found = compared([*flood, pick("a", 0.5), pick("b", 0.5)], [each.id for each in flood])
    assert (found.shadow.raised, found.shadow.cases, found.more_money) == (2, 60, None)
    assert found.more_cases["low"] < 0 < found.more_cases["value"]


@pytest.mark.parametrize(("live_alone", "shadow_alone"), [(0.1, 0.1), (0.05, 0.3), (0.02, 0.0)])
def test_the_interval_covers_the_true_difference(live_alone, shadow_alone):
    random, cases, covered = np.random.default_rng(0), 60, []
    fillers = [pick(f"live{n}", 0.1) for n in range(cases)] + [
        pick(f"shadow{n}", shadow=0.1) for n in range(cases)
    ]
    for _ in range(300):
        kinds = random.choice(3, cases, p=[live_alone, shadow_alone, 1 - live_alone - shadow_alone])
        picks = [
            pick(str(n), None if kind == 1 else 0.9, None if kind == 0 else 0.9, random.lognormal(0, 0.8))
            for n, kind in enumerate(kinds)
        ]
        found, true = compared(picks + fillers, map(str, range(cases))), cases * (shadow_alone - live_alone)
        pairs = (found.more_cases, true), (found.more_money, true * math.exp(0.32))
        covered.append([each["low"] <= value <= each["high"] for each, value in pairs])
    assert np.mean(covered, axis=0).min() >= 0.93


def test_with_no_alert_yet_it_says_so():
    found = compared([], ["case"])
    assert (found.reviews, found.known_cases) == (0, 0)
    assert "Neither model has raised an alert" in comparison_heading(found)
    assert "no difference to measure" in next(comparison_findings(found))


def test_picks_come_back_from_their_message_and_anything_else_is_passed_over():
    picks = Picks(3, "abc", [pick("a", math.inf, None, 2.5, 2**64 - 1)])
    assert parse_picks(picks.message().value) == picks
    assert [parse_picks(value) for value in (None, b"", b"junk", b"\x94\x01\x02\x03\x04")] == [None] * 4
