"""From JSON to scored event with two entities, beside stream processors that only aggregate."""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from confluent_kafka.admin import NewTopic

from benchmarks.markdown import header, row
from benchmarks.processes import ccrwatch
from benchmarks.speed import history
from benchmarks.speed.banks import Banks
from benchmarks.speed.group import Rate, committed, cpu_seconds, peer, rate, start_worker
from benchmarks.speed.peers import windows
from benchmarks.speed.responsiveness import PARTITIONS, RECORDS_A_SECOND, arrivals
from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.history import History
from ccrwatch.ingest.simulator import Simulation
from ccrwatch.worker.jobs.model_files import read_model
from ccrwatch.worker.kafka.clients import new_producer
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.stages.history.warmed import send_warmed
from tests.kafka.deployment import Deployment, wait_for

PAYMENTS, STEADY_S, ENTITIES = 2_000_000, 30, 10_000_000
RELAY = [sys.executable, "-m", "benchmarks.speed.peers.relay"]
_PAST = "history.csv --labels labels.csv"


def fit(folder: Path) -> Path:
    """Returns the folder of the model and its history, which ends as the live payments begin."""
    if not (folder / "raw" / "model").exists():
        folder.mkdir(exist_ok=True)
        ccrwatch(f"simulate -o . --records {20 * windows.PAYMENTS_A_DAY} --features 1 --days 20", folder)
        roles = "--id id --time time --amount amount --entity card --entity terminal"
        ccrwatch(f"recipe {_PAST} {roles} -o recipe.json", folder / "raw")
        ccrwatch(f"fit {_PAST} --recipe recipe.json -o model", folder / "raw")
    return folder / "raw"


