"""Kafka Streams and Quix Streams on JSON payments, exactly once, with no model.

For each payment they publish a count and a sum for its card and its terminal, over the hour, the day and the
week that it falls in. All is in their favour: such tumbling windows need no buffer of events, an entity is
one small value in the store, the input has one partition and is keyed by card so that nothing is
repartitioned, the output is packed bytes, and they commit once a second.

python -m benchmarks.speed.peers.windows BOOTSTRAP    checks their values, and gives their rates
"""

import hashlib
import subprocess
import sys
import tempfile
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import NewTopic

from benchmarks.speed.group import Rate, committed, peer, rate
from ccrwatch.ingest.simulator import Simulation
from ccrwatch.ingest.simulator.payments import payments
from ccrwatch.worker.kafka.clients import new_producer
from tests.kafka.broker import POM, built_once, fetch_jars
from tests.kafka.deployment import Deployment, wait_for

PAYMENTS = {"Kafka Streams": 6_000_000, "Quix Streams": 300_000}
_HERE = Path(__file__).parent
_PAYMENTS_A_DAY = 30_000  # so both see the same 20,000 cards


def command(name: str) -> list[str | Path]:
    if name == "Quix Streams":
        return [Path(sys.prefix, "quix/bin/python"), "-P", _HERE / "quix_windows.py"]
    source = _HERE / "Windows.java"

    def build(scratch: Path) -> Path:
        jars = fetch_jars(scratch, POM.replace("kafka_2.13", "kafka-streams"))
        subprocess.run(["javac", "-cp", f"{jars}/*", "-d", jars, source], check=True)
        return jars

    jars = built_once(f"streams-{hashlib.sha256(source.read_bytes() + POM.encode()).hexdigest()[:12]}", build)
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"
    return ["java", "-Xmx2g", "-Xmn512m", "-XX:+UseSerialGC", quiet, "-cp", f"{jars}:{jars}/*", "Windows"]


def measure(name: str, group: Deployment, records: int) -> Rate:
    """The peer's rate from the group's input topic to its alerts topic.

    The first half of the input is not timed, since Java spends it compiling. The rest must take several
    commits, so give Kafka Streams millions of payments.
    """
    with tempfile.TemporaryDirectory() as state, peer(command(name), group, 0, state) as process:
        wait_for(lambda: process.poll() is not None or committed(group) >= records / 2, name, timeout_s=600)
        return rate(group, [process], records)


def fill(group: Deployment, simulation: Simulation) -> None:
    """JSON payments on the group's input topic, keyed by card."""
    producer = new_producer(group.settings)
    for part in payments(simulation):
        spelled = part.frame.with_columns(pl.col("time").dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ"))
        for card, value in zip(part.frame["card"], spelled.write_ndjson().splitlines(), strict=True):
            producer.produce(group.topics.transactions, value, card)
        assert producer.flush(60) == 0


def check(group: Deployment, simulation: Simulation) -> None:
    """The first totals that a peer has committed are those that polars gives."""
    table = pl.concat(part.frame for part in islice(payments(simulation), 8))
    expected = table.select(
        total.over(entity, pl.col("time").dt.epoch("s") // length_s).alias(f"{entity} {length_s} {kind}")
        for entity in ("card", "terminal")
        for length_s in (3600, 86_400, 7 * 86_400)
        for kind, total in (("count", pl.col("amount").cum_count()), ("sum", pl.col("amount").cum_sum()))
    )
    values = []
    with closing(Consumer({"bootstrap.servers": group.settings.bootstrap, "group.id": "check"})) as consumer:
        consumer.assign([TopicPartition(group.topics.alerts, 0, 0)])

        def has_all() -> bool:
            values.extend(message.value() for message in consumer.consume(10_000, 0.1))
            return len(values) >= table.height

        wait_for(has_all, "the peer's totals")
    found = np.frombuffer(b"".join(values[: table.height]), ",".join([">i8,>f8"] * 6))
    np.testing.assert_allclose(np.array(found.tolist()), expected.to_numpy())


def main(bootstrap: str) -> None:
    for name, records in PAYMENTS.items():
        simulation = Simulation(records=records, days=records // _PAYMENTS_A_DAY)
        with tempfile.TemporaryDirectory() as folder, closing(Deployment(bootstrap, Path(folder))) as group:
            admin, topics = group.cluster.admin, (group.topics.transactions, group.topics.alerts)
            for created in admin.create_topics([NewTopic(topic, 1) for topic in topics]).values():
                created.result()
            try:
                fill(group, simulation)
                measured = measure(name, group, simulation.records)
                check(group, simulation)
                print(f"{name}: the totals are right; {measured.per_cpu_second:,.0f} records a CPU-second")
            finally:
                own = [topic for topic in admin.list_topics(timeout=30).topics if group.name in topic]
                for deleted in admin.delete_topics(own).values():
                    deleted.result()


if __name__ == "__main__":
    main(*sys.argv[1:])
