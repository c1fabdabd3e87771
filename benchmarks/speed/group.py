"""Consumer groups on a real broker: filling their topics, starting members, and timing their commits."""

import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from subprocess import Popen
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.processes import ONE_THREAD
from benchmarks.speed.banks import Bank
from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.ccr.records import encode, with_slots
from ccrwatch.ingest.verdict import Verdict
from ccrwatch.worker.admin.publishing import Publisher
from ccrwatch.worker.kafka.clients import new_producer
from ccrwatch.worker.kafka.messages.cases import HeldRecord, case_message
from ccrwatch.worker.kafka.topics import topics_in_use
from ccrwatch.worker.kafka.writer import send
from tests.kafka.deployment import Deployment, WorkerProcess

_LONGEST_S, _WARM_UP_SHARE, _WARM_UP_S = 12.0, 0.15, 2.0


class Rate(NamedTuple):
    per_second: float
    per_cpu_second: float  # of the members; the broker's time is not counted
    peak_mb: float


@contextmanager
def deployment(
    bootstrap: str, bank: Bank, partitions: int, source: Deployment | None = None
) -> Iterator[Deployment]:
    """Fresh topics with the bank's model and labels. `source` lends its input topic."""
    with closing(Deployment(bootstrap, bank.folder)) as made:
        if source:
            made.settings = replace(
                made.settings, renamed_topics={"transactions": source.topics.transactions}
            )
            made.topics = made.settings.topics
            made.flags += ["--rename", f"transactions={source.topics.transactions}"]
        made.ccrwatch("init", "--partitions", partitions, "--start", "earliest")
        yield made
        made.close()
        own = list(topics_in_use(made.cluster).values())[1 if source else 0 :]
        for deleted in made.cluster.admin.delete_topics(list(own)).values():
            deleted.result()


def fill(group: Deployment, bank: Bank, records: int, slots: int) -> None:
    publisher = Publisher(group.settings, bank.live.layout)
    for batch in bank.batches(records):
        publisher.publish(with_slots(batch, slots))
    publisher.flush()


def promote_and_label(group: Deployment, bank: Bank) -> None:
    group.ccrwatch("promote", bank.folder / "model")
    label(group, bank.labels, bank.live.layout)


def label(group: Deployment, verdicts: Iterable[Verdict], layout: Layout) -> None:
    """Each falls due when event time reaches it."""
    producer = new_producer(group.settings)
    for verdict in verdicts:
        record = Batch(np.array([verdict.id.encode()]), np.array([verdict.time_ms]), verdict.codes[None])
        send(
            producer,
            group.topics.cases,
            0,
            [case_message(verdict, HeldRecord(encode(record, layout).tobytes(), layout.recipe))],
        )
    assert producer.flush(30) == 0


def start_worker(group: Deployment, *flags: str) -> WorkerProcess:
    """With default settings."""
    log = group.folder / f"{group.name}-{len(group.workers)}.log"
    group.workers.append(WorkerProcess([*group.flags, "--metrics", "0", *flags], log))
    return group.workers[-1]


@contextmanager
def peer(command: Sequence[str | Path], group: Deployment, features: int, *rest: str) -> Iterator[Popen]:
    arguments = [group.settings.bootstrap, group.name, str(features), group.topics.transactions, *rest]
    with Popen([*command, *arguments], env=os.environ | ONE_THREAD, stdout=sys.stderr) as process:
        try:
            yield process
        finally:
            process.kill()


def committed(group: Deployment) -> int:
    return sum(max(offset, 0) for offset in group.committed().values())


def cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


def rate(group: Deployment, members: Sequence[Popen], records: int) -> Rate:
    """From a commit after the warm-up to the last commit before the input or the time runs out."""
    processes, commits, peak = [psutil.Process(member.pid) for member in members], [(0, 0.0, 0.0)], 0
    while commits[-1][0] < records and (len(commits) < 3 or commits[-1][1] < commits[1][1] + _LONGEST_S):
        time.sleep(0.02)
        assert all(member.poll() is None for member in members), group.logs
        if (done := committed(group)) > commits[-1][0]:
            commits.append((done, time.monotonic(), sum(map(cpu_seconds, processes))))
            peak = max(peak, *(each.memory_info().rss for each in processes))
    warm = (
        each
        for each in commits[1:]
        if each[0] > _WARM_UP_SHARE * records or each[1] > commits[1][1] + _WARM_UP_S
    )
    last = commits[-2] if commits[-1][0] >= records else commits[-1]  # the very last one waited for more
    count, wall_s, cpu_s = np.subtract(last, next(warm))
    return Rate(count / wall_s, count / cpu_s, peak / 2**20)
