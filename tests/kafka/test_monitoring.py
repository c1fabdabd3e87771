"""What real workers tell Prometheus, probes and logs."""

import json
import math
import re
import runpy
import socket
import struct
import time

import pytest

from ccrwatch.ingest.codes import FIRST_SPARE, TECHNICAL_ERROR, slot_name
from ccrwatch.worker.jobs.model_files import read_model
from tests.deploy.prometheus import SELECTOR, alert_queries, dashboard_queries, scaling_query, scraping
from tests.deploy.tools import DEPLOY, need, output_of
from tests.kafka.deployment import ROOT, wait_for
from tests.kafka.raw import send

PREFIX_BYTES = 57  # id, time and marker
# While the file exists, every transaction aborts after its events have been sent.
ABORTING = """
import os
from ccrwatch.worker.runtime.commit import Committer, KafkaError, KafkaException
send_offsets = Committer._send_offsets
def refuse(*arguments):
    if os.path.exists({switch!r}):
        raise KafkaException(KafkaError(KafkaError.ILLEGAL_GENERATION, txn_requires_abort=True))
    send_offsets(*arguments)
Committer._send_offsets = refuse
"""
STICKING = """
import os, time
from ccrwatch.worker.runtime.loop import _Member
consume = _Member._consume
def stick(self):
    while os.path.exists({switch!r}):
        time.sleep(0.05)
    consume(self)
_Member._consume = stick
"""


def wait_for_metric(worker, name, value, **labels):
    wait_for(
        lambda: worker.metric(name, **labels) == value,
        lambda: f"{name} to be {value}, not {worker.metric(name, **labels)}:\n{worker.log}",
    )


def partitions_named(worker):
    return set(re.findall(r'partition="(\d+)"', worker.get("/metrics")[1]))


def test_prometheus_gets_data_for_every_query_of_the_dashboard_and_the_rules(
    deploy, bank, raw, payments, tmp_path
):
    need("prometheus")
    deployment = deploy(3, bank.model)
    source = deployment.topics.transactions
    workers = [deployment.start("--dead-letter-run", 5) for _ in range(2)]
    fed, topic = raw()
    unwarmed, _ = raw(warm=False)
    wait_for(lambda: sorted(worker.owns() for worker in workers) == [1, 2], "both")
    workers += [fed.start(), unwarmed.start()]
    with scraping([worker.url for worker in workers], tmp_path) as query:
        wait_for(lambda: len(query("up == 1")) == len(workers), "a first scrape, or no rate would show")
        send(fed, topic, payments.live[:100])
        for start in range(0, 6000, 100):  # small batches, since only a few rows of each are sampled
            deployment.produce(source, bank.messages(start, start + 100))
            time.sleep(0.02)
        deployment.drain()
        deployment.ccrwatch("label", next(each["id"] for each in deployment.events() if each["alert"]))
        deployment.produce(source, [{"value": b"junk", "partition": 2}] * 5)
        pending = 'ALERTS{alertname="CcrwatchPartitionStopped", cause="dead_letters"}'
        wait_for(lambda: query(pending) and query('ALERTS{alertname="CcrwatchDeadLetters"}'), "two alerts")

        rules = alert_queries().values()
        # With `bool`, a comparison keeps its series, so only a wrong name or label leaves a rule empty.
        queries = [re.sub(r" (==|[<>]=?) ", r" \1 bool ", rule) for rule in rules if "absent" not in rule]
        queries += [match[0] for rule in rules for match in SELECTOR.finditer(rule)]
        queries += [*dashboard_queries(), scaling_query()]

        def without_data():
            return [each for each in queries if all(math.isnan(float(s["value"][1])) for s in query(each))]

        wait_for(lambda: not without_data(), lambda: f"data for {without_data()}", timeout_s=30)
        wait_for(lambda: query("sum(ccrwatch_records_total) == 6100"), "every record to be counted")

    for worker in workers:
        output_of("promtool", "check", "metrics", stdin=worker.get("/metrics")[1])
    exposed = set(re.findall(r"# TYPE (ccrwatch_\w+)", "".join(each.get("/metrics")[1] for each in workers)))
    assert exposed == set(re.findall(r"`(ccrwatch_\w+)`", (ROOT / "docs" / "monitoring.md").read_text()))


