"""100,000 records over 6 partitions, while workers join, leave and are killed."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from ccrwatch.ingest.labels import read_labels, write_labels
from tests.bank import Bank

PARTITIONS, RECORDS, PARTS = 6, 100_000, 10
FREQUENT_SNAPSHOTS = ("--snapshot-records", 3000)


@pytest.fixture(scope="module")
def big_bank(tmp_path_factory):
    return Bank.simulate(tmp_path_factory.mktemp("big"), 2 * RECORDS, 100, "--case-rate", 0.003)


def publish_in_parts(deployment, bank, between_parts):
    """Each part is still arriving, and being scored, when the disturbance comes."""
    with ThreadPoolExecutor(1) as publisher:
        for part in range(PARTS):
            size = RECORDS // PARTS
            messages = bank.messages(part * size, (part + 1) * size)
            arriving = publisher.submit(trickle, deployment, messages)
            between_parts(part)
            arriving.result()


def trickle(deployment, messages):
    def slowly():
        for number, message in enumerate(messages):
            time.sleep(0.02 * (number % 100 == 0))
            yield message

    deployment.produce(deployment.topics.transactions, slowly())


class Chaos:
    def __init__(self, deployment, seed):
        self.deployment, self.random = deployment, random.Random(seed)
        self.alive = [deployment.start(*FREQUENT_SNAPSHOTS).wait_until_ready()]
        self.moves = ["kill", "join", "kill", "leave", "kill"] * (PARTS // 5)
        self.random.shuffle(self.moves)
        self.killed_while_scoring = 0

    def strike(self, part):
        newcomer = self.deployment.start(*FREQUENT_SNAPSHOTS)
        time.sleep(self.random.uniform(0.2, 1.8))
        move = self.moves[part]
        if move != "join":
            victim = self.alive.pop(self.random.randrange(len(self.alive)))
            assert victim.process.poll() is None, victim.log
            self.killed_while_scoring += move == "kill" and victim.metric("ccrwatch_records_total") > 0
            victim.kill() if move == "kill" else victim.stop()
        self.alive.append(newcomer.wait_until_ready())

    def end(self):
        self.deployment.drain()
        cases = self.deployment.read(self.deployment.topics.cases)
        assert len(cases) > 150
        self.deployment.wait_for_learner(records=RECORDS, verdicts=len(cases), waiting_verdicts=0)
        for worker in self.alive:
            worker.stop()
        assert self.killed_while_scoring >= 2


def test_each_record_is_scored_once_and_each_case_learned_once_through_kills_and_a_promotion(
    deploy, big_bank, tmp_path
):
    deployment = deploy(PARTITIONS, big_bank.model)
    labels = read_labels([big_bank.labels]).by_id
    last_day_ms = big_bank.records.times_ms[-1] - 86_400_000
    size = RECORDS // PARTS
    chaos = Chaos(deployment, seed=2)

    def strike_and_label(part):
        earlier = big_bank.ids(max(part - 1, 0) * size, part * size)
        due = [
            labels[each][0]
            for each in earlier
            if each in labels and labels[each][0].labelled_at_ms < last_day_ms
        ]
        if due:
            write_labels(tmp_path / "due.csv", due)
            deployment.ccrwatch("label", "--labels", tmp_path / "due.csv")
        if part == 1:  # before any case, so that the count of verdicts starts here
            deployment.ccrwatch("promote", big_bank.model, "--alerts-per-day", 30)
        chaos.strike(part)

    publish_in_parts(deployment, big_bank, strike_and_label)
    chaos.end()

    for entries in deployment.journal().values():
        assert [entry["sequence"] for entry in entries] == list(range(len(entries)))
    assert len(Counter(event["model"] for event in deployment.events())) == 2
    deployment.assert_scored_once(big_bank.ids())
