"""A second model: its trial, its time as the shadow, its promotion, and the way back."""

import json
import time
from dataclasses import replace

import numpy as np
import pytest

from ccrwatch.ingest.labels import read_labels
from ccrwatch.ingest.times import format_time
from ccrwatch.worker.jobs.model_files import read_model, write_model
from ccrwatch.worker.kafka.messages.chunks import split
from tests.kafka.deployment import wait_for
from tests.kafka.faults import injections
from tests.kafka.faults.actions import SAME_WORKER, Traffic
from tests.kafka.raw import send


@pytest.fixture(scope="module")
def refit(bank):
    return bank.fit("refit", "--seed", 1)


def id_of(path):
    return read_model(path).id


def rows(deployment, command):
    return [json.loads(line) for line in deployment.ccrwatch(command, "--format", "json").stdout.splitlines()]


def confirm(deployment, messages):
    deployment.produce(deployment.topics.cases, messages)


def confirm_cases(deployment, bank, start, stop):
    """The true ones among these records. Returns their ids."""
    truth = read_labels([bank.folder / "truth.csv"]).by_id
    cases = [each for each in bank.messages(start, stop) if each["key"].decode() in truth]
    confirm(deployment, cases)
    return {each["key"].decode() for each in cases}


def live_learner(deployment, model_id):
    """Once that model is live."""
    deployment.wait_for_learner(model=model_id, waiting_verdicts=0)
    deployment.ccrwatch("export", "-o", deployment.folder / "live.model")
    return read_model(deployment.folder / "live.model").new_learner()


def promote(deployment, *arguments):
    return deployment.ccrwatch("promote", *arguments).stdout.split()[2].rstrip(";")


def test_a_model_fitted_on_random_labels_is_refused_with_no_traffic_no_verdicts_or_both(deploy, bank, refit):
    deployment = deploy(2, bank.model)

    def assert_told_apart(evidence):
        refusal = deployment.ccrwatch("promote", bank.random_model, fails=True).stderr
        assert all(each in refusal for each in ("far worse", "--force", evidence)), refusal
        said = deployment.ccrwatch("promote", refit).stdout
        assert all(each in said for each in ("trial passed", evidence)), said
        deployment.ccrwatch("rollback")

    assert_told_apart("records drawn like its history")
    Traffic(deployment, bank).send(3000)
    assert_told_apart("3,000 recent records")
    assert_told_apart(f"of {len(confirm_cases(deployment, bank, 0, 3000))} recent cases")
    assert id_of(bank.random_model) not in deployment.ccrwatch("models").stdout
    assert "overruled" in deployment.ccrwatch("promote", bank.random_model, "--force").stdout
    assert "trial passed" in deployment.ccrwatch("promote", refit).stdout


def test_another_policy_keeps_the_learner_and_anew_or_frozen_start_from_the_file(deploy, bank):
    deployment = deploy(2, bank.model)
    traffic, fitted = Traffic(deployment, bank), read_model(bank.model).new_learner()
    deployment.start()
    traffic.send(600)
    confirm(deployment, bank.messages(0, 40))
    deployment.wait_for_learner(records=600, verdicts=40)
    learned = fitted.summary().stored_cases + 40

    with_more = promote(deployment, bank.model, "--alerts-per-day", 50)
    assert live_learner(deployment, with_more).summary().stored_cases == learned
    confirm(deployment, bank.messages(40, 41))
    deployment.wait_for_learner(verdicts=41)
    assert [each["start"] for each in rows(deployment, "models")] == ["file", "kept"]

    frozen = promote(deployment, bank.model, "--frozen")
    wait_for(lambda: {each["model"] for each in deployment.status()} == {frozen}, "the frozen model")
    traffic.send(50)
    deployment.drain()
    scores = {each["id"]: each["score"] for each in deployment.events()}
    expected = 1 / (1 + np.exp(-fitted.predictor.score(bank.records.codes[600:650])))
    assert [scores[each] for each in traffic.ids[600:]] == pytest.approx(expected, rel=1e-12)

    deployment.ccrwatch("rollback")
    assert live_learner(deployment, with_more).summary().stored_cases == learned + 1
    assert "starts from its file" in deployment.ccrwatch("promote", bank.model, "--anew").stdout
    assert "starts from its file" in deployment.ccrwatch("promote", bank.model).stdout
    assert "keeps" in deployment.ccrwatch("promote", bank.model, "--alerts-per-day", 20).stdout
    traffic.assert_scored_once()


def scores_of(learner, bank):
    return learner.predictor.score(bank.records.codes[-500:]).tolist()


