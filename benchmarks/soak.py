"""One worker's memory while it scores and learns 48 partitions as fast as they can be fed, and is scraped.

python -m benchmarks.soak [--minutes 20]

One bank's records and labels go round and round, with later times and new ids on each lap.
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from threading import Event

import numpy as np
import psutil
from confluent_kafka import TopicPartition

from benchmarks.markdown import header, row
from benchmarks.speed.banks import Bank, Banks, Shape
from benchmarks.speed.group import committed, cpu_seconds, deployment, label, start_worker
from ccrwatch.ingest.batch import DAY_MS, Batch
from ccrwatch.worker.admin.publishing import Publisher
from tests.kafka.broker import Broker
from tests.kafka.deployment import Deployment

PARTITIONS, REPORTS = 48, 5
_MOST_LAG = 2_000_000
_LOOKS_A_SCRAPE = 30  # as Prometheus would, every 15 s
_PROMPT_DELETION = {
    "log.segment.bytes": 64 * 2**20,
    "log.retention.check.interval.ms": 5000,
    "log.segment.delete.delay.ms": 1000,
}


def feed(group: Deployment, bank: Bank, stopping: Event) -> None:
    publisher, batches = Publisher(group.settings, bank.live.layout), list(bank.batches())
    for lap in count():
        while lap * bank.shape.records - committed(group) > _MOST_LAG and not stopping.wait(0.2):
            pass
        if stopping.is_set():
            return
        suffix, shift_ms = f"-{lap}", lap * bank.live.days * DAY_MS
        for batch in batches:
            ids = np.strings.add(batch.ids, suffix.encode())
            publisher.publish(Batch(ids, batch.times_ms + shift_ms, batch.codes))
        publisher.flush()
        verdicts = (
            each._replace(
                id=each.id + suffix,
                time_ms=each.time_ms + shift_ms,
                labelled_at_ms=each.labelled_at_ms + shift_ms,
            )
            for each in bank.labels
        )
        label(group, verdicts, bank.live.layout)
        topic, offsets = group.topics.transactions, group.committed().items()
        if done := [TopicPartition(topic, partition, offset) for partition, offset in offsets if offset > 0]:
            for deletion in group.cluster.admin.delete_records(done).values():  # or the disk would fill
                deletion.result()


def watch(group: Deployment, process: psutil.Process, seconds: float) -> tuple[str, ...]:
    """The system may drop a library's pages at any time, so growth shows in the size without them."""
    started, records, cpu_s, sizes, own_sizes = time.monotonic(), scored(group), cpu_seconds(process), [], []
    while time.monotonic() < started + seconds:
        sizes.append((memory := process.memory_info()).rss / 2**20)
        own_sizes.append((memory.rss - memory.shared) / 2**20)
        time.sleep(0.5)
        if len(sizes) % _LOOKS_A_SCRAPE == 0:
            scored(group)
    rate, busy = (scored(group) - records) / seconds, (cpu_seconds(process) - cpu_s) / seconds
    return f"{round(rate, -3):,.0f}", f"{busy:.0%}", f"{max(sizes):.0f}", f"{np.median(own_sizes):.0f}"


def scored(group: Deployment) -> float:
    return group.workers[0].metric("ccrwatch_records_total")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    minutes = parser.parse_args().minutes / REPORTS
    with (
        tempfile.TemporaryDirectory(prefix="ccrwatch-soak-") as folder,
        Broker(properties=_PROMPT_DELETION, quick_start=False) as broker,
        deployment(broker.bootstrap, bank := Banks(Path(folder), 0)[Shape()], PARTITIONS) as group,
        ThreadPoolExecutor() as pool,
    ):
        group.ccrwatch("promote", bank.folder / "model")
        worker, stopping = start_worker(group).wait_until_ready(), Event()
        feeding = pool.submit(feed, group, bank, stopping)
        try:
            header("up to minute", "records a second", "of a core", "peak MB", "median MB without libraries")
            for report in range(1, REPORTS + 1):
                row(f"{report * minutes:g}", *watch(group, psutil.Process(worker.process.pid), 60 * minutes))
        finally:
            stopping.set()
        feeding.result()
        verdicts = worker.metric("ccrwatch_verdicts_total")
        print(f"\n{scored(group):,.0f} records and {verdicts:,.0f} verdicts in all.")
        worker.stop()


if __name__ == "__main__":
    main()