def test_counters_move_and_the_worker_is_ready_only_while_transactions_commit(deploy, bank, tmp_path):
    deployment, switch = deploy(1, bank.model), tmp_path / "aborting"
    worker = deployment.start(prelude=ABORTING.format(switch=str(switch)))
    wait_for(lambda: deployment.committed() == {0: 0}, "the first commit")
    switch.touch()
    deployment.produce(deployment.topics.transactions, [{"value": b"junk"}, *bank.messages(0, 500)])
    wait_for(lambda: worker.metric("ccrwatch_failed_transactions_total") >= 3, "aborts")
    wait_for_metric(worker, "ccrwatch_lag_records", 501)
    assert worker.metric("ccrwatch_lag_seconds") > 0
    counters = ["records_total", "score_count", "dead_letters_total", "alerts_total"]
    assert [worker.metric(f"ccrwatch_{name}") for name in counters] == [0, 0, 0, 0]
    wait_for(
        lambda: "nothing could be committed" in worker.get("/readyz?exclude=stopped")[1], "readiness to fail"
    )

    switch.unlink()
    wait_for_metric(worker, "ccrwatch_lag_records", 0)
    worker.wait_until_ready()
    events = deployment.events()
    alerts, scores = sum(event["alert"] for event in events), [event["score"] for event in events]
    assert alerts
    assert [worker.metric(f"ccrwatch_{name}") for name in counters] == [500, 500, 1, alerts]
    assert worker.metric("ccrwatch_score_sum") == pytest.approx(sum(scores))
    assert worker.metric("ccrwatch_score_bucket", le="0.01") == sum(score <= 0.01 for score in scores)
    assert worker.metric("ccrwatch_lag_seconds") == 0


def test_a_quiet_spell_is_not_lag(deploy, bank, tmp_path):
    deployment, switch = deploy(1, bank.model), tmp_path / "aborting"
    an_hour_ago = {"timestamp": int(time.time() - 3600) * 1000}
    deployment.produce(deployment.topics.transactions, [bank.messages(0, 1)[0] | an_hour_ago])
    worker = deployment.start(prelude=ABORTING.format(switch=str(switch)))
    wait_for_metric(worker, "ccrwatch_records_total", 1)
    switch.touch()
    deployment.produce(deployment.topics.transactions, bank.messages(1, 2))
    wait_for_metric(worker, "ccrwatch_lag_records", 1)
    assert 0 < worker.metric("ccrwatch_lag_seconds") < 600


def test_the_gauges_of_a_partition_move_with_it(deploy, bank):
    deployment = deploy(3, bank.model)
    deployment.produce(deployment.topics.transactions, bank.messages(0, 200))
    first = deployment.start()
    wait_for_metric(first, "ccrwatch_records_total", 200)
    assert partitions_named(first) == {"0", "1", "2"}
    second = deployment.start()
    wait_for(lambda: second.samples("ccrwatch_model_info"), "a partition to move")
    wait_for(
        lambda: partitions_named(first) == {"0", "1", "2"} - partitions_named(second), "its gauges to go"
    )
    assert len(partitions_named(first)) < 3
    assert first.metric("ccrwatch_rebalances_total", event="revoked") == 1
    assert first.metric("ccrwatch_records_total") == 200


def test_a_stuck_loop_fails_liveness_and_is_still_scraped(deploy, bank, tmp_path):
    deployment, switch = deploy(1, bank.model), tmp_path / "stuck"
    worker = deployment.start("--stuck-seconds", 2, prelude=STICKING.format(switch=str(switch)))
    worker.wait_until_ready()
    switch.touch()
    wait_for(lambda: worker.get("/healthz")[0] == 503, "liveness to fail")
    assert "stuck" in worker.get("/healthz")[1]
    assert worker.get("/readyz?exclude=stopped")[0] == 503
    assert [sample.value for sample in worker.samples("ccrwatch_ready")] == [0]
    switch.unlink()
    wait_for(lambda: worker.get("/healthz") == (200, "ok\n"), "liveness to return")


