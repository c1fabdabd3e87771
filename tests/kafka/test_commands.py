"""The commands around a running deployment."""

import csv
import io
import json
from threading import Timer

import msgpack
import numpy as np
import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewTopic

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.ccr.files import CcrFile
from ccrwatch.ingest.labels import read_labels
from ccrwatch.ingest.times import format_time
from ccrwatch.worker.admin.alerts import list_alerts
from ccrwatch.worker.admin.matching import match
from ccrwatch.worker.admin.promotion import promote_model
from ccrwatch.worker.jobs.model_files import read_model
from tests.bank import Bank
from tests.commands import ccrwatch
from tests.kafka.deployment import Deployment, wait_for
from tests.kafka.faults.actions import open_transaction

SCORED = 6000


def scored_deployment(deployment, bank, *flags):
    deployment.produce(deployment.topics.transactions, bank.messages(0, SCORED))
    deployment.start(*flags)
    deployment.drain()
    return deployment


@pytest.fixture(scope="module")
def shared(bootstrap, bank, tmp_path_factory):
    """For tests that change nothing that another looks at."""
    deployment = Deployment(bootstrap, tmp_path_factory.mktemp("shared"))
    deployment.ccrwatch("init", "--partitions", 2)
    deployment.ccrwatch("promote", bank.model)
    try:
        yield scored_deployment(deployment, bank)
    finally:
        deployment.close()


def last_case(deployment):
    message = deployment.read(deployment.topics.cases)[-1]
    return (
        message.key().decode(),
        message.value(),
        {name: value.decode() for name, value in message.headers()},
    )


def test_label_finds_any_scored_record_and_the_learner_applies_it(deploy, bank):
    deployment = scored_deployment(deploy(2, bank.model), bank)
    records = {message["key"].decode(): message["value"] for message in bank.messages(0, SCORED)}
    events = deployment.events()
    for event in (
        next(each for each in events if each["alert"]),
        next(each for each in events if not each["alert"]),
    ):
        deployment.ccrwatch("label", event["id"], "--case-type", "n9")
        key, record, headers = last_case(deployment)
        assert (key, record) == (event["id"], records[event["id"]])
        assert headers.items() >= {"verdict": "case", "case-type": "N9", "recipe": bank.layout.recipe}.items()
    deployment.ccrwatch("label", "never-seen", "--verdict", "withdrawn")
    assert last_case(deployment)[:2] == ("never-seen", None)

    deployment.produce(deployment.topics.transactions, bank.messages(SCORED, SCORED + 200))
    wait_for(lambda: deployment.workers[0].metric("ccrwatch_verdicts_total") == 3, "the learner")


def test_label_and_alerts_wait_for_events_behind_a_dead_workers_open_transaction(deploy, bank):
    deployment = deploy(1, bank.model)
    deployment.start()
    for start, command in ((0, ["label", bank.ids()[0]]), (10, ["alerts", "--top", 20])):
        left_open = open_transaction(deployment, deployment.topics.alerts, [{"value": b"never committed"}])
        deployment.produce(deployment.topics.transactions, bank.messages(start, start + 10))
        deployment.drain()
        timeout = Timer(2, left_open.abort_transaction)
        timeout.start()
        printed = deployment.ccrwatch(*command).stdout
        timeout.join()
    assert last_case(deployment)[0] == bank.ids()[0]
    assert all(each in printed for each in bank.ids(0, 20))


def test_without_events_label_needs_a_day_or_a_place_and_says_so(deploy, bank):
    deployment = scored_deployment(deploy(1, bank.model), bank, "--emit", "alerts")
    flagged = {event["id"] for event in deployment.events()}
    first, second = [row for row, each in enumerate(bank.ids(0, 100)) if each not in flagged][:2]
    ids = bank.ids()
    assert "--day DATE" in deployment.ccrwatch("label", ids[first], fails=True).stderr
    assert "2024-01-01" in deployment.ccrwatch("label", ids[first], "--day", "2024-01-01", fails=True).stderr
    assert (
        "not a sound record with that id"
        in deployment.ccrwatch("label", ids[first], "--at", f"0:{second}", fails=True).stderr
    )
    deployment.ccrwatch("label", ids[first], "--day", format_time(bank.records.times_ms[first])[:10])
    assert last_case(deployment)[0] == ids[first]
    deployment.ccrwatch("label", ids[second], "--at", f"0:{second}", "--verdict", "cleared")
    assert last_case(deployment)[2]["verdict"] == "cleared"


