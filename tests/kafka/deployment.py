"""A deployment under test: its topics on a real broker, and its workers as real processes."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from collections import Counter
from functools import cached_property
from pathlib import Path

import msgpack
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.settings import Settings
from ccrwatch.worker.stages.learner.snapshots import LearnerNote
from tests.commands import ccrwatch

ROOT = Path(__file__).parents[2]
# A dead worker is noticed, and its open transaction aborted, in seconds.
IMPATIENT = {"session.timeout.ms": 3000, "heartbeat.interval.ms": 300, "transaction.timeout.ms": 5000}
TIMEOUT_S = 120


def wait_for(condition, what, timeout_s=TIMEOUT_S):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(0.05)
    return result


class WorkerProcess:
    """`ccrwatch run`. `prelude` is Python to run first, for a test that injects a fault."""

    def __init__(self, arguments, log_path, prelude="", environment=None):
        self.log_path = log_path
        program = f"{prelude}\nfrom ccrwatch.worker.cli.main import main\nmain()"
        with log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-c", program, "run", *map(str, arguments)],
                cwd=ROOT,
                env=os.environ | (environment or {}),
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return self.log_path.read_text()

    def wait_for_log(self, text):
        wait_for(
            lambda: text in self.log or self.process.poll() is not None, lambda: f"{text!r} in\n{self.log}"
        )
        assert text in self.log, self.log

    @cached_property
    def url(self):
        self.wait_for_log('"metrics"')
        line = next(line for line in self.log.splitlines() if '"metrics"' in line)
        return json.loads(line)["metrics"].removesuffix("/metrics")

    def get(self, path):
        """The status and the body."""
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                self.url + path
            ) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def wait_until_ready(self):
        wait_for(lambda: self.get("/readyz")[0] == 200, lambda: f"readiness:\n{self.log}")
        return self

    def wait_until_frozen(self):
        state = Path(f"/proc/{self.process.pid}/stat")
        wait_for(lambda: state.read_text().rpartition(") ")[2].startswith("T"), lambda: self.log)

    def samples(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        named = (sample for family in families for sample in family.samples if sample.name == name)
        return [sample for sample in named if labels.items() <= sample.labels.items()]

    def metric(self, name, **labels):
        return sum(sample.value for sample in self.samples(name, **labels))

    def running(self):
        """Partitions by their number, and other stages by their name."""
        running = set()
        for entry in (json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{")):
            if " is running " in entry["message"]:
                running.add(entry["partition"] if entry["stage"] == "scorer" else entry["stage"])
            elif entry["message"] in ("partitions revoked", "partitions lost"):
                running -= {*entry["partitions"], *entry["stages"]}
        return running

    def owns(self):
        """How many partitions it is scoring."""
        return sum(isinstance(each, int) for each in self.running())

    def hosts(self, stage):
        return stage in self.running()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """SIGTERM, which must end in a clean exit."""
        self.wait_for_log("starting")  # before that, the signal has no handler
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(TIMEOUT_S) == 0, self.log


class Deployment:
    def __init__(self, bootstrap, folder):
        self.name = f"test-{uuid.uuid4().hex[:8]}"
        self.settings = Settings(bootstrap=bootstrap, name=self.name)
        self.topics = self.settings.topics
        self.flags = ["--bootstrap", bootstrap, "--name", self.name]
        self.folder = folder
        self.workers = []
        self._client = {"bootstrap.servers": bootstrap, "log_level": 0}

    @cached_property
    def cluster(self):
        return Cluster(self.settings)

    def ccrwatch(self, *arguments, fails=False):
        return ccrwatch(*arguments, *self.flags, fails=fails)

    def start(self, *arguments, prelude="", environment=None, is_impatient=True):
        impatient = [f"-X{name}={value}" for name, value in IMPATIENT.items() if is_impatient]
        log_path = self.folder / f"{self.name}-worker-{len(self.workers)}.log"
        arguments = [*self.flags, "--metrics", "0", *impatient, *arguments]
        self.workers.append(WorkerProcess(arguments, log_path, prelude, environment))
        return self.workers[-1]

    def close(self):
        for worker in self.workers:
            worker.kill()
        if "_consumer" in vars(self):
            self._consumer.close()

    @property
    def logs(self):
        return "\n".join(f"--- {worker.log_path.name}\n{worker.log[-4000:]}" for worker in self.workers)

    def produce(self, topic, messages):
        """Each message is the keyword arguments of `Producer.produce`."""
        producer = Producer(self._client | {"partitioner": "murmur2_random", "message.max.bytes": 2**20})
        failures = []
        for message in messages:
            producer.produce(topic, **message, on_delivery=lambda error, _: error and failures.append(error))
        assert producer.flush(TIMEOUT_S) == 0
        assert not failures

    def committed(self, topic=None):
        topic = topic or self.topics.transactions
        places = [TopicPartition(topic, each) for each in self._partitions(topic)]

        def ask():
            try:
                return self._consumer.committed(places, timeout=TIMEOUT_S)
            except KafkaException as error:
                if error.args[0].code() != KafkaError.NOT_COORDINATOR:
                    raise

        return {place.partition: place.offset for place in wait_for(ask, "the group's coordinator")}

    def drain(self, partitions=None, topic=None):
        """Wait until the group has committed all of the input that is there now."""
        topic = topic or self.topics.transactions
        ends = self.cluster.ends(topic, partitions or self._partitions(topic), undecided=True)

        def is_drained():
            committed = self.committed(topic)
            return all(committed[partition] >= end for partition, end in ends.items())

        wait_for(is_drained, lambda: f"offsets {self.committed(topic)} to reach {ends}:\n{self.logs}")

    def read(self, topic):
        """What a plain read_committed consumer gets, once every transaction begun so far has ended."""
        ends = self.cluster.ends(topic, self._partitions(topic), undecided=True)
        self._consumer.assign([TopicPartition(topic, partition, -2) for partition in ends])
        messages, deadline = [], time.monotonic() + TIMEOUT_S
        while ends:
            assert time.monotonic() < deadline, f"{topic} was not readable up to {ends}"
            for message in self._consumer.consume(10_000, 0.01):
                if not message.error():
                    messages.append(message)
                elif message.error().code() == KafkaError._PARTITION_EOF and message.offset() >= ends.get(
                    message.partition(), 0
                ):
                    ends.pop(message.partition(), None)
        self._consumer.unassign()
        return messages

    def events(self):
        events = [msgpack.unpackb(message.value()) for message in self.read(self.topics.alerts)]
        return sorted(events, key=lambda event: (event["partition"], event["offset"]))

    def journal(self):
        """By partition."""
        entries = {partition: [] for partition in self._partitions(self.topics.journal)}
        for message in self.read(self.topics.journal):
            entries[message.partition()].append(msgpack.unpackb(message.value()))
        return entries

    def drain_events(self, topic, count):
        """Wait until the history has read the raw topic, and the scorers all that it wrote."""
        wait_for(
            lambda: f"history: {count:,} events from {topic}, lag 0" in self.ccrwatch("status").stdout,
            lambda: self.ccrwatch("status").stdout + self.logs,
        )
        self.drain()

    def status(self):
        """By partition."""
        return [json.loads(line) for line in self.ccrwatch("status", "--format", "json").stdout.splitlines()]

    def learner(self):
        """The note on its last commit."""
        with Reader(self.cluster) as reader:
            return LearnerNote.on(reader.committed([0], self.topics.samples)[0])

    def wait_for_learner(self, **expected):
        wait_for(
            lambda: (note := self.learner()) and expected.items() <= note._asdict().items(),
            lambda: f"{expected} in {self.learner()}:\n{self.logs}",
        )

    def assert_scored_once(self, ids):
        """And that an audit confirms every score."""
        scored, sent = Counter(event["id"] for event in self.events()), Counter(ids)
        missing, extra = list(sent - scored), list(scored - sent)
        assert scored == sent, (
            f"{len(missing)} missing, {missing[:20]}, and {len(extra)} too many, {extra[:20]}; "
            f"the last sent were {list(sent)[-3:]}\n{self.logs[-20_000:]}"
        )
        assert f"audit passed: {len(ids):,} events confirmed" in self.ccrwatch("audit", "--strict").stdout

    def _partitions(self, topic):
        return self.cluster.partitions(topic)

    @cached_property
    def _consumer(self):
        own = {"group.id": self.name, "enable.auto.commit": False, "enable.partition.eof": True}
        return Consumer(self._client | own | {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10})