def test_a_stopped_partition_fails_readiness_but_blocks_no_rollout(deploy):
    worker = deploy(1).start()
    wait_for_metric(worker, "ccrwatch_partition_state", 1, state="stopped", cause="no_model")
    assert worker.get("/readyz") == (
        503,
        "the learner is stopped for no_model; partition 0 is stopped for no_model\n",
    )
    assert worker.get("/readyz?exclude=stopped")[0] == 200
    assert worker.get("/healthz")[0] == 200
    assert worker.get("/other")[0] == 404


def test_changed_inputs_show_as_codes_drift_and_revived_features(deploy, bank):
    deployment, statistics = deploy(1, bank.model), read_model(bank.model).statistics
    broken, constant, duplicate = statistics.kept[-1], statistics.constant[0], statistics.duplicate[0]
    worker = deployment.start()
    worker.wait_until_ready()
    for start in range(0, 12_000, 16):
        messages = bank.messages(start, start + 16)
        for message in messages:
            record = bytearray(message["value"])
            for feature, code in {broken: TECHNICAL_ERROR, constant: FIRST_SPARE, duplicate: 199}.items():
                record[PREFIX_BYTES + feature] = code
            message["value"] = bytes(record)
        deployment.produce(deployment.topics.transactions, messages)
        if drift := worker.samples("ccrwatch_feature_drift"):
            break
    drifted = {sample.labels["feature"] for sample in drift if sample.value > 0.25}
    assert drifted == {slot_name(feature) for feature in (broken, constant, duplicate)}
    for kind in ("technical_error", "spare"):
        assert worker.metric("ccrwatch_code_ratio", kind=kind) == pytest.approx(1 / 40, abs=0.003)
        assert worker.metric("ccrwatch_fitted_code_ratio", kind=kind) < 0.003
    assert [sample.value for sample in worker.samples("ccrwatch_revived_features")] == [1, 1]


def test_logs_are_json_and_neither_they_nor_the_metrics_hold_records_or_secrets(deploy, bank):
    deployment, messages = deploy(1, bank.model), bank.messages(0, 300)
    private = {
        "key": b"private-key",
        "value": b"private-value".ljust(200),
        "headers": {"trace": "private-header"},
    }
    deployment.produce(
        deployment.topics.transactions, [*messages, private, *[private | {"value": b"private"}] * 2]
    )
    deployment.produce(deployment.topics.cases, [private, private | {"headers": {"verdict": "private"}}])
    worker = deployment.start("--dead-letter-run", 3, environment={"CCRWATCH_KAFKA_SASL_PASSWORD": "private"})
    worker.wait_for_log("is stopped")
    wait_for_metric(worker, "ccrwatch_verdicts_total", 2, verdict="skipped")
    host, port = worker.url.removeprefix("http://").split(":")
    assert host == "127.0.0.1"
    with socket.create_connection((host, int(port))) as impatient:  # as a probe that times out
        impatient.sendall(b"GET /hea")
        impatient.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    told = worker.get("/metrics")[1] + worker.get("/readyz")[1]
    worker.stop()

    assert all({"time", "level", "message"} <= json.loads(line).keys() for line in worker.log.splitlines())
    assert not [text for text in ["private", *bank.ids(0, 300)] if text in told + worker.log]


def test_the_traffic_of_compose_gives_a_worker_records_and_cases_and_survives_a_restart(deploy):
    deployment = deploy(0)
    deployment.ccrwatch("init", "--events", f"{deployment.name}-payments", "--partitions", 2)
    worker = deployment.start()
    traffic = runpy.run_path(str(DEPLOY / "compose" / "traffic.py"))["command"]
    for most in (1200, 6000):
        traffic(
            ["--rate", "2000", "--days", "7", "--most", str(most), *deployment.flags], standalone_mode=False
        )
        wait_for_metric(worker, "ccrwatch_records_total", most)
    wait_for(lambda: worker.metric("ccrwatch_verdicts_total", verdict="case"), "a case")
    assert len({event["id"] for event in deployment.events()}) == 6000