def rested_scores(deployment, model_id, bank):
    """When two exports in a row agree."""
    last = None
    while (scores := scores_of(live_learner(deployment, model_id), bank)) != last:
        last = scores
        time.sleep(0.3)
    return scores


def test_a_rollback_returns_to_what_was_learned_and_catches_up(deploy, bank, refit):
    deployment, first = deploy(2, bank.model), id_of(bank.model)
    assert "no earlier model" in deployment.ccrwatch("rollback", fails=True).stderr
    traffic, worker = Traffic(deployment, bank), deployment.start(*SAME_WORKER)
    traffic.send(3000)
    cases = confirm_cases(deployment, bank, 0, 3000)
    deployment.wait_for_learner(records=3000, verdicts=len(cases))
    learned = rested_scores(deployment, first, bank)
    assert learned != scores_of(read_model(bank.model).new_learner(), bank)

    second = promote(deployment, refit)
    deployment.wait_for_learner(model=second)
    worker.kill()
    deployment.start(*SAME_WORKER)
    assert "goes on from what it had learned" in deployment.ccrwatch("rollback").stdout
    assert rested_scores(deployment, first, bank) == learned
    assert "no earlier model" in deployment.ccrwatch("rollback", fails=True).stderr

    deployment.ccrwatch("rollback", "--to", second)
    deployment.wait_for_learner(model=second)
    traffic.send(500)
    confirm(deployment, bank.messages(3000, 3010))
    deployment.drain()
    deployment.ccrwatch("rollback")
    deployment.wait_for_learner(model=first, verdicts=len(cases) + 10)
    listed = rows(deployment, "models")
    assert [(each["model"], each["start"]) for each in listed] == [
        *[(first, "file"), (second, "file")],
        *[(first, "rollback"), (second, "rollback"), (first, "rollback")],
    ]
    assert [each["until"] for each in listed] == [*(each["since"] for each in listed[1:]), None]
    traffic.assert_scored_once()


def test_a_shadow_learns_through_a_kill_changes_no_event_and_keeps_its_learner_when_promoted(
    deploy, bank, refit
):
    deployment, shadow = deploy(2), id_of(refit)
    assert "no model is live" in deployment.ccrwatch("promote", refit, "--shadow", fails=True).stderr
    live = promote(deployment, bank.random_model, "--frozen", "--alerts-per-day", 20)
    assert "no shadow" in deployment.ccrwatch("compare", fails=True).stderr
    deployment.ccrwatch("promote", refit, "--shadow")
    traffic, worker = Traffic(deployment, bank), deployment.start(*SAME_WORKER)
    traffic.send(3000)
    cases = confirm_cases(deployment, bank, 0, 3000)
    deployment.wait_for_learner(shadow_records=3000, shadow_verdicts=len(cases))
    worker.kill()
    deployment.start(*SAME_WORKER)
    traffic.send(3000)
    cases |= confirm_cases(deployment, bank, 3000, 6000)
    deployment.wait_for_learner(records=6000, shadow_records=6000, shadow_verdicts=len(cases))
    assert f"shadow {shadow}" in deployment.ccrwatch("status").stdout

    events = {each["id"]: each for each in deployment.events()}
    logits = read_model(bank.random_model).new_learner().predictor.score(bank.records.codes[:6000])
    assert [events[each]["score"] for each in traffic.ids] == pytest.approx(
        1 / (1 + np.exp(-logits)), rel=1e-12
    )
    assert {each["model"] for each in events.values()} == {live}
    alerts, (found,) = {key for key, each in events.items() if each["alert"]}, rows(deployment, "compare")
    assert found["live"]["raised"] == len(alerts)
    assert found["shadow"]["raised"] == pytest.approx(
        len(alerts), rel=0.25
    )  # its file asks for five times that
    assert found["live"]["cases"] <= len(alerts & cases) < found["more_cases"]["low"]
    said = deployment.ccrwatch("compare").stdout
    assert all(each in said for each in ("the shadow is ahead", "Verdicts favour the live model")), said

    assert "learned as the shadow" in deployment.ccrwatch("promote", refit).stdout
    deployment.wait_for_learner(model=shadow, shadow="", verdicts=len(cases))
    assert "goes on with" in deployment.workers[-1].log
    assert rested_scores(deployment, shadow, bank) != scores_of(read_model(refit).new_learner(), bank)
    assert rows(deployment, "compare") == [found | {"has_ended": True}]
    assert [(each["role"], each["start"], bool(each["until"])) for each in rows(deployment, "models")] == [
        *[("live", "file", True), ("shadow", "file", True), ("live", "shadow", False)]
    ]
    traffic.send(100)
    traffic.assert_scored_once()