def test_label_refuses_a_reused_id_until_told_which_record_and_takes_a_mere_repeat(deploy, bank):
    deployment = deploy(1, bank.model)
    first, repeated, other = bank.messages(0, 3)
    late = bank.messages(9000, 9001)[0]
    width, reused = bank.layout.id_bytes, bank.ids()[0]
    again = first | {"value": first["value"][:width] + late["value"][width:]}
    padded = repeated | {"value": repeated["value"] + bytes(100)}
    deployment.produce(deployment.topics.transactions, [first, repeated, other, padded, again])
    for is_scored in (False, True):
        if is_scored:
            deployment.start()
            deployment.drain()
        result = deployment.ccrwatch("label", reused, bank.ids()[1], fails=True)
        assert f"the id {reused} was reused for 2 different records, at 0:0 (" in result.stderr
        assert "), 0:4 (" in result.stderr
        assert {each.key() for each in deployment.read(deployment.topics.cases)} == {repeated["key"]}
    deployment.ccrwatch("label", reused, "--at", "0:0")
    assert last_case(deployment)[1] == first["value"]
    deployment.ccrwatch("label", reused, "--day", format_time(bank.records.times_ms[9000])[:10])
    assert last_case(deployment)[1] == again["value"]


def test_the_functions_behind_the_commands_return_what_they_did(deploy, bank):
    deployment = deploy(1)
    live = promote_model(deployment.settings, read_model(bank.model), frozen=True).model
    assert live.frozen
    scored_deployment(deployment, bank)
    top = list_alerts(deployment.settings, top=2)
    assert [each["score"] for each in top] == sorted(each["score"] for each in deployment.events())[:-3:-1]
    assert top[0]["model"] == live.id
    done = match(deployment.settings, [top[0]["id"], "unknown"], label_delay_ms=0, verdict="cleared")
    assert [(each.id, each.finding) for each in done.verdicts] == [(top[0]["id"], "cleared")]
    assert done.lost == {"unknown"}


def test_after_the_input_expires_only_an_alert_can_still_be_labelled(deploy, bank):
    deployment = scored_deployment(deploy(1, bank.model), bank)
    place = TopicPartition(deployment.topics.transactions, 0, SCORED)
    next(iter(deployment.cluster.admin.delete_records([place]).values())).result()
    events = deployment.events()
    deployment.ccrwatch("label", next(each["id"] for each in events if each["alert"]))
    plain = next(each["id"] for each in events if not each["alert"])
    assert "has since expired" in deployment.ccrwatch("label", plain, fails=True).stderr


def test_a_bad_case_or_model_is_logged_counted_and_skipped(deploy, bank):
    deployment = deploy(2, bank.model)
    case = bank.messages(0, 1)[0]
    deployment.produce(deployment.topics.models, [{"value": b"not a model"}])
    bad = [
        case | {"value": b"short"},
        case | {"headers": {"recipe": "other"}},
        case | {"headers": {"verdict": "?"}},
    ]
    deployment.produce(deployment.topics.cases, [*bad, case])
    scored_deployment(deployment, bank)
    wait_for(lambda: deployment.workers[0].metric("ccrwatch_verdicts_total", verdict="case") == 1, "the case")
    assert deployment.workers[0].metric("ccrwatch_verdicts_total", verdict="skipped") == 3
    assert "offset 1: wrong_recipe" in deployment.workers[0].log
    assert deployment.workers[0].metric("ccrwatch_skipped_models_total") == 1
    deployment.assert_scored_once(bank.ids(0, SCORED))


def test_alerts_lists_the_flagged_events_and_the_exact_top_of_a_day(shared):
    events = shared.events()
    listed = [json.loads(line) for line in shared.ccrwatch("alerts", "--format", "json").stdout.splitlines()]
    assert sorted(each["id"] for each in listed) == sorted(each["id"] for each in events if each["alert"])
    assert listed[0]["reasons"][0]["feature"] in shared.ccrwatch("alerts").stdout

    day = format_time(events[1000]["time"])[:10]
    rows = csv.DictReader(
        io.StringIO(shared.ccrwatch("alerts", "--day", day, "--top", 50, "--format", "csv").stdout)
    )
    of_day = [event["score"] for event in events if format_time(event["time"]).startswith(day)]
    assert [float(row["score"]) for row in rows] == sorted(of_day, reverse=True)[:50]


def test_status_shows_the_member_and_each_partitions_lag_and_model(shared, bank):
    rows = [json.loads(line) for line in shared.ccrwatch("status", "--format", "json").stdout.splitlines()]
    model = read_model(bank.model).id
    assert [(row["member"], row["lag"], row["model"], row["trouble"]) for row in rows] == [
        (1, 0, model, "")
    ] * 2
    assert sum(row["offset"] for row in rows) == SCORED
    assert "stable, 1 member, lag 0" in shared.ccrwatch("status").stdout
    assert "nothing to recover" in shared.ccrwatch("recover").stdout


