"""Kafka Streams and Quix Streams on JSON payments, exactly once, with no model.

For each payment they publish a count and a sum for its card and its terminal, over the hour, the day and the
week that it falls in. All is in their favour: such tumbling windows need no buffer of events, an entity is
one small value in the store, the input has one partition and is keyed by card so that nothing is
repartitioned, the output is packed bytes, and they commit once a second.
"""

import hashlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
from confluent_kafka import Consumer, TopicPartition

from benchmarks.speed.group import Rate, committed, peer, rate
from ccrwatch.ingest.simulator import Simulation
from ccrwatch.ingest.simulator.payments import payments
from ccrwatch.worker.kafka.clients import new_producer
from ccrwatch.worker.kafka.writer import send_alike
from tests.kafka.broker import POM, built_once, fetch_jars
from tests.kafka.deployment import Deployment, wait_for

PAYMENTS = {"Kafka Streams": 6_000_000, "Quix Streams": 300_000}
_HERE = Path(__file__).parent
PAYMENTS_A_DAY = 30_000  # so both see the same 20,000 cards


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


def json_payments(simulation: Simulation) -> Iterator[tuple[list[str], list[str], list[str]]]:
    """Ids, cards and JSON objects, a part at a time."""
    for part in payments(simulation):
        spelled = part.frame.with_columns(pl.col("time").dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ"))
        yield part.frame["id"].to_list(), part.frame["card"].to_list(), spelled.write_ndjson().splitlines()


def fill(group: Deployment, simulation: Simulation, topic: str) -> None:
    """Keyed by card."""
    producer = new_producer(group.settings)
    for _, cards, values in json_payments(simulation):
        send_alike(producer, topic, cards, values)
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
