from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.verdict import Finding, Verdict
from ccrwatch.model.scoring.event_time import QUORUM, WINDOW, EventTime
from ccrwatch.model.scoring.exchange import NonFiniteError
from ccrwatch.model.scoring.ledger import HORIZON, Ledger
from ccrwatch.worker.jobs.model_files import read_model
from ccrwatch.worker.replay.labelling import Arrival, Marks
from tests.model.scoring.stand_ins import batch_of, dictated, drive


@pytest.fixture
def run(bank):
    return dictated(read_model(bank.model))


@pytest.fixture
def batch(bank):
    return batch_of(bank.records.times_ms, np.random.default_rng(0).normal(-7, 2, len(bank.records)))


def verdict_on(batch, row, finding=Finding.CASE, delay_ms=DAY_MS):
    time_ms = int(batch.times_ms[row])
    return Verdict(batch.ids[row].decode(), finding, "N9", time_ms + delay_ms, time_ms, batch.codes[row])


def marks_of(row, verdict):
    return Marks([(row, Arrival(verdict.labelled_at_ms, 0, verdict.time_ms, verdict.id), verdict)], {}, [])


@given(
    st.lists(st.integers(0, 3), max_size=120),
    st.lists(st.integers(0, 200), min_size=1, max_size=120),
    st.integers(1, 120),
)
@example([1] * 100, [50, 7, 200, 90] * 10, 45)
def test_event_time_is_the_median_of_the_latest_timestamps(steps, unordered, cut):
    times = [*np.cumsum(steps, dtype=int).tolist(), *unordered]
    windows = [sorted(times[max(end - WINDOW, 0) : end]) for end in range(1, len(times) + 1)]
    expected = [each[(len(each) - 1) // 2] if len(each) >= QUORUM else -1 for each in windows]
    clock, times = EventTime(-1), np.array(times)
    assert clock.ahead(times).tolist() == expected
    assert [
        now for part in (times[:cut], times[cut:]) if len(part) for now in clock.advance(part)
    ] == expected


def test_a_verdict_waits_for_event_time_even_among_records_from_the_future(run, batch):
    times_ms, verdict = batch.times_ms.copy(), verdict_on(batch, 50)
    times_ms[[0, *range(100, 110)]] += 1000 * DAY_MS
    drive(run, replace(batch, times_ms=times_ms), marks=marks_of(50, verdict))
    assert (
        run.trainer.learner.heard[1].clock_ms == batch.times_ms[batch.times_ms >= verdict.labelled_at_ms][0]
    )


def test_the_latest_verdict_stands_and_a_withdrawal_needs_only_the_id(run, batch):
    drive(run, batch[:500])
    case = verdict_on(batch, 100)
    withdrawal = Verdict(case.id, Finding.WITHDRAWN, "", 0, 0, None)
    for verdict in (case, case, case._replace(finding=Finding.CLEARED), withdrawal, withdrawal, case):
        run.trainer.apply(verdict)
    heard = [each if each == "forget" else each.status for each in run.trainer.learner.heard]
    assert heard == ["forget", 1, "forget", 2, "forget", "forget", 1]


def test_a_verdict_that_the_fit_used_is_not_learned_again(run, batch, bank):
    with bank.labels.open() as table:
        first_id = table.readlines()[1].split(",")[0]
    run.trainer.apply(verdict_on(batch, 0)._replace(id=first_id))
    assert run.trainer.learner.heard == []


def test_only_cases_from_before_the_learners_first_record_are_backlog(run, batch):
    drive(run, batch[1000:2000])
    for row in (500, 1500):
        run.trainer.apply(verdict_on(batch, row))
    assert [lesson.backlog for lesson in run.trainer.learner.heard[1::2]] == [True, False]


def test_the_sample_is_small_and_its_weights_stand_for_the_whole_stream(run, batch):
    drive(run, batch)
    weights = np.concatenate([each.weights for each in run.trainer.learner.samples])
    assert len(weights) < len(batch) / 4
    assert weights.sum() == pytest.approx(len(batch), rel=0.1)


def test_a_report_from_before_a_promotion_counts_as_traffic_and_not_as_scores(run, batch):
    run.scorer.step(batch)
    run.trainer.count(run.scorer.report(), is_of_this_model=False)
    assert run.trainer.budget.period_records == 0
    assert run.trainer.traffic.unmeasured.tolist() == [len(batch)]


@pytest.mark.parametrize("logit", [np.nan, np.inf])
def test_a_predictor_that_is_not_finite_gives_no_score(run, batch, logit):
    with pytest.raises(NonFiniteError):
        run.scorer.step(batch_of(batch.times_ms[:10], np.full(10, logit)))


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
