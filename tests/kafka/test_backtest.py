from dataclasses import replace

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.partitioner import partitions_of
from ccrwatch.ingest.times import format_time
from ccrwatch.worker.jobs.backtest import topic
from ccrwatch.worker.kafka.topics import topics_in_use
from tests.worker.backtest.runs import backtest, write_records


def from_topic(deployment, folder, *flags):
    return backtest(folder, "--topic", deployment.topics.transactions, *deployment.flags, *flags)


def keep_old_messages(deployment):
    forever = ConfigEntry("retention.ms", "-1", incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", deployment.topics.transactions, incremental_configs=[forever])
    deployment.cluster.admin.incremental_alter_configs([resource])[resource].result()


@pytest.mark.parametrize("partitions", [1, 3])
def test_the_worker_a_topic_backtest_and_a_file_backtest_agree(
    deploy, bank, tmp_path, monkeypatch, partitions
):
    deployment = deploy(partitions, bank.model)
    deployment.ccrwatch("publish", bank.live)
    deployment.ccrwatch("label", "--labels", bank.labels)
    flags = ["--model", bank.model]
    files = backtest(tmp_path, bank.live, *flags, "--labels", bank.labels, "--partitions", partitions)

    ends = {name: deployment.cluster.spans(name) for name in topics_in_use(deployment.cluster).values()}
    with_cases = from_topic(deployment, tmp_path, *flags)
    monkeypatch.setattr(topic, "_WINDOW_OFFSETS", 1000)
    with_file = from_topic(deployment, tmp_path, *flags, "--labels", bank.labels)
    assert files.rows == with_cases.rows == with_file.rows
    assert files.results["models"] == with_cases.results["models"] == with_file.results["models"]
    assert {
        name: deployment.cluster.spans(name) for name in topics_in_use(deployment.cluster).values()
    } == ends
    assert max(deployment.committed().values()) < 0
    groups = deployment.cluster.admin.list_consumer_groups().result().valid
    assert deployment.name not in [group.group_id for group in groups]

    # A worker takes its updates when they come, so only a frozen model's scores must be the same.
    deployment.ccrwatch("promote", bank.model, "--frozen")
    deployment.start()
    deployment.drain()
    frozen = backtest(tmp_path, bank.live, *flags, "--frozen", results=False)
    live = {event["id"]: event["score"] for event in deployment.events()}
    assert live == dict(zip(frozen.ids, frozen.scores, strict=True))


def test_a_late_verdict_holds_up_no_other_and_the_latest_on_a_record_stands(deploy, bank, tmp_path):
    deployment, messages = deploy(1), bank.messages(0, 3000)
    early, late = (format_time(bank.records.times_ms[row]) for row in (100, -1))
    verdicts = [(0, "case", late), (1, "case", early), (2, "case", early), (0, "cleared", early)]
    deployment.produce(deployment.topics.transactions, messages)
    deployment.produce(
        deployment.topics.cases,
        [messages[row] | {"headers": {"verdict": kind, "labelled-at": at}} for row, kind, at in verdicts],
    )
    run = from_topic(deployment, tmp_path, "--model", bank.model)
    assert (run.model["verdicts_learned"], run.results["cases"], run.results["cleared"]) == (2, 2, 1)


def test_a_range_of_times_or_offsets_equals_the_same_cut_of_the_file(deploy, bank, tmp_path):
    deployment, times_ms = deploy(2), bank.records.times_ms
    keep_old_messages(deployment)
    # Published as they happened, so that the broker's time index is of use.
    stamped = zip(bank.messages(), times_ms.tolist(), strict=True)
    deployment.produce(deployment.topics.transactions, [each | {"timestamp": ms} for each, ms in stamped])
    flags = ["--model", bank.model, "--labels", bank.labels]
    cut = ["--from", format_time(times_ms[4000]), "--to", format_time(times_ms[9000])]
    timed = from_topic(deployment, tmp_path, *flags, *cut)
    assert timed.ids == bank.ids(4000, 9000)
    assert timed.rows == backtest(tmp_path, bank.live, *flags, *cut, "--partitions", 2).rows

    second = bank.records[partitions_of(bank.records.ids, 2) == 1].ids.astype(str).tolist()
    assert from_topic(deployment, tmp_path, *flags, "--offsets", "1:100-350").ids == second[100:350]
    assert len(from_topic(deployment, tmp_path, *flags, "--offsets", "-50").rows) == 100


def test_a_mistyped_year_in_one_partition_holds_up_no_label(deploy, bank, tmp_path, monkeypatch):
    deployment, times_ms = deploy(2), bank.records.times_ms[:6000].copy()
    times_ms[[0, 700, 701, 3000]] += 20_000 * DAY_MS
    path = write_records(tmp_path / "odd.ccr", bank.layout, replace(bank.records[:6000], times_ms=times_ms))
    deployment.ccrwatch("publish", path)
    flags = ["--model", bank.model, "--labels", bank.labels]
    monkeypatch.setattr(topic, "_WINDOW_OFFSETS", 1000)
    runs = [from_topic(deployment, tmp_path, *flags), backtest(tmp_path, path, *flags, "--partitions", 2)]
    assert sorted(runs[0].rows, key=str) == sorted(runs[1].rows, key=str)


def test_records_published_ahead_of_their_time_are_found(deploy, bank, tmp_path):
    deployment = deploy(1)
    keep_old_messages(deployment)
    deployment.produce(
        deployment.topics.transactions, [each | {"timestamp": 1} for each in bank.messages(0, 500)]
    )
    start = format_time(bank.records.times_ms[200])
    assert from_topic(deployment, tmp_path, "--model", bank.model, "--from", start).ids == bank.ids(200, 500)


def test_it_ends_by_itself_on_markers_aborted_records_and_empty_partitions(
    deploy, bank, tmp_path, monkeypatch
):
    deployment = deploy(3)
    name = deployment.topics.transactions
    producer = Producer(
        {"bootstrap.servers": deployment.settings.bootstrap, "transactional.id": deployment.name}
    )
    producer.init_transactions()
    for start, stop, commits in [(0, 50, True), (50, 700, False), (700, 720, True), (720, 730, False)]:
        producer.begin_transaction()
        for message in bank.messages(start, stop):
            producer.produce(name, partition=1, **message)
        producer.flush()
        (producer.commit_transaction if commits else producer.abort_transaction)()
    monkeypatch.setattr(topic, "_WINDOW_OFFSETS", 1)
    assert from_topic(deployment, tmp_path, "--model", bank.model).ids == bank.ids(0, 50) + bank.ids(700, 720)


def test_it_says_when_retention_has_cut_the_range(deploy, bank, tmp_path):
    deployment = deploy(1)
    name, times_ms = deployment.topics.transactions, bank.records.times_ms
    deployment.produce(name, bank.messages(0, 600))
    for deleted in deployment.cluster.admin.delete_records([TopicPartition(name, 0, 200)]).values():
        deleted.result()
    for flags, first, is_cut in [
        ([], 200, True),
        (["--from", format_time(times_ms[100])], 200, True),
        (["--from", format_time(times_ms[300])], 300, False),
        (["--offsets", "100-"], 200, True),
        (["--offsets", "200-"], 200, False),
    ]:
        run = from_topic(deployment, tmp_path, "--model", bank.model, *flags)
        assert run.ids == bank.ids(first, 600)
        assert ("Retention has cut the range" in run.stderr) == is_cut


def test_messages_that_a_worker_would_refuse_are_counted_and_never_scored(deploy, bank, tmp_path):
    deployment = deploy(1)
    name, flags = deployment.topics.transactions, ["--model", bank.model]
    refused = deployment.ccrwatch("backtest", "--topic", "absent-" + name, *flags, fails=True)
    assert "does not exist" in refused.stderr
    deployment.produce(name, [each | {"headers": {"recipe": "other"}} for each in bank.messages(0, 5)])
    assert "5 wrong_recipe" in deployment.ccrwatch("backtest", "--topic", name, *flags, fails=True).stderr
    deployment.produce(name, [*bank.messages(5, 9), {"value": b"short"}, *bank.messages(9, 20)])
    run = from_topic(deployment, tmp_path, *flags)
    assert run.ids == bank.ids(5, 20)
    assert "1 truncated, 5 wrong_recipe" in run.stderr
