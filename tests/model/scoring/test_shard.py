from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.verdict import Finding, Verdict
from ccrwatch.model.scoring.event_time import QUORUM, WINDOW, EventTime
from ccrwatch.model.scoring.ledger import HORIZON, Ledger
from ccrwatch.model.scoring.shard import NonFiniteError, Shard
from ccrwatch.worker.jobs.model_files import read_model
from tests.model.scoring.driving import Queue


class Listener:
    """A learner that only notes what it is told."""

    def __init__(self, logit=-5.0):
        self.logit, self.heard = logit, []

    def score(self, codes):
        return np.full(len(codes), self.logit)

    def step(self, records, weight, explain_from):
        self.weight = weight
        return self.score(records.codes), {}

    def learn(self, lesson):
        self.heard.append(lesson)

    def forget(self, key):
        self.heard.append("forget")


@pytest.fixture
def shard(bank):
    return replace(Shard.start(read_model(bank.model), 1), learner=Listener())


def verdict_on(bank, row, finding=Finding.CASE, delay_ms=DAY_MS):
    time_ms = int(bank.records.times_ms[row])
    return Verdict(bank.ids()[row], finding, "N9", time_ms + delay_ms, time_ms, bank.records.codes[row])


@given(st.lists(st.integers(0, 40), min_size=1, max_size=120), st.integers(1, 120))
def test_event_time_is_the_median_of_the_latest_timestamps(times, cut):
    windows = [sorted(times[max(end - WINDOW, 0) : end]) for end in range(1, len(times) + 1)]
    expected = [each[(len(each) - 1) // 2] if len(each) >= QUORUM else -1 for each in windows]
    clock, times = EventTime(-1), np.array(times)
    assert clock.ahead(times).tolist() == expected
    assert [
        now for part in (times[:cut], times[cut:]) if len(part) for now in clock.advance(part)
    ] == expected


def test_a_verdict_waits_for_event_time_even_among_records_from_the_future(shard, bank):
    batch = bank.records[:3000]
    times_ms = batch.times_ms.copy()
    times_ms[[0, *range(100, 110)]] += 1000 * DAY_MS
    queue = Queue([verdict := verdict_on(bank, 50)])
    shard.step(replace(batch, times_ms=times_ms), queue)
    assert queue.rows == [np.searchsorted(batch.times_ms, verdict.labelled_at_ms) + WINDOW // 2 + 1]


def test_a_label_with_no_delay_still_comes_after_records_of_the_same_moment(shard, bank):
    batch = bank.records[:200]
    moment = int(batch.times_ms[0])
    batch = replace(batch, times_ms=moment + np.arange(200) // 100)
    queue = Queue([verdict_on(bank, 99)._replace(time_ms=moment, labelled_at_ms=moment)])
    shard.step(batch, queue)
    assert queue.rows[0] > 99


def test_the_latest_verdict_stands_and_a_withdrawal_needs_only_the_id(shard, bank):
    shard.step(bank.records[:500])
    case = verdict_on(bank, 100)
    withdrawal = Verdict(case.id, Finding.WITHDRAWN, "", 0, 0, None)
    for verdict in (case, case, case._replace(finding=Finding.CLEARED), withdrawal, withdrawal, case):
        shard.apply(verdict)
    heard = [each if each == "forget" else each.status for each in shard.learner.heard]
    assert heard == ["forget", 1, "forget", 2, "forget", "forget", 1]


def test_a_verdict_that_the_fit_used_is_not_learned_again(shard, bank):
    with bank.labels.open() as table:
        first_id = table.readlines()[1].split(",")[0]
    shard.apply(verdict_on(bank, 0)._replace(id=first_id))
    assert shard.learner.heard == []


def test_only_cases_from_before_the_learners_first_record_are_backlog(shard, bank):
    shard.step(bank.records[1000:2000])
    for row in (500, 1500):
        shard.apply(verdict_on(bank, row))
    assert [lesson.backlog for lesson in shard.learner.heard[1::2]] == [True, False]


def test_a_promotion_stores_the_verdicts_that_the_new_model_has_missed(bank):
    model = read_model(bank.model)
    shard = Shard.start(model, 1)
    shard.step(bank.records[:2000])
    missed = [verdict_on(bank, row) for row in range(10)]
    shard.promote(model, missed + missed)
    assert shard.learner.summary().stored_cases == model.new_learner().summary().stored_cases + 10


def test_a_record_stands_for_as_many_as_the_shards_share_implies(shard, bank):
    for step, partitions, weight in [(4, 4, 4), (2, 8, 2)]:
        own = replace(Shard.start(shard.model, partitions), learner=Listener())
        own.step(bank.records[::step])
        assert own.learner.weight == pytest.approx(weight, rel=0.1)


@pytest.mark.parametrize("logit", [np.nan, np.inf])
def test_a_learner_that_is_not_finite_gives_no_score_and_no_state(shard, bank, logit):
    shard.learner.logit = logit
    with pytest.raises(NonFiniteError):
        shard.step(bank.records[:10])
    with pytest.raises(NonFiniteError):
        shard.state()


def test_the_ledger_keeps_the_latest_ids_up_to_its_horizon():
    ledger = Ledger()
    for key in [*range(HORIZON), 0, HORIZON]:
        ledger.record(key, Finding.CLEARED)
    ledger = Ledger.restore(ledger.state())
    assert [ledger.finding(key) for key in (0, 1, 2, HORIZON)] == [
        Finding.CLEARED,
        None,
        *[Finding.CLEARED] * 2,
    ]
