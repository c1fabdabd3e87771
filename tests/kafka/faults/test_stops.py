"""One worker, whose partitions are each broken in another way."""

import json
from enum import IntEnum, auto
from types import SimpleNamespace

import pytest

from ccrwatch.worker.kafka.messages.journal import Entry, Kind
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.stages.scorer.snapshots import Checkpoint
from tests.kafka.deployment import Deployment, wait_for
from tests.kafka.faults import actions, injections
from tests.kafka.faults.actions import Traffic


class Broken(IntEnum):
    NOT = 0
    CORRUPT_SNAPSHOT = auto()
    PARTIAL_SNAPSHOT = auto()
    MISSING_SNAPSHOT = auto()
    NO_SNAPSHOTS = auto()
    NEWER_SNAPSHOT = auto()
    UNSCORED_INPUT_EXPIRED = auto()
    REPLAY_INPUT_EXPIRED = auto()
    OFFSET_FORWARDS = auto()
    OFFSET_BACKWARDS = auto()
    OFFSET_BACKWARDS_ON_PURPOSE = auto()
    JOURNAL_HOLDS_AN_OLD_REQUEST = auto()
    SNAPSHOT_BEHIND_AN_OPEN_TRANSACTION = auto()
    ABORTED_TRANSACTION_LAST = auto()


DAMAGE = {
    Broken.CORRUPT_SNAPSHOT: "corrupt",
    Broken.PARTIAL_SNAPSHOT: "partial",
    Broken.MISSING_SNAPSHOT: "missing",
    Broken.NO_SNAPSHOTS: "none",
    Broken.NEWER_SNAPSHOT: "newer",
}
SNAPSHOT, SCORED, SENT = 100, 130, 160  # offsets


@pytest.fixture(scope="module")
def night(bootstrap, bank, tmp_path_factory):
    deployment = Deployment(bootstrap, tmp_path_factory.mktemp("night"))
    try:
        deployment.ccrwatch("init", "--partitions", len(Broken))
        deployment.ccrwatch("promote", bank.model)
        yield break_everything(deployment, Traffic(deployment, bank))
    finally:
        deployment.close()


def break_everything(deployment, traffic):
    topics, everywhere = deployment.topics, range(len(Broken))
    junk = {"key": b"junk", "value": b"junk"}
    hiding = junk | {"partition": Broken.SNAPSHOT_BEHIND_AN_OPEN_TRANSACTION}
    damaging = injections.prelude(injections.damage_snapshots, {int(key): DAMAGE[key] for key in DAMAGE})
    first = deployment.start("--snapshot-records", SNAPSHOT, prelude=damaging).wait_until_ready()
    still_open = actions.open_transaction(deployment, topics.snapshots, [hiding])
    traffic.send(SNAPSHOT, everywhere)
    wait_for(lambda: snapshot_offsets(deployment) == {SNAPSHOT}, lambda: deployment.logs)
    traffic.send(SCORED - SNAPSHOT, everywhere)
    deployment.drain()
    first.kill()

    traffic.send(SENT - SCORED, everywhere)
    for topic in (topics.snapshots, topics.journal):
        last = junk | {"partition": Broken.ABORTED_TRANSACTION_LAST}
        actions.open_transaction(deployment, topic, [last]).abort_transaction()
    actions.expire(deployment, topics.transactions, Broken.UNSCORED_INPUT_EXPIRED, SCORED + 10)
    actions.expire(deployment, topics.transactions, Broken.REPLAY_INPUT_EXPIRED, SCORED - 10)
    actions.move_offset(deployment, Broken.OFFSET_FORWARDS, SCORED + 10)
    for partition in Broken.OFFSET_BACKWARDS, Broken.OFFSET_BACKWARDS_ON_PURPOSE:
        actions.move_offset(deployment, partition, SCORED - 10)
    actions.move_offset(deployment, Broken.JOURNAL_HOLDS_AN_OLD_REQUEST, SCORED)
    old = Entry(Kind.RECOVER, 5, 5, state=1).message()
    stale = {"key": old.key, "value": old.value, "partition": Broken.JOURNAL_HOLDS_AN_OLD_REQUEST}
    deployment.produce(topics.journal, [stale])

    worker = deployment.start()
    actions.advice(worker, Broken.JOURNAL_HOLDS_AN_OLD_REQUEST, "foreign_offset")  # next: the hidden one
    still_open.abort_transaction()
    return SimpleNamespace(deployment=deployment, worker=worker, ids_of=traffic.ids_of)


def snapshot_offsets(deployment):
    with Reader(deployment.cluster) as reader:
        notes = map(Checkpoint.on, reader.committed(range(len(Broken))).values())
        return {note and note.snapshot.next_offset for note in notes}


def scored(night, partition):
    return [event["id"] for event in night.deployment.events() if event["partition"] == partition]


def audit(night, partition, *flags):
    night.deployment.drain([partition])
    return night.deployment.ccrwatch("audit", "--partition", int(partition), *flags).stdout