def test_a_shadow_outlasts_a_promotion_and_neither_its_breakdown_nor_its_end_touches_the_live_model(
    deploy, bank, refit
):
    deployment = deploy(2, bank.model)
    traffic = Traffic(deployment, bank)
    worker = deployment.start(prelude=injections.prelude(injections.break_learner, id_of(refit)))
    traffic.send(200)
    deployment.wait_for_learner(records=200)
    deployment.ccrwatch("promote", refit, "--shadow")
    live = promote(deployment, bank.model, "--alerts-per-day", 30)
    deployment.wait_for_learner(model=live, shadow=id_of(refit))
    confirm(deployment, bank.messages(0, 1))
    worker.wait_for_log("no longer gives finite scores, so it rests")
    deployment.wait_for_learner(verdicts=1, shadow="")

    deployment.ccrwatch("promote", bank.model, "--shadow")
    deployment.wait_for_learner(shadow=id_of(bank.model), shadow_verdicts=1)
    deployment.ccrwatch("promote", "--end-shadow")
    deployment.wait_for_learner(shadow="")
    assert "no shadow" in deployment.ccrwatch("promote", "--end-shadow", fails=True).stderr
    last_update = max(each["update_offset"] for each in deployment.status())
    wait_for(lambda: min(each["update_offset"] for each in deployment.status()) >= last_update, "the update")
    traffic.send(10)
    deployment.wait_for_learner(records=210)
    before = len(deployment.read(deployment.topics.shadow))
    traffic.send(1000)
    traffic.assert_scored_once()
    assert len(deployment.read(deployment.topics.shadow)) == before


def test_promotions_as_the_release_wrote_them_are_listed_and_returned_to(deploy, bank, refit):
    deployment = deploy(1)
    for stored in map(read_model, (bank.model, refit)):
        chunks = split(stored.sealed, stored.id, stored.id, **{"cases-offset": "0"})
        deployment.produce(deployment.topics.models, [each._asdict() for each in chunks])
    deployment.produce(deployment.topics.models, [{"value": b"junk"}])
    training = read_model(refit).training
    assert [(each["model"], each["trained_to"]) for each in rows(deployment, "models")] == [
        (id_of(path), format_time(training.end_ms)) for path in (bank.model, refit)
    ]
    assert "starts from its file" in deployment.ccrwatch("rollback").stdout
    said = deployment.ccrwatch("status").stdout
    assert f"model {id_of(bank.model)}" in said
    assert f"method default, fitted on 2025-01-01 to 2025-01-12, {training.cases} cases" in said


def test_a_model_of_another_recipe_is_judged_by_its_fit_and_cannot_be_a_shadow(deploy, bank, tmp_path):
    deployment = deploy(1, bank.model)
    for name, path in (("sound", bank.model), ("random", bank.random_model)):
        fitted = read_model(path)
        write_model(replace(fitted, layout=replace(fitted.layout, recipe="other")), tmp_path / name)
    deployment.produce(
        deployment.topics.transactions,
        [each | {"headers": {"recipe": "other"}} for each in bank.messages(0, 50)],
    )
    assert (
        "a shadow scores the live records"
        in deployment.ccrwatch("promote", tmp_path / "sound", "--shadow", fails=True).stderr
    )
    assert (
        "cannot be tried on the live records"
        in deployment.ccrwatch("promote", tmp_path / "random", fails=True).stderr
    )
    assert "trial passed: it has another recipe" in deployment.ccrwatch("promote", tmp_path / "sound").stdout


def test_a_shadow_that_ranks_by_loss_is_compared_in_money(raw, payments):
    (deployment, topic), events = raw(), payments.live
    deployment.ccrwatch("promote", payments.model, "--frozen", "--rank", "loss", "--shadow")
    send(deployment, topic, events)
    deployment.start(is_impatient=False)
    deployment.drain_events(topic, len(events))
    cases = read_labels([payments.labels]).by_id.keys() & {each["id"] for each in events}
    deployment.ccrwatch("label", *cases)
    (found,) = rows(deployment, "compare")
    alerts = [each for each in deployment.events() if each["alert"]]
    caught = {each["id"] for each in alerts if each["id"] in cases}
    money = sum(abs(each["amount"]) for each in events if each["id"] in caught)
    assert found["live"]["raised"] == sum(not each.get("repeat") for each in alerts)
    assert 0.8 * money < found["live"]["money"] <= money + 0.01
    assert found["more_money"]["value"] == pytest.approx(found["shadow"]["money"] - found["live"]["money"])
    assert found["more_money"]["low"] < found["more_money"]["value"] != 0