def test_an_exported_model_scores_the_next_record_as_the_worker_would(deploy, bank, tmp_path):
    deployment = deploy(1, bank.model)
    deployment.produce(deployment.topics.transactions, bank.messages(0, SCORED))
    deployment.ccrwatch("label", "--labels", bank.labels, fails=True)  # the later ones have no record yet
    deployment.start()
    deployment.drain()
    deployment.ccrwatch("export", "-o", tmp_path / "exported")
    deployment.produce(deployment.topics.transactions, bank.messages(SCORED, SCORED + 1))
    deployment.drain()

    def score(path):
        return 1 / (
            1 + np.exp(-read_model(path).new_learner().predictor.score(bank.records.codes[SCORED:][:1])[0])
        )

    assert score(tmp_path / "exported") == pytest.approx(deployment.events()[-1]["score"], rel=1e-12)
    assert score(tmp_path / "exported") != score(bank.model)
    deployment.ccrwatch("promote", tmp_path / "exported")
    ccrwatch("backtest", bank.live, "--model", tmp_path / "exported", "--labels", bank.labels)


def test_dump_gives_back_the_records_and_verdicts_for_a_fit(deploy, bank, tmp_path):
    deployment = deploy(3, bank.model)
    deployment.ccrwatch("publish", bank.live)
    deployment.ccrwatch("label", "--labels", bank.labels)
    start, stop = (format_time(bank.records.times_ms[row]) for row in (1000, 9000))
    out, labels = tmp_path / "out.ccr", tmp_path / "labels.csv"
    deployment.ccrwatch("dump", "-o", out, "--labels-out", labels, "--from", start, "--to", stop)
    dumped, expected = Batch.join(list(CcrFile(out).batches())), bank.records[1000:9000]
    assert dumped.ids.tolist() == expected.ids.tolist()
    assert np.array_equal(dumped.codes, expected.codes)
    ids = set(bank.ids(1000, 9000))
    assert read_labels([labels]).by_id == {
        key: own for key, own in read_labels([bank.labels]).by_id.items() if key in ids
    }
    ccrwatch("fit", out, "--labels", labels, "-o", tmp_path / "refitted")
    deployment.ccrwatch("promote", tmp_path / "refitted")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (
            lambda event: [event | {"score": float(np.nextafter(event["score"], 1))}],
            "was published, and the replay gives",
        ),
        (lambda event: [event | {"alert": not event["alert"]}], "alert"),
        (lambda event: [event, event], "2 events were published"),
        (lambda event: [], "no event was published"),
    ],
)
def test_audit_names_an_event_that_was_altered_repeated_or_lost(shared, change, said):
    events = shared.events()
    victim = events[1234]
    forged = f"{shared.name}.forged-{abs(hash(said))}"
    shared.cluster.admin.create_topics([NewTopic(forged, 1)])[forged].result()
    changed = [each for event in events for each in (change(event) if event is victim else [event])]
    shared.produce(forged, [{"value": msgpack.packb(event)} for event in changed])
    error = shared.ccrwatch("audit", "--rename", f"alerts={forged}", fails=True).stderr
    assert f"partition {victim['partition']}, offset {victim['offset']} (id {victim['id']})" in error
    assert said in error


def test_promote_and_publish_refuse_what_does_not_fit(shared, bank, tmp_path):
    other = Bank.simulate(tmp_path, 4000, 60, "--case-rate", 0.02)
    assert (
        "does not fit the records now arriving" in shared.ccrwatch("promote", other.model, fails=True).stderr
    )
    assert "but the live model's is" in shared.ccrwatch("publish", other.live, fails=True).stderr
    damaged = bytearray(bank.model.read_bytes())
    damaged[-9] ^= 1
    (tmp_path / "damaged").write_bytes(damaged)
    assert "checksum" in shared.ccrwatch("promote", tmp_path / "damaged", fails=True).stderr
    broken = bytearray(bank.live.read_bytes())
    broken[-50] = ord("x")
    (tmp_path / "broken.ccr").write_bytes(broken)
    assert "record 12,000" in shared.ccrwatch("publish", tmp_path / "broken.ccr", fails=True).stderr
    assert sum(shared.cluster.ends(shared.topics.transactions, [0, 1]).values()) == SCORED


def test_init_keeps_anothers_input_and_refuses_topics_that_would_lose_state(deploy):
    deployment = deploy(partitions=0)
    topics = deployment.topics
    made = [
        NewTopic(topics.transactions, 3, config={"retention.ms": "86400000"}),
        NewTopic(topics.snapshots, 3),
    ]
    for future in deployment.cluster.admin.create_topics(made).values():
        future.result()
    wait_for(lambda: deployment.cluster.find(topics.snapshots), "the topics")
    assert (
        "exists with 3 partitions, not 5" in deployment.ccrwatch("init", "--partitions", 5, fails=True).stderr
    )
    assert "cleanup.policy=delete; it needs compact" in deployment.ccrwatch("init", fails=True).stderr
    result = deployment.ccrwatch("init", "--rename", f"snapshots={topics.snapshots}-2")
    assert "less than the label delay" in result.stderr
    assert deployment.cluster.shape(topics.journal).partitions == 3
