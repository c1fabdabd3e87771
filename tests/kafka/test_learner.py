"""The group's one learner: its budget, its verdicts, and its takeover."""

import csv
import signal

import numpy as np
import pytest

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.labels import read_labels
from ccrwatch.ingest.times import format_time
from ccrwatch.worker.jobs.model_files import read_model
from tests.bank import Bank
from tests.commands import ccrwatch
from tests.kafka.deployment import wait_for
from tests.kafka.faults.actions import Traffic

DAYS, BUDGET = 8, 100


@pytest.fixture(scope="module")
def busy_bank(tmp_path_factory):
    """Eight times the traffic of `bank`, with the same kinds of fraud.

    With some seeds, the day on which the new type is found turns on the timing of one refit.
    """
    flags = ["--days", 2 * DAYS, "--case-rate", 0.005, "--seed", 2]
    return Bank.simulate(tmp_path_factory.mktemp("busy"), 16_000 * DAYS, 40, *flags)


def update_offsets(deployment):
    return {row["update_offset"] for row in deployment.status()}


def verdict_on(message, **headers):
    return {"key": message["key"], "value": message["value"], "headers": headers}


def test_a_skewed_backlog_of_other_traffic_keeps_the_budget_and_catches_what_a_backtest_does(
    deploy, bank, busy_bank, tmp_path
):
    deployment = deploy(12)
    deployment.ccrwatch("promote", bank.model, "--alerts-per-day", BUDGET)
    shift_ms = (
        read_model(bank.model).training.end_ms // DAY_MS + 1 - busy_bank.records.times_ms[0] // DAY_MS
    ) * DAY_MS
    busy_bank.records.times_ms[:] += shift_ms
    labels, messages = read_labels([busy_bank.labels]).by_id, busy_bank.messages()
    homes = np.random.default_rng(0).choice(12, len(messages), p=[0.5, *[0.05] * 10, 0]).tolist()
    late = {
        each: format_time(labels[each][0].labelled_at_ms + shift_ms)
        for each in busy_bank.ids()
        if each in labels
    }
    deployment.produce(
        deployment.topics.transactions,
        [each | {"partition": home} for each, home in zip(messages, homes, strict=True)],
    )
    deployment.produce(
        deployment.topics.cases,
        [
            verdict_on(each, **{"labelled-at": late[key]})
            for each in messages
            if (key := each["key"].decode()) in late
        ],
    )
    worker = deployment.start(is_impatient=False)
    deployment.drain()
    deployment.wait_for_learner(records=len(messages), verdicts=len(late), waiting_verdicts=0)

    events, truth = deployment.events(), read_labels([busy_bank.folder / "truth.csv"]).by_id
    a_day = np.unique([each["time"] // DAY_MS for each in events if each["alert"]], return_counts=True)[1]
    assert a_day[2:].mean() == pytest.approx(BUDGET, rel=0.1), a_day
    assert a_day[2:] == pytest.approx(BUDGET, rel=0.25), a_day
    wait_for(
        lambda: worker.metric("ccrwatch_alert_budget") == pytest.approx(BUDGET),
        "the budget that was asked for",
    )
    assert worker.metric("ccrwatch_traffic_ratio", partition="0") == pytest.approx(0.5, abs=0.08)

    flags = ["--model", bank.model, "--alerts-per-day", BUDGET, "--scores", tmp_path / "scores.csv"]
    deployment.ccrwatch("backtest", "--topic", deployment.topics.transactions, *flags)
    with (tmp_path / "scores.csv").open() as stream:
        expected = sum(row["alert"] == "1" and row["id"] in truth for row in csv.DictReader(stream))
    assert sum(each["alert"] and each["id"] in truth for each in events) >= 0.93 * expected > 100
    deployment.assert_scored_once(busy_bank.ids())


def test_no_verdict_holds_up_another_and_what_is_learned_reaches_idle_partitions(deploy, bank):
    deployment = deploy(3, bank.model)
    traffic, worker = Traffic(deployment, bank), deployment.start(is_impatient=False)
    traffic.send(400, [0])
    deployment.wait_for_learner(records=400)
    before, scored, unscored = (
        max(update_offsets(deployment)),
        bank.messages(0, 400),
        bank.messages(3000, 3001)[0],
    )
    in_2205 = scored[0] | {"value": scored[0]["value"][:36] + b"2205" + scored[0]["value"][40:]}
    odd = [verdict_on(in_2205), verdict_on(unscored), verdict_on(scored[1], **{"labelled-at": "2205-01-01"})]
    deployment.produce(deployment.topics.cases, odd + [verdict_on(each) for each in scored[-20:]])

    deployment.wait_for_learner(verdicts=21, waiting_verdicts=2)
    assert "21 verdicts taken, 2 waiting" in deployment.ccrwatch("status").stdout
    assert worker.metric("ccrwatch_waiting_verdicts") == 2
    wait_for(
        lambda: len(now := update_offsets(deployment)) == 1 and now.pop() > before,
        "one new update everywhere",
    )

    worker.stop()  # those that wait outlive their worker
    deployment.start(is_impatient=False)
    deployment.ccrwatch("label", traffic.ids[0], "--verdict", "withdrawn")
    deployment.wait_for_learner(verdicts=22, waiting_verdicts=1)
    traffic.send(2601)
    deployment.wait_for_learner(verdicts=23, waiting_verdicts=0)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_scoring_outlives_the_learners_worker_and_its_heir_learns_everything_once(
    deploy, bank, tmp_path, fault
):
    deployment = deploy(4, bank.model)
    traffic, workers = (
        Traffic(deployment, bank),
        [deployment.start("-Xsession.timeout.ms=8000") for _ in range(2)],
    )
    wait_for(
        lambda: all(each.owns() for each in workers) and sum(each.owns() for each in workers) == 4,
        lambda: deployment.logs,
    )
    heir, host = sorted(workers, key=lambda each: each.hosts("learner"))
    traffic.send(300)
    deployment.produce(deployment.topics.cases, map(verdict_on, bank.messages(0, 10)))
    deployment.wait_for_learner(records=300, verdicts=10)

    host.process.send_signal(fault)
    scored = heir.metric("ccrwatch_records_total")
    traffic.send(200)
    deployment.produce(deployment.topics.cases, map(verdict_on, bank.messages(300, 310)))
    wait_for(lambda: heir.metric("ccrwatch_records_total") > scored, "the other worker to go on")
    wait_for(lambda: heir.metric("ccrwatch_update_age_seconds") > 5.5, "the update to age")
    assert not heir.hosts("learner")

    deployment.wait_for_learner(records=500, verdicts=20)
    host.process.send_signal(signal.SIGCONT)
    traffic.send(100)
    deployment.wait_for_learner(records=600, verdicts=20)
    deployment.ccrwatch("export", "-o", tmp_path / "live.model")
    fitted, live = (
        read_model(path).new_learner().summary() for path in (bank.model, tmp_path / "live.model")
    )
    assert live.stored_cases == fitted.stored_cases + 20
    traffic.assert_scored_once()


def test_an_export_scores_as_the_group_does_with_or_without_a_worker(deploy, bank, tmp_path):
    deployment = deploy(2, bank.model)
    traffic, worker = Traffic(deployment, bank), deployment.start()
    traffic.send(400)
    deployment.produce(deployment.topics.cases, map(verdict_on, bank.messages(0, 60)))
    deployment.wait_for_learner(records=400, verdicts=60)

    def scores_as_the_export():
        deployment.ccrwatch("export", "-o", tmp_path / "live.model")
        traffic.send(1)
        deployment.drain()
        (event,) = [each for each in deployment.events() if each["id"] == traffic.ids[-1]]
        flags = [
            "--model",
            tmp_path / "live.model",
            "--frozen",
            "--in-sample",
            "--scores",
            tmp_path / "scores.csv",
        ]
        ccrwatch("backtest", bank.write(tmp_path / "one.ccr", [len(traffic.ids) - 1]), *flags)
        return float((tmp_path / "scores.csv").read_text().splitlines()[1].split(",")[1]) == event["score"]

    wait_for(scores_as_the_export, "the learner to rest", timeout_s=20)
    worker.kill()
    deployment.produce(deployment.topics.cases, map(verdict_on, bank.messages(60, 65)))
    wait_for(lambda: " 0 members" in deployment.ccrwatch("status").stdout, "the group to be empty")
    deployment.ccrwatch("export", "-o", tmp_path / "live.model")
    fitted, live = (
        read_model(path).new_learner().summary() for path in (bank.model, tmp_path / "live.model")
    )
    assert live.stored_cases == fitted.stored_cases + 65
