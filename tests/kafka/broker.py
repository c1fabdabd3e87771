"""Real Apache Kafka on loopback, from Apache's jars. For the tests, the benchmarks and `make broker`."""

import base64
import contextlib
import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from confluent_kafka import KafkaException, Producer

KAFKA_VERSION = "4.2.1"
POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>ccrwatch</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""
# Short waits, so that a test sees in seconds what takes minutes by default. Size limits stay as shipped.
IMPATIENT = {
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "group.consumer.min.session.timeout.ms": 3000,
    "group.consumer.session.timeout.ms": 4000,
    "group.consumer.min.heartbeat.interval.ms": 300,
    "group.consumer.heartbeat.interval.ms": 300,
    "log.cleaner.backoff.ms": 500,
    "log.cleaner.dedupe.buffer.size": 8 * 2**20,
    "log.retention.check.interval.ms": 1000,
    "log.initial.task.delay.ms": 500,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
}
START_TIMEOUT_S = 120


class BrokerUnavailableError(Exception):
    pass


def built_once(name, build):
    """A folder in the cache. If it is not there, `build` makes it in a scratch folder and returns it."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ccrwatch"
    folder = cache / name
    for tool in ["java"] if folder.is_dir() else ["java", "mvn"]:
        if not shutil.which(tool):
            raise BrokerUnavailableError(f"{name} needs Java 17 and Maven; `{tool}` is not on PATH")
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # test processes run side by side
        if not folder.is_dir():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                build(Path(scratch)).rename(folder)
    return folder


def maven(scratch, *arguments):
    done = subprocess.run(["mvn", "-q", "-B", *arguments], cwd=scratch, capture_output=True, text=True)
    if done.returncode:
        cause = " ".join((done.stdout + done.stderr).split())[:300]
        raise BrokerUnavailableError(f"Maven could not fetch what is needed: {cause}")


def fetch_jars(scratch, pom=POM):
    (scratch / "pom.xml").write_text(pom)
    maven(scratch, "dependency:copy-dependencies", "-DoutputDirectory=jars")
    return scratch / "jars"


def kafka_jars():
    return built_once(f"kafka-{KAFKA_VERSION}", fetch_jars)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Broker:
    """A KRaft cluster. Node 1 is also its only controller, so any other node may be stopped."""

    def __init__(self, nodes=1, port=None, properties=None, format_arguments=(), quick_start=True):
        self.ports = {node: free_port() for node in range(1, nodes + 1)} | ({1: port} if port else {})
        self.bootstrap = ",".join(f"127.0.0.1:{port}" for port in self.ports.values())
        self.controller_port = free_port()
        self.properties = dict(properties or {})
        self._format_arguments = list(format_arguments)
        self._java = ["java", "-Xmx768m", "-XX:+UseSerialGC", "-cp", f"{kafka_jars()}/*"]
        self._java += ["-XX:TieredStopAtLevel=1"] if quick_start else []
        self._processes = {}

    def __enter__(self):
        with contextlib.ExitStack() as undo:
            self.folder = Path(undo.enter_context(tempfile.TemporaryDirectory(prefix="ccrwatch-kafka-")))
            undo.callback(lambda: [self.stop(node) for node in list(self._processes)])
            cluster_id = base64.urlsafe_b64encode(b"\0" + uuid.uuid4().bytes[1:]).decode().rstrip("=")
            for node in self.ports:
                self._format(node, cluster_id)
                self.start(node)
            self.wait_until_ready()
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_):
        self._undo.close()

    def start(self, node=1):
        with (self.folder / f"{node}.log").open("ab") as log:
            command = [*self._java, "kafka.Kafka", self.folder / f"{node}.properties"]
            self._processes[node] = subprocess.Popen(command, stdout=log, stderr=log)

    def stop(self, node=1, how=signal.SIGKILL):
        process = self._processes.pop(node)
        process.send_signal(how)
        process.wait()

    def freeze(self, node=1):
        self._processes[node].send_signal(signal.SIGSTOP)

    def wait_until_ready(self):
        """Ready means that every node is known and a transaction can start."""
        deadline = time.monotonic() + START_TIMEOUT_S
        probe = Producer({"bootstrap.servers": self.bootstrap, "transactional.id": "probe", "log_level": 0})
        while time.monotonic() < deadline and all(each.poll() is None for each in self._processes.values()):
            with contextlib.suppress(KafkaException):
                if len(probe.list_topics(timeout=1).brokers) == len(self._processes):
                    probe.init_transactions(2)
                    return
            time.sleep(0.1)
        logs = "".join(log.read_text()[-3000:] for log in self.folder.glob("*.log"))
        raise RuntimeError(f"Kafka did not start:\n{logs}")

    def wait_until_in_sync(self):
        """Only then can another node be lost without loss."""
        self.wait_until_ready()
        client = Producer({"bootstrap.servers": self.bootstrap, "log_level": 0})
        deadline = time.monotonic() + START_TIMEOUT_S
        while time.monotonic() < deadline:
            with contextlib.suppress(KafkaException):
                topics = client.list_topics(timeout=5).topics.values()
                if all(
                    len(each.isrs) == len(self.ports)
                    for topic in topics
                    for each in topic.partitions.values()
                ):
                    return
            time.sleep(0.2)
        raise RuntimeError("a replica did not catch up")

    def _format(self, node, cluster_id):
        listener = f"PLAINTEXT://127.0.0.1:{self.ports[node]}"
        controller = f"127.0.0.1:{self.controller_port}"
        copies = len(self.ports)
        properties = {
            "process.roles": "broker,controller" if node == 1 else "broker",
            "node.id": node,
            "controller.quorum.voters": f"1@{controller}",
            "listeners": f"{listener},CONTROLLER://{controller}" if node == 1 else listener,
            "advertised.listeners": listener,
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "log.dirs": self.folder / f"data-{node}",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": copies,
            "transaction.state.log.replication.factor": copies,
            "transaction.state.log.min.isr": copies // 2 + 1,
        }
        file = self.folder / f"{node}.properties"
        merged = properties | IMPATIENT | self.properties
        file.write_text("".join(f"{key}={value}\n" for key, value in merged.items()))
        command = [*self._java, "kafka.tools.StorageTool", "format", "-t", cluster_id, "-c", file]
        done = subprocess.run([*command, *self._format_arguments], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"Kafka could not format its storage:\n{done.stdout}{done.stderr}")


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 9092
    try:
        with Broker(port=port, quick_start=False) as broker, contextlib.suppress(KeyboardInterrupt):
            print(f"Kafka {KAFKA_VERSION} listens on {broker.bootstrap}. Ctrl-C stops it.", flush=True)
            signal.pause()
    except BrokerUnavailableError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
