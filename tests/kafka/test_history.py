"""From raw events to scores: the history stage on a real broker."""

import json
import signal

import polars as pl
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from sklearn.metrics import average_precision_score

from ccrwatch.ingest.context import Headers
from ccrwatch.ingest.labels import read_labels
from ccrwatch.worker.jobs.model_files import read_model
from tests.kafka.deployment import TIMEOUT_S, wait_for
from tests.kafka.faults import injections
from tests.kafka.faults.actions import SAME_WORKER
from tests.kafka.raw import ENTITIES, send


def scores_of(deployment):
    return {event["id"]: event["score"] for event in deployment.events()}


def label_live(deployment, payments):
    deployment.ccrwatch("label", "--labels", payments.labels, "--history", payments.folder / "payments.csv")


def test_through_kills_at_each_step_live_scores_are_the_tables_bit_for_bit(raw, payments):
    (deployment, topic), events = raw(), payments.live
    label_live(deployment, payments)
    steps = ("half sent", "offsets sent", "committed")
    for number, step in enumerate(steps):
        send(deployment, topic, events[1000 * number : 1000 * (number + 1)])
        crash = injections.prelude(injections.signal_at, step, "SIGKILL", "transactions")
        worker = deployment.start(*SAME_WORKER, prelude=crash)
        assert worker.process.wait(TIMEOUT_S) == -signal.SIGKILL, worker.log
    deployment.start(*SAME_WORKER)
    send(deployment, topic, events[1000 * len(steps) :])
    deployment.drain_events(topic, len(events))
    assert scores_of(deployment) == payments.backtest()
    deployment.assert_scored_once([each["id"] for each in events])
    alert = next(each for each in deployment.events() if each["alert"])
    assert alert["context"].keys() == {*ENTITIES, "amount"}
    assert alert["context"]["card"].startswith("****")


def test_a_backlog_on_many_partitions_is_taken_in_order_of_time(raw, payments):
    (deployment, topic), events = raw(raw_partitions=12), payments.live
    label_live(deployment, payments)
    send(deployment, topic, events)
    deployment.start("-Xmax.partition.fetch.bytes=8000", is_impatient=False)
    deployment.drain_events(topic, len(events))
    live, table = scores_of(deployment), payments.backtest()
    assert sum(live[each] == table[each] for each in table) > 0.98 * len(events)
    truth = read_labels([payments.folder / "truth.csv"]).by_id
    is_case = [each in truth for each in table]
    precisions = [
        average_precision_score(is_case, [scores[each] for each in table]) for scores in (live, table)
    ]
    assert precisions[0] == pytest.approx(precisions[1], rel=0.02)
    deployment.assert_scored_once(list(table))


def test_a_restore_needs_one_cycle_and_old_keys_are_used_again(raw, payments):
    (deployment, topic), events = raw(), payments.live[:1800]
    label_live(deployment, payments)
    for part in range(2):
        worker = deployment.start(*SAME_WORKER, prelude=injections.prelude(injections.short_cycles))
        for start in range(900 * part, 900 * (part + 1), 30):
            send(deployment, topic, events[start : start + 30])
            wait_for(
                lambda start=start: deployment.committed(topic) == {0: start + 30}, lambda: deployment.logs
            )
        worker.kill()
        keys = [message.key() for message in deployment.read(deployment.topics.history)]
    assert len(set(keys)) < len(keys)
    deployment.start(*SAME_WORKER)
    send(deployment, topic, payments.live[1800:2000])
    deployment.drain_events(topic, 2000)
    assert scores_of(deployment).items() < payments.backtest().items()
    assert "history: 2,000 records confirmed" in deployment.ccrwatch("audit", "--strict").stdout

    last = deployment.read(deployment.topics.transactions)[-1]
    deployment.produce(
        deployment.topics.transactions,
        [{"key": last.key(), "value": last.value(), "headers": last.headers()}],
    )
    deployment.drain()
    assert "was published more than once" in deployment.ccrwatch("audit", fails=True).stderr


def test_it_waits_for_warm_and_odd_events_spoil_nothing(raw, payments):
    (deployment, topic), events = raw(warm=False), payments.live[:1000]
    label_live(deployment, payments)
    card = events[0]["card"]
    junk = [{"value": b"not json"}, {"value": json.dumps({"card": card, "amount": 5}).encode()}]
    deployment.produce(topic, junk)
    odd = [
        events[9],
        {"id": "future", "time": "2205-01-01T00:00:00Z"},
        {"id": "wrong", "time": events[9]["time"], "amount": {"a": 1}},
    ]
    send(deployment, topic, events[:10] + odd + events[10:400])
    worker = deployment.start("--dead-letter-run", 5)
    worker.wait_for_log("Run `ccrwatch warm TABLE")
    assert "knows nothing of the past of card, terminal" in deployment.ccrwatch("status").stdout
    assert deployment.events() == []
    deployment.ccrwatch("warm", *payments.past)
    deployment.drain_events(topic, 403)

    live, table = scores_of(deployment), payments.backtest()
    assert [each for each in events[:400] if live[each["id"]] != table[each["id"]]] in ([], [events[9]])
    letters = deployment.read(deployment.topics.dead_letters)
    assert [dict(each.headers())["detail"][:8] for each in letters] == [b"not JSON", b"it lacks"]
    assert str(card).encode() not in b"".join(each.value() for each in letters)
    counted = {
        "resent_events": {},
        "wrong_fields": {"field": "amount"},
        "missing_fields": {"field": "amount"},
    }
    assert [worker.metric(f"ccrwatch_{name}_total", **labels) for name, labels in counted.items()] == [
        1,
        1,
        1,
    ]
    assert "has begun" in deployment.ccrwatch("warm", payments.folder / "history.csv", fails=True).stderr

    send(deployment, topic, [each | {"terminal": None} for each in events[400:]])
    wait_for(lambda: worker.metric("ccrwatch_vanished_field", field="terminal"), lambda: worker.log)
    assert worker.metric("ccrwatch_vanished_field") == 1

    deployment.produce(topic, junk * 3)
    worker.wait_for_log("were all dead letters")
    send(deployment, topic, payments.live[1000:1010])
    assert "goes on from the first raw event" in deployment.ccrwatch("recover").stdout
    deployment.drain_events(topic, 1013)
    assert len(deployment.read(deployment.topics.dead_letters)) == 8


