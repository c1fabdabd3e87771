"""What one worker makes of its input."""

import csv
import json
import math
import subprocess
import sys

import pytest

from ccrwatch.ingest.partitioner import partitions_of
from ccrwatch.model.formulas.file import from_json
from ccrwatch.model.formulas.program import Program
from ccrwatch.model.formulas.words import words
from tests.commands import ccrwatch
from tests.kafka.deployment import wait_for


def backtest_scores(bank, folder, *flags):
    ccrwatch("backtest", bank.live, "--scores", folder / "scores.csv", *flags)
    with (folder / "scores.csv").open() as stream:
        return {row["id"]: float(row["score"]) for row in csv.DictReader(stream)}


def scores_of(deployment):
    return {event["id"]: event["score"] for event in deployment.events()}


@pytest.mark.parametrize("method", ["default", "thesis", "features"])
def test_a_frozen_model_gives_the_scores_of_a_backtest(deploy, bank, tmp_path, method):
    deployment, model = deploy(3), bank.model_by(method)
    deployment.ccrwatch("promote", model, "--frozen")
    deployment.ccrwatch("publish", bank.live)
    deployment.start()
    deployment.drain()
    assert scores_of(deployment) == backtest_scores(bank, tmp_path, "--model", model, "--frozen")
    places = {event["id"]: event["partition"] for event in deployment.events()}
    assert [places[each] for each in bank.ids()] == partitions_of(bank.records.ids, 3).tolist()


def test_bad_messages_become_dead_letters_and_their_neighbours_are_scored(deploy, bank):
    deployment = deploy(1, bank.model)
    sound = bank.messages(0, 20)
    record = sound[0]["value"]
    bad = {
        "truncated": {"value": record[:-1]},
        "empty": {"value": b""},
        "null": {"value": None},
        "oversized": {"value": record.ljust(1_040_000, b"\0")},
        "wrong_recipe": {"value": record, "headers": {"recipe": "another"}},
        "bad_timestamp": {"value": record[:36] + b"20251341000000000" + record[53:]},
        "bad_marker": {"value": record[:53] + b"ATAD" + record[57:]},
        "bad_id": {"value": b"\xff" + record[1:]},
    }
    sound[1]["value"] = sound[1]["value"].ljust(57 + 10_000, b"\0")
    sound[2]["headers"] = {"recipe": bank.layout.recipe, "trace": "1"}
    sound[3]["value"] = sound[3]["value"][:36] + b"20990101000000000" + sound[3]["value"][53:]
    mixed = [message for pair in zip(sound, bad.values(), strict=False) for message in pair] + sound[
        len(bad) :
    ]
    deployment.produce(deployment.topics.transactions, mixed)
    worker = deployment.start()
    deployment.drain()

    deployment.assert_scored_once(bank.ids(0, 20))
    letters = deployment.read(deployment.topics.dead_letters)
    headers = [{name: value.decode() for name, value in letter.headers()} for letter in letters]
    assert [each["reason"] for each in headers] == list(bad)
    assert [each["source-offset"] for each in headers] == [str(2 * number + 1) for number in range(len(bad))]
    assert [letter.value() for letter in letters[:3]] == [record[:-1], b"", None]
    wait_for(lambda: worker.metric("ccrwatch_dead_letters_total") == len(bad), "the metric")
    assert "20251341000000000" in deployment.ccrwatch("dead-letters", "--reason", "bad_timestamp").stdout
    assert "20251341000000000" not in worker.log


def test_an_alert_carries_its_record_and_reasons_that_add_up(deploy, bank):
    deployment = deploy(2, bank.model)
    deployment.produce(deployment.topics.transactions, messages := bank.messages(0, 3000))
    deployment.start()
    deployment.drain()
    records = {message["key"].decode(): message["value"] for message in messages}
    events = deployment.events()
    alerts = [event for event in events if event["alert"]]
    assert 30 < len(alerts) < 120
    for alert in alerts:
        assert alert["record"] == records[alert["id"]]
        logit = alert["baseline"] + sum(each["contribution"] for each in alert["reasons"]) + alert["other"]
        assert logit == pytest.approx(math.log(alert["score"] / (1 - alert["score"])), abs=1e-4)
    plain = next(event for event in events if not event["alert"])
    assert plain.keys() == {"id", "time", "score", "alert", "partition", "offset", "model"}
    assert {message.key().decode() for message in deployment.read(deployment.topics.alerts)} == records.keys()


def test_json_events_of_alerts_alone_can_be_read_labelled_and_audited(deploy, bank):
    deployment = deploy(2, bank.model)
    deployment.produce(deployment.topics.transactions, bank.messages(0, 2000))
    deployment.start("--emit", "alerts", "--event-format", "json")
    deployment.drain()
    events = [json.loads(message.value()) for message in deployment.read(deployment.topics.alerts)]
    assert events
    assert all(event["alert"] and event["reasons"] for event in events)
    assert "published 1 case verdict" in deployment.ccrwatch("label", events[0]["id"]).stdout
    assert f"{len(events)} events confirmed" in deployment.ccrwatch("audit", "--strict").stdout


def test_with_no_model_the_worker_waits_and_names_promote(deploy, bank):
    deployment = deploy(2)
    deployment.produce(deployment.topics.transactions, bank.messages(0, 100))
    worker = deployment.start()
    worker.wait_for_log(f"ccrwatch promote MODEL --name {deployment.name}")
    assert worker.get("/readyz")[0] == 503
    assert worker.get("/healthz")[0] == 200
    deployment.ccrwatch("promote", bank.model)
    worker.wait_until_ready()
    deployment.drain()
    deployment.assert_scored_once(bank.ids(0, 100))
    worker.stop()
    assert all(json.loads(line)["level"] for line in worker.log.splitlines())


def test_the_worker_imports_no_offline_library():
    program = (
        "import sys, ccrwatch.worker.cli.live.run;"
        "import ccrwatch.model.learners.boosted.learner, ccrwatch.model.learners.thesis.learner;"
        "import ccrwatch.model.learners.logistic.learner;"
        "heavy = {'polars', 'sklearn', 'matplotlib', 'jinja2', 'scipy.optimize', 'ccrwatch.worker.jobs'};"
        "print(*heavy & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


def test_generated_features_have_the_values_that_the_search_gave_them(deploy, bank):
    deployment = deploy(1, bank.model_by("features"))
    deployment.produce(deployment.topics.transactions, bank.messages(0, 3000))
    deployment.start()
    deployment.drain()
    features = from_json(bank.features.read_text()).features
    searched = {words(each.tree): Program([each]).evaluate(bank.records.codes)[0] for each in features}
    served = [
        (reason["value"], f"{searched[reason['feature']][event['offset']]:.4g}")
        for event in deployment.events()
        for reason in event.get("reasons", [])
    ]
    assert len(set(served)) > 20
    assert all(live == offline for live, offline in served)
