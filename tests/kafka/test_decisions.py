"""Money, repeats and rules on a real broker."""

import json

import msgpack
import polars as pl

from ccrwatch.worker.kafka.messages.events import unpack_event
from tests.commands import ccrwatch
from tests.kafka.deployment import wait_for
from tests.kafka.faults import actions
from tests.kafka.faults.actions import SAME_WORKER
from tests.worker.backtest.runs import backtest


def test_through_a_restore_live_decisions_are_the_backtests_and_the_audit_checks_them(
    deploy, card_payments, tmp_path
):
    deployment, live = deploy(0), card_payments.live.head(3000)
    topic, policy = f"{deployment.name}-raw", ["--rules", card_payments.rules, "--threshold", 0.3, "--frozen"]
    actions.create_topic(deployment, topic, 1)
    deployment.ccrwatch("init", "--events", topic, "--partitions", 3)
    deployment.ccrwatch("promote", card_payments.model, *policy)
    deployment.ccrwatch("warm", card_payments.folder / "history.csv")
    table = backtest(tmp_path, card_payments.table, "--model", card_payments.model, *policy, results=False)
    expected = {row["id"]: (row["alert"] == "1", row["repeat"] == "1") for row in table.rows[: len(live)]}
    cut = next(row for row in range(1000, len(live)) if expected[live["id"][row]][1])  # its review is open
    raw = [{"value": json.dumps(each).encode()} for each in live.drop("day", "case").to_dicts()]
    for part, sent, event_format in ((raw[:cut], cut, "json"), (raw[cut:], len(raw), "msgpack")):
        worker = deployment.start(*SAME_WORKER, "--event-format", event_format)
        deployment.produce(topic, part)
        deployment.drain_events(topic, sent)
        alerts, repeats = map(sum, zip(*list(expected.values())[sent - len(part) : sent], strict=True))
        wait_for(lambda: worker.metric("ccrwatch_repeats_total") == repeats, "the metric")  # noqa: B023
        assert worker.metric("ccrwatch_alerts_total") == alerts - repeats
        assert worker.metric("ccrwatch_rule_decisions_total", rule="stolen <card>") > 0
        worker.kill()

    messages = deployment.read(deployment.topics.alerts)
    events = {event["id"]: event for event in (unpack_event(each.value()) for each in messages)}
    assert {name: (each["alert"], each.get("repeat", False)) for name, each in events.items()} == expected
    flagged = live.filter(pl.col("id").is_in([name for name, each in events.items() if each["alert"]]))
    for row in flagged.with_columns(first=pl.col("id").first().over("card", "day")).to_dicts():
        event = events[row["id"]]
        assert (event["review"], event["amount"], event["value"]) == (
            row["first"],
            row["amount"],
            event["score"],
        )
        assert event["context"] == {
            "card": f"****{row['card'][-4:]}",
            "terminal": row["terminal"],
            "amount": row["amount"],
        }
        assert bytes.fromhex(event["entity"])[::-1] in event["details"]
        rule = (
            "stolen <card>"
            if row["card"] in card_payments.stolen
            else "large"
            if row["amount"] > 400
            else None
        )
        assert event["rule"] == rule
    held = [each for each in events.values() if not each["alert"] and "rule" in each]
    assert {each["rule"] for each in held} == {"small online"}

    records = "--topic", deployment.topics.transactions, *deployment.flags
    replayed = backtest(tmp_path, *records, "--model", card_payments.model, *policy, results=False)
    assert {row["id"]: (row["alert"] == "1", row["repeat"] == "1") for row in replayed.rows} == expected
    assert f"{len(live):,} events confirmed" in deployment.ccrwatch("audit", "--strict").stdout


def test_the_audit_finds_an_event_with_another_repeat_or_rule(deploy, bank):
    deployment = deploy(1)
    deployment.ccrwatch("promote", bank.model, "--threshold", 0)
    deployment.produce(deployment.topics.transactions, bank.messages(0, 5))
    deployment.start()
    deployment.drain()
    for field, value, said in (("repeat", True, "repeat True was published"), ("rule", "x", "another rule")):
        altered = f"{deployment.name}-{field}"
        actions.create_topic(deployment, altered, 1)
        deployment.produce(
            altered, [{"value": msgpack.packb(each | {field: value})} for each in deployment.events()]
        )
        assert said in deployment.ccrwatch("audit", "--rename", f"alerts={altered}", fails=True).output


def test_rules_on_real_values_are_not_promoted_over_records_that_carry_none(deploy, card_payments, tmp_path):
    deployment, records = deploy(1, card_payments.model), tmp_path / "records.ccr"
    ccrwatch("encode", card_payments.table, "--recipe", card_payments.recipe, "-o", records)
    deployment.ccrwatch("publish", records, "--to", "1%")
    done = deployment.ccrwatch("promote", card_payments.model, "--rules", card_payments.rules, fails=True)
    assert "carry none" in done.stderr