def details_of(deployment, model, record_id):
    """The real values behind a record's codes, by feature."""
    recipe = read_model(model).recipe
    (message,) = [
        each
        for each in deployment.read(deployment.topics.transactions)
        if each.value().split()[0] == record_id.encode()
    ]
    headers = dict(message.headers())
    return dict(
        zip(recipe.feature_names, Headers(recipe).read([None], [headers["details"]]).values[0], strict=True)
    )


def test_a_verdict_counts_at_once_a_withdrawal_undoes_it_and_both_outlive_a_new_recipe(raw, payments):
    (deployment, topic), events = raw(), payments.live
    worker, wider = deployment.start(), payments.fit("wider", *ENTITIES, "merchant")
    send(deployment, topic, events[:300])
    sent = [300]

    def cases_on_the_card(live_model):
        name, sent[0] = f"probe-{sent[0]}", sent[0] + 1
        send(
            deployment,
            topic,
            [events[299] | {"id": name, "time": events[sent[0]]["time"], "card": "new-card"}],
        )
        deployment.drain_events(topic, sent[0])
        return name, round(float(details_of(deployment, live_model, name)["card_cases_30d"]))

    first, cases = cases_on_the_card(payments.model)
    assert cases == 0
    for verdict, expected in (("case", 1), ("withdrawn", 0)):
        deployment.ccrwatch("label", first, "--verdict", verdict)
        wait_for(
            lambda expected=expected: cases_on_the_card(payments.model)[1] == expected, verdict, timeout_s=30
        )

    assert (
        "past of merchant: first run `ccrwatch warm"
        in deployment.ccrwatch("promote", wider, fails=True).stderr
    )
    deployment.ccrwatch("warm", *payments.past, "--model", wider)
    send(deployment, topic, events[300:450])
    deployment.ccrwatch("promote", wider)
    send(deployment, topic, events[450:600])
    sent[0] += 300
    wait_for(lambda: worker.metric("ccrwatch_entities", entity="merchant"), lambda: worker.log)
    deployment.ccrwatch("label", first)
    wait_for(
        lambda: cases_on_the_card(wider)[1] == 1, "a verdict on a record of the earlier recipe", timeout_s=30
    )
    assert details_of(deployment, wider, f"probe-{sent[0] - 1}")["card_count_30d"] > 2.5
    assert deployment.read(deployment.topics.dead_letters) == []
    assert len({event["model"] for event in deployment.events()}) == 2
    assert f"audit passed: {sent[0]} events" in deployment.ccrwatch("audit", "--strict").stdout

    # As if the scorers had been behind when the recipe changed.
    earlier = deployment.read(deployment.topics.transactions)[0]
    deployment.produce(
        deployment.topics.transactions,
        [{"key": earlier.key(), "value": earlier.value(), "headers": earlier.headers()}],
    )
    deployment.drain()
    twice = [
        each["model"] for each in deployment.events() if each["id"].encode() == earlier.value().split()[0]
    ]
    assert len(twice) == 2
    assert twice[0] == twice[1]


def test_avro_events_are_scored_and_dumped_as_the_table_is(raw, payments, schema_registry, tmp_path):
    (deployment, topic), events = raw("--schema-registry", schema_registry.url), payments.live[:200]
    label_live(deployment, payments)
    fields = [{"name": name, "type": ["null", "string", "long", "double"]} for name in events[0]]
    serializer = AvroSerializer(
        SchemaRegistryClient({"url": schema_registry.url}),
        json.dumps({"type": "record", "name": "Payment", "fields": fields}),
        conf={"subject.name.strategy.type": "TOPIC"},
    )
    context = SerializationContext(topic, MessageField.VALUE)
    deployment.produce(topic, [{"value": serializer(each, context)} for each in events])
    deployment.start()
    deployment.drain_events(topic, len(events))
    assert scores_of(deployment).items() < payments.backtest().items()
    deployment.assert_scored_once([each["id"] for each in events])
    deployment.ccrwatch("dump", "-o", tmp_path / "dump.parquet")
    dumped = pl.read_parquet(tmp_path / "dump.parquet").select("id", "amount").rows()
    assert sorted(dumped) == sorted((each["id"], each["amount"]) for each in events)