def recover(night, partition, cause, *more):
    actions.advice(night.worker, partition, cause)
    assert scored(night, partition) == night.ids_of[partition][:SCORED]
    assert night.deployment.status()[partition]["trouble"] == cause
    wait_for(
        lambda: f"partition {partition} is stopped" in night.worker.get("/readyz")[1], "readiness to fail"
    )
    return actions.follow_advice(night.deployment, night.worker, partition, cause, *more)


def said_of(night, partition):
    lines = [json.loads(line)["message"] for line in night.worker.log.splitlines()]
    return "\n".join(line for line in lines if line.startswith(f"partition {partition} "))


@pytest.mark.parametrize(
    "partition",
    [Broken.NOT, Broken.SNAPSHOT_BEHIND_AN_OPEN_TRANSACTION, Broken.ABORTED_TRANSACTION_LAST],
    ids=lambda each: each.name,
)
def test_a_sound_partition_goes_on_from_its_latest_snapshot(night, partition):
    assert f"audit passed: {SENT} events" in audit(night, partition, "--strict")
    assert scored(night, partition) == night.ids_of[partition]
    assert "fell back" not in said_of(night, partition)


@pytest.mark.parametrize(
    ("partition", "why"),
    [
        (Broken.CORRUPT_SNAPSHOT, "checksum does not match"),
        (Broken.PARTIAL_SNAPSHOT, "incomplete"),
        (Broken.MISSING_SNAPSHOT, "missing"),
    ],
)
def test_a_damaged_snapshot_falls_back_loudly_to_an_older_one(night, partition, why):
    assert f"audit passed: {SENT} events" in audit(night, partition, "--strict")
    assert scored(night, partition) == night.ids_of[partition]
    assert "fell back to an older snapshot" in said_of(night, partition)
    assert why in said_of(night, partition)


def test_with_no_snapshot_recover_repeats_nothing(night):
    said = recover(night, Broken.NO_SNAPSHOTS, "no_snapshot")
    assert "no record is skipped or repeated" in said
    assert f"audit passed: {SENT - SCORED} events" in audit(night, Broken.NO_SNAPSHOTS)
    assert scored(night, Broken.NO_SNAPSHOTS) == night.ids_of[Broken.NO_SNAPSHOTS]


def test_a_snapshot_from_a_newer_release_is_neither_passed_over_nor_overwritten(night):
    deployment, partition = night.deployment, Broken.NEWER_SNAPSHOT
    night.worker.wait_for_log(f"partition {partition} is stopped: the snapshot has format version 2")
    refusal = deployment.ccrwatch("recover", "--partition", int(partition), fails=True).stderr
    assert "Deploy the release that wrote it" in refusal
    assert scored(night, partition) == night.ids_of[partition][:SCORED]
    snapshots = [
        each for each in deployment.read(deployment.topics.snapshots) if each.partition() == partition
    ]
    assert len({dict(each.headers())["whole"] for each in snapshots}) == 2


def test_input_that_expired_unscored_is_a_recorded_gap(night):
    partition = Broken.UNSCORED_INPUT_EXPIRED
    assert f"offsets {SCORED} to {SCORED + 9} are never scored" in recover(night, partition, "input_expired")
    assert f"audit passed: {SENT - SCORED - 10} events" in audit(night, partition)
    strict = night.deployment.ccrwatch("audit", "--partition", int(partition), "--strict", fails=True)
    assert (strict.exit_code, "audit incomplete" in strict.stdout, "passed" in strict.stdout) == (
        3,
        True,
        False,
    )
    ids = night.ids_of[partition]
    assert scored(night, partition) == ids[:SCORED] + ids[SCORED + 10 :]
    (gap,) = [entry for entry in night.deployment.journal()[partition] if entry["kind"] == "gap"]
    assert (gap["kind"], gap["subject"], gap["offset"]) == ("gap", SCORED, SCORED + 10)


def test_input_that_expired_before_its_replay_costs_no_event(night):
    partition = Broken.REPLAY_INPUT_EXPIRED
    assert "no record is skipped or repeated" in recover(night, partition, "input_expired")
    assert f"audit passed: {SENT - SCORED} events" in audit(night, partition)
    assert scored(night, partition) == night.ids_of[partition]


@pytest.mark.parametrize(
    "partition",
    [Broken.OFFSET_FORWARDS, Broken.OFFSET_BACKWARDS, Broken.JOURNAL_HOLDS_AN_OLD_REQUEST],
    ids=lambda each: each.name,
)
def test_after_an_offset_was_moved_recover_finds_the_first_record_with_no_event(night, partition):
    assert f"from offset {SCORED}; no record is skipped" in recover(night, partition, "foreign_offset")
    assert f"audit passed: {SENT} events" in audit(night, partition, "--strict")
    assert scored(night, partition) == night.ids_of[partition]


def test_recover_honours_a_moved_offset_when_told_to_and_says_what_that_repeats(night):
    partition = Broken.OFFSET_BACKWARDS_ON_PURPOSE
    said = recover(night, partition, "foreign_offset", "--offset", "committed")
    assert f"offsets {SCORED - 10} to {SCORED - 1} get a second event" in said
    assert "had it scored twice" in audit(night, partition)
    ids = night.ids_of[partition]
    assert sorted(scored(night, partition)) == sorted(ids + ids[SCORED - 10 : SCORED])
