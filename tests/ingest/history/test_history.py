import json
from dataclasses import replace

import numpy as np
import pytest

from ccrwatch.ingest.batch import DAY_MS, HOUR_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.history import (
    EMPTY,
    Events,
    History,
    Specification,
    Verdicts,
    hash_bytes,
    hash_integers,
    hash_texts,
)
from tests.ingest.history import twin

SPEC = Specification(("card", "shop"), "amount")
NAMES = [feature.id for feature in SPEC.features]
START_MS = 1_735_689_600_000  # a Wednesday


def stream(rows, step_ms, cards, seed=0):
    """With late events, empty cells, refunds, and verdicts that repeat and are withdrawn."""
    rng = np.random.default_rng(seed)
    times = START_MS + np.arange(rows) * step_ms
    times[1:] -= (rng.random(rows - 1) < 0.1) * rng.integers(0, 3 * HOUR_MS, rows - 1)
    amounts = rng.lognormal(3, 1, rows) * rng.choice([1, -1, 0, np.nan], rows, p=[0.85, 0.05, 0.05, 0.05])
    hashes = np.stack([rng.integers(0, cards, rows), rng.integers(0, 6, rows)]).astype(np.uint64)
    events = Events(np.arange(1, rows + 1, dtype=np.uint64), times, hashes, amounts)
    about = rng.choice(rng.choice(rows, rows // 8), rows // 4)
    labelled_at = times[about] + rng.integers(0, 60 * step_ms, len(about))
    verdicts = Verdicts(events[about], labelled_at, rng.random(len(about)) < 0.7)[np.argsort(labelled_at)]
    before = verdicts.due(times)
    return events, verdicts[: len(before)], before


def one_card(offsets_ms, first_id=1):
    rows = len(offsets_ms)
    ids = np.arange(first_id, first_id + rows, dtype=np.uint64)
    return Events(ids, START_MS + np.array(offsets_ms), np.ones((2, rows), np.uint64), np.full(rows, 10.0))


def column(events, name, *verdicts):
    return History(SPEC).update(events, *verdicts)[0][:, NAMES.index(name)]


def test_the_kernels_match_their_slow_twin():
    events, verdicts, before = stream(500, 200_000, 12)
    features, _ = History(SPEC).update(events, verdicts, before)
    assert np.isfinite(features).any(axis=0).all()
    np.testing.assert_allclose(features, twin.features(SPEC, events, verdicts, before), rtol=2e-5, atol=1e-6)


def test_cuts_and_restores_change_no_bit_while_entities_and_ids_are_forgotten():
    events, verdicts, before = stream(14_000, HOUR_MS, 3000)
    events.ids[700::50] = events.ids[600:-100:50]  # within the horizon
    events.ids[701::50] = events.ids[1:-700:50]  # beyond it
    whole = History(SPEC, resent_horizon=300)
    expected, is_resent = whole.update(events, verdicts, before)
    assert is_resent[700:702].tolist() == [True, False]
    cuts = np.sort([0, *np.random.default_rng(1).integers(0, len(events), 150), len(events)])
    history, log, parts = History(SPEC, resent_horizon=300), [], []
    for step in range(len(cuts) - 1):
        start, stop = cuts[step : step + 2]
        is_due = (start <= before) & (before < stop)
        parts.append(history.update(events[start:stop], verdicts[is_due], before[is_due] - start)[0])
        log = [*log[-8:], history.take_changes(), history.take_slice(step % 5, 5)]
        if step % 7 == 6:
            history = History(SPEC, resent_horizon=300)
            for piece in log:
                history.load(piece)
    assert np.concatenate(parts).tobytes() == expected.tobytes()
    assert history.entities["card"] < len(np.unique(events.hashes[0])) - 1


def test_withdrawing_a_case_leaves_exactly_what_the_other_cases_gave():
    events = one_card(np.arange(10) * HOUR_MS)
    given = Verdicts(events[np.array([0, 1, 2, 1])], START_MS + np.arange(3, 7) * HOUR_MS, np.arange(4) < 3)
    others = given[np.array([0, 2])]
    undone, never = (History(SPEC).update(events, v, v.due(events.times_ms))[0] for v in (given, others))
    assert undone[7:].tobytes() == never[7:].tobytes()
    assert undone[:, NAMES.index("card_cases_30d")].round().tolist() == [0, 0, 0, 0, 1, 2, 3, 2, 2, 2]


def test_no_event_sees_its_own_label():
    events = one_card([0, 1000])
    verdicts = Verdicts(events[:1], np.array([START_MS - 5]), np.array([True]))
    assert verdicts.due(events.times_ms).tolist() == [1]


@pytest.mark.parametrize(("leap_days", "strays"), [(1, 2), (30_000, 1), (30_000, 20)])
def test_events_from_the_future_count_as_now(leap_days, strays):
    offsets = np.arange(2000) * 10_000
    odd, plain = offsets.copy(), offsets.copy()
    odd[1500 : 1500 + strays] += leap_days * DAY_MS
    plain[1500 : 1500 + strays] = offsets[1499]
    assert np.array_equal(column(one_card(odd), "card_count_1h"), column(one_card(plain), "card_count_1h"))


@pytest.mark.parametrize("gap_days", [2, 400])
def test_a_real_gap_is_followed(gap_days):
    offsets = np.arange(1100) * 10_000
    offsets[1000:] += gap_days * DAY_MS
    assert column(one_card(offsets), "card_since_last")[1040:].tolist() == [10] * 60


def test_a_wrong_first_time_is_given_up():
    assert column(one_card([30_000 * DAY_MS, 0, 5000, 10_000]), "card_since_last")[-1] == 5


def test_a_resent_event_is_marked_and_counted_once():
    history = History(SPEC)
    features, is_resent = history.update(one_card([0, 0])[np.array([0, 0, 0, 1])])
    assert is_resent.tolist() == [False, True, True, False]
    assert features[-1, NAMES.index("card_count_1h")] == features[-1, NAMES.index("card_shop_count_30d")] == 1


def test_a_new_recipe_keeps_shared_entities_and_takes_the_rest_from_a_warmed_history():
    events, _, _ = stream(400, HOUR_MS, 12)
    only_cards = replace(SPEC, entities=("card",))
    old, warmed = History(only_cards), History(SPEC)
    old.update(replace(events, hashes=events.hashes[:1])[:300])
    warmed.update(events[:300])
    assert old.continued_as(SPEC)[1] == (("shop",), ("card", "shop"))
    assert old.continued_as(replace(only_cards, salt="x"))[1] == (("card",),)
    successor, empty = old.continued_as(SPEC, warmed)
    assert empty == ()
    assert successor.update(events[300:])[0].tobytes() == History(SPEC).update(events)[0][300:].tobytes()


def test_a_damaged_piece_is_refused():
    with pytest.raises(InputError, match="damaged"):
        History(SPEC).load(History(SPEC).take_changes()[:-1])


def test_hour_and_weekday_are_the_zones():
    events = replace(one_card([0, 181 * DAY_MS]), hashes=np.zeros((0, 2), np.uint64))
    assert History(Specification(zone="America/New_York")).update(events)[0].tolist() == [[19, 1], [20, 0]]


def test_a_value_has_one_hash_however_it_is_given():
    hashes = hash_texts(["123", " 123.0 ", "0123", "", None, "123.00"])
    assert (
        hashes[0] == hashes[1] == hash_integers(np.array([123]))[0] == hash_bytes(np.array([b"123"], "S9"))[0]
    )
    assert len({hashes[0], hashes[2], hashes[5], hash_texts(["123"], salt="x")[0]}) == 4
    assert hashes[3] == hashes[4] == EMPTY


def test_a_specification_comes_back_from_json_and_refuses_another_version():
    stored = json.loads(json.dumps(SPEC.to_dict()))
    assert Specification.from_dict(stored) == SPEC
    with pytest.raises(InputError, match="version 99"):
        Specification.from_dict(stored | {"version": 99})


def test_features_are_said_with_their_real_values():
    features = dict(zip(NAMES, SPEC.features, strict=True))
    assert features["card_over_usual"].say(9.02, 480) == "amount 480, 9 times this card's usual"
    assert features["shop_cases_7d"].say(2.8) == "3 confirmed cases for this shop lately"
    assert features["card_since_last"].say(np.nan) == "no earlier event of this card"
    assert len({feature.say(3.0, 5.0) for feature in SPEC.features}) == len(NAMES)