def live_payments(records: int) -> Simulation:
    start_ms = Simulation().start_ms + 10 * DAY_MS
    return Simulation(records=records, days=records // windows.PAYMENTS_A_DAY, seed=1, start_ms=start_ms)


@contextmanager
def topics(bootstrap: str, folder: Path) -> Iterator[Deployment]:
    """A name of its own, whose topics are deleted afterwards."""
    with closing(Deployment(bootstrap, folder)) as group:
        try:
            yield group
        finally:
            group.close()
            own = [
                topic for topic in group.cluster.admin.list_topics(timeout=30).topics if group.name in topic
            ]
            for deleted in group.cluster.admin.delete_topics(own).values():
                deleted.result()


def start(group: Deployment, folder: Path, partitions: int, warm: bool = True) -> str:
    """Returns the raw topic, of one partition as the peers' is."""
    topic = f"{group.name}-payments"
    group.cluster.admin.create_topics([NewTopic(topic, 1)])[topic].result()
    wait_for(lambda: group.cluster.find(topic), topic)
    group.ccrwatch("init", "--events", topic, "--partitions", partitions)
    group.ccrwatch("promote", folder / "model")
    if warm:
        group.ccrwatch("warm", folder / "history.csv", "--labels", folder / "labels.csv")
    return topic


def our_rate(bootstrap: str, folder: Path) -> Rate:
    """To the last event. The history runs ahead of the scorer, so a part would leave out some of its work."""
    with topics(bootstrap, folder) as group:
        windows.fill(group, live_payments(PAYMENTS), topic := start(group, folder, 1))
        worker = start_worker(group)
        process, sizes = psutil.Process(worker.process.pid), []

        wait_for(lambda: committed(group) > 0, lambda: worker.log)
        started, cpu_s, events = time.monotonic(), cpu_seconds(process), PAYMENTS - group.committed(topic)[0]
        records = partial(group.cluster.span, group.topics.transactions, 0)
        while group.committed(topic)[0] < PAYMENTS or committed(group) < records().stop - 1:
            assert worker.process.poll() is None, worker.log
            time.sleep(0.1)
            sizes.append(process.memory_info().rss / 2**20)
        return Rate(
            events / (time.monotonic() - started), events / (cpu_seconds(process) - cpu_s), max(sizes)
        )


def relay_rate(bootstrap: str, folder: Path, records: str) -> Rate:
    with (
        peer_topics(bootstrap, folder, live_payments(PAYMENTS)) as group,
        peer(RELAY, group, 0, group.topics.samples, records) as process,
    ):
        return rate(group, [process], PAYMENTS)


@contextmanager
def peer_topics(bootstrap: str, folder: Path, simulation: Simulation) -> Iterator[Deployment]:
    with topics(bootstrap, folder) as group:
        names = group.topics.transactions, group.topics.samples, group.topics.alerts
        for created in group.cluster.admin.create_topics([NewTopic(name, 1) for name in names]).values():
            created.result()
        windows.fill(group, simulation, group.topics.transactions)
        yield group


def peer_rate(bootstrap: str, folder: Path, name: str) -> Rate:
    simulation = live_payments(windows.PAYMENTS[name])
    with peer_topics(bootstrap, folder, simulation) as group:
        measured = windows.measure(name, group, simulation.records)
        windows.check(group, simulation)
        return measured


def latencies_ms(bootstrap: str, folder: Path) -> np.ndarray:
    """From the producer's call to a read_committed consumer of the events, past the first two seconds."""
    simulation, sent = replace(live_payments(RECORDS_A_SECOND * STEADY_S), days=2), {}
    messages = [message for part in windows.json_payments(simulation) for message in zip(*part, strict=True)]
    with topics(bootstrap, folder) as group, ThreadPoolExecutor() as pool:
        topic, producer = start(group, folder, PARTITIONS), new_producer(group.settings)
        start_worker(group).wait_until_ready()

        def publish() -> None:
            started = time.time()
            for first in range(0, len(messages), 100):
                time.sleep(max(started + first / RECORDS_A_SECOND - time.time(), 0))
                for record_id, card, value in messages[first : first + 100]:
                    producer.produce(topic, value, card)
                    sent[record_id.encode()] = time.time()
                producer.poll(0)
            producer.flush()

        published = pool.submit(publish)
        arrived = {event.key(): at for at, events in arrivals(group, len(messages)) for event in events}
        published.result()
    return np.array([1000 * (arrived[key] - at) for key, at in sent.items()])[2 * RECORDS_A_SECOND :]


def compare(banks: Banks, bootstrap: str) -> None:
    folder = fit(banks.folder / "events")
    rates = {"`run`": our_rate(bootstrap, folder)}
    rates |= {name: peer_rate(bootstrap, folder, name) for name in windows.PAYMENTS}
    rates["the client alone"] = relay_rate(bootstrap, folder, "read")
    rates["the same, without reading the records back"] = relay_rate(bootstrap, folder, "skip")
    header("consumer", "events a second", "per CPU-second", "peak MB", "`run` over it, by CPU")
    for name, (per_second, per_cpu_second, peak_mb) in rates.items():
        figures = (f"{round(figure, -2):,.0f}" for figure in (per_second, per_cpu_second))
        row(name, *figures, f"{peak_mb:,.0f}", f"{rates['`run`'].per_cpu_second / per_cpu_second:.1f}")
    median, p99 = np.percentile(latencies_ms(bootstrap, folder), [50, 99])
    header("what", "measured")
    row(
        f"JSON to committed event, at {RECORDS_A_SECOND:,} a second",
        f"median {median:.0f} ms, p99 {p99:.0f} ms",
    )


def takeover(banks: Banks, bootstrap: str) -> None:
    folder = fit(banks.folder / "events")
    past, events = (
        History(read_model(folder / "model").recipe.history),
        history.payments(np.arange(1, ENTITIES + 1)),
    )
    for first in range(0, ENTITIES, history.BATCH):
        past.update(events[first : first + history.BATCH])
    with topics(bootstrap, folder) as group:
        topic = start(group, folder, 1, warm=False)
        with Reader(group.cluster) as reader:
            send_warmed(reader, past, b"")
        del past, events
        windows.fill(group, live_payments(200_000), topic)
        first = start_worker(group)
        wait_for(lambda: group.committed(topic)[0] == 200_000, lambda: first.log, timeout_s=900)
        first.kill()
        started, heir = time.monotonic(), start_worker(group)
        wait_for(
            lambda: heir.metric("ccrwatch_entities", entity="card") >= ENTITIES,
            lambda: heir.log,
            timeout_s=900,
        )
        header("cards", "from SIGKILL to the heir's first commit", "the state, a card", "the heir's memory")
        row(
            f"{ENTITIES:,}",
            f"{time.monotonic() - started:.0f} s",
            f"{heir.metric('ccrwatch_history_size_bytes') / ENTITIES:.0f} bytes",
            f"{psutil.Process(heir.process.pid).memory_info().rss / 2**20:,.0f} MB",
        )
