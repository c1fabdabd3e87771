"""Which messages of a backlog wait for the learner."""

from types import SimpleNamespace

import numpy as np
import pytest
from confluent_kafka import Message

from ccrwatch.ingest.batch import DAY_MS, HOUR_MS, Batch
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.ccr.records import encode
from ccrwatch.worker.kafka.messages.updates import Heartbeat
from ccrwatch.worker.stages.scorer.following import Following
from ccrwatch.worker.stages.scorer.intake import Intake

LAYOUT, START_MS = Layout(slots=1), 20_000 * DAY_MS


def arrived(times_ms, run_length):
    """At a scorer that expects a million records a day."""
    scoring = SimpleNamespace(
        position=SimpleNamespace(next_offset=0), model=SimpleNamespace(layout=LAYOUT), backlog_records=500_000
    )
    intake = Intake(scoring, following := Following(), partitions=1)
    rows = encode(
        Batch(np.arange(len(times_ms)).astype("S9"), times_ms, np.ones((len(times_ms), 1), "u1")), LAYOUT
    )
    messages = [Message("in", 0, offset, None, row.tobytes()) for offset, row in enumerate(rows)]
    for start in range(0, len(messages), run_length):
        intake.add(messages[start : start + run_length], len(messages))
    return intake, following


def taken(intake, following, horizon_ms):
    following._beat, offsets = Heartbeat(horizon_ms - 1, horizon_ms), []
    while messages := intake.take(is_urgent=True):
        offsets += messages.offsets.tolist()
    return offsets


@pytest.mark.parametrize("run_length", [24, 37, 96])
def test_a_few_records_that_span_days_are_a_backlog_and_are_let_through_up_to_each_horizon(run_length):
    intake, following = arrived(START_MS + np.arange(96) * HOUR_MS, run_length)
    for day in range(4):
        assert taken(intake, following, START_MS + (day + 1) * DAY_MS - 1) == list(
            range(24 * day, 24 * day + 24)
        )
        assert intake.waiting_at_ms == (START_MS + (day + 1) * DAY_MS if day < 3 else None)


def test_current_traffic_with_stray_times_waits_for_nothing():
    times_ms = START_MS + np.arange(100) * 1000
    times_ms[[0, 50, 99]] += np.array([-30, 30, 30]) * DAY_MS
    intake, following = arrived(times_ms, 100)
    assert taken(intake, following, START_MS - DAY_MS) == list(range(100))


def test_a_stray_last_time_lets_no_backlog_past_the_horizon():
    times_ms = START_MS + np.arange(96) * HOUR_MS
    times_ms[-1] = START_MS
    intake, following = arrived(times_ms, 96)
    assert taken(intake, following, START_MS + DAY_MS - 1) == list(range(24))
