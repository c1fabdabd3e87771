"""How long users wait: for help, for a first event, for each event, and for a partition's new owner."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import psutil
from confluent_kafka import Message, TopicPartition

from benchmarks.markdown import header, row
from benchmarks.processes import ccrwatch
from benchmarks.speed.banks import Bank, Banks, Shape
from benchmarks.speed.group import committed, cpu_seconds, deployment, fill, promote_and_label, start_worker
from ccrwatch.ingest.batch import Batch
from ccrwatch.worker.admin.publishing import Publisher
from ccrwatch.worker.kafka.clients import new_reader
from tests.kafka.deployment import Deployment, WorkerProcess, wait_for

PARTITIONS, RECORDS_A_SECOND, STEADY_S, IDLE_S, REPEATS = 12, 5000, 60, 20, 5
_BACKLOG = 2000


def arrivals(group: Deployment, records: int) -> Iterator[tuple[float, list[Message]]]:
    """Committed events from the start, with the time at which a consumer got them."""
    with closing(new_reader(group.settings)) as consumer:
        consumer.assign([TopicPartition(group.topics.alerts, each, 0) for each in range(PARTITIONS)])
        while records > 0:
            if events := [message for message in consumer.consume(4096, 0.002) if not message.error()]:
                records -= len(events)
                yield time.time(), events


def first_event_s(bootstrap: str, bank: Bank) -> float:
    with deployment(bootstrap, bank, PARTITIONS) as group:
        fill(group, bank, _BACKLOG, bank.shape.features)
        promote_and_label(group, bank)
        started = time.time()
        start_worker(group)
        return next(arrivals(group, 1))[0] - started


def latencies_ms(group: Deployment, bank: Bank) -> np.ndarray:
    """From the producer's call to a read_committed consumer, past the first second."""
    records = Batch.join(list(bank.batches(RECORDS_A_SECOND * STEADY_S)))

    def publish() -> None:
        publisher = Publisher(group.settings, bank.live.layout, RECORDS_A_SECOND)
        publisher.publish(records)
        publisher.flush()

    with ThreadPoolExecutor() as pool:
        published = pool.submit(publish)
        arrived = {event.key(): at for at, events in arrivals(group, len(records)) for event in events}
        published.result()
    sent = {message.key(): message.timestamp()[1] for message in group.read(group.topics.transactions)}
    return np.array([1000 * arrived[key] - sent[key] for key in records.ids[RECORDS_A_SECOND:].tolist()])


def idle_share(worker: WorkerProcess) -> float:
    process = psutil.Process(worker.process.pid)
    before = cpu_seconds(process)
    time.sleep(IDLE_S)
    return (cpu_seconds(process) - before) / IDLE_S


def takeover_s(group: Deployment) -> float:
    """From assignment until a new process scores the last of all partitions."""
    worker = start_worker(group)
    wait_for(lambda: worker.owns() == PARTITIONS, lambda: worker.log)
    entries = map(json.loads, worker.log.splitlines())
    times = [
        np.datetime64(each["time"][:-1])
        for each in entries
        if "assigned" in each["message"] or "is running" in each["message"]
    ]
    return (times[-1] - times[0]) / np.timedelta64(1, "s")


def compile_kernels(bootstrap: str, bank: Bank) -> None:
    """Those of the learner are first called well into a run."""
    with deployment(bootstrap, bank, PARTITIONS) as group:
        promote_and_label(group, bank)
        start_worker(group).wait_until_ready()
        latencies_ms(group, bank)


def compare(banks: Banks, bootstrap: str) -> None:
    bank = banks[Shape()]
    compile_kernels(bootstrap, bank)
    header("what", "measured")
    row("`--help`", f"{np.median([ccrwatch('--help', bank.folder).wall_s for _ in range(REPEATS)]):.2f} s")
    row(
        "`run` to its first event",
        f"{np.median([first_event_s(bootstrap, bank) for _ in range(REPEATS)]):.1f} s",
    )
    with deployment(bootstrap, bank, PARTITIONS) as group:
        promote_and_label(group, bank)
        worker = start_worker(group).wait_until_ready()
        median, p99, longest = np.percentile(latencies_ms(group, bank), [50, 99, 100])
        row(
            f"produce to committed event, at {RECORDS_A_SECOND:,} a second",
            f"median {median:.0f} ms, p99 {p99:.0f} ms, longest {longest:.0f} ms",
        )
        row("an idle worker", f"{idle_share(worker):.1%} of a core")
        worker.kill()
        row(
            f"a new owner of all partitions, after SIGKILL with {committed(group):,} records to replay",
            f"{takeover_s(group):.1f} s",
        )
        group.workers[-1].stop()
        row("the same after SIGTERM", f"{takeover_s(group):.1f} s")
