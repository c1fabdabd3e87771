"""Fill numba's cache: fit each kind of learner, and run the real worker with it on the embedded mock.

numba compiles for the exact types of a call, so only the worker's own calls fill the cache with
what the worker needs.
"""

import math
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from confluent_kafka import Message
from prometheus_client import generate_latest

from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.simulator import Simulation
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.model.scoring.policy import LOSS
from ccrwatch.worker.admin.alerts import EventLog
from ccrwatch.worker.admin.labelling import publish_verdicts
from ccrwatch.worker.admin.past_records import case_file_records
from ccrwatch.worker.admin.promotion import promote
from ccrwatch.worker.admin.publishing import Publisher
from ccrwatch.worker.admin.starting import name_event_source
from ccrwatch.worker.casebook.book import Book
from ccrwatch.worker.cli.main import main
from ccrwatch.worker.demo.bank import launch, simulated_bank
from ccrwatch.worker.demo.stand_in import stand_in_cluster, worker_thread
from ccrwatch.worker.demo.story import Story
from ccrwatch.worker.jobs.model_files import read_model
from ccrwatch.worker.jobs.policy import PolicyOptions
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.messages.columns import Messages
from ccrwatch.worker.kafka.messages.records import parse_records
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.monitoring.monitor import Monitor
from ccrwatch.worker.review.access import Access
from ccrwatch.worker.review.app import create_app

# Long enough to fill a learner's store, which has kernels of its own.
SIMULATION = Simulation(records=48_000, features=40, days=12, case_rate=0.02)
LIVE_DAYS = 8
RULES = """
[[rule]]
name = "listed"
always = "country in ['AQ', 'BV'] or amount > 900 and card_count_1d >= 0"

[[rule]]
name = "small"
never = "amount < 5 and channel == 'online'"
"""


def ccrwatch(*arguments: object) -> None:
    main([str(each) for each in arguments], standalone_mode=False)


def fit_each_learner(folder: Path) -> list[Model]:
    size = ["--records", SIMULATION.records, "--features", SIMULATION.features, "--days", SIMULATION.days]
    ccrwatch("simulate", "-o", folder, *size, "--case-rate", SIMULATION.case_rate)
    history = [folder / "history.ccr", "--labels", folder / "labels.csv"]
    ccrwatch("features", *history, "-o", folder / "features", "--steps", 3)
    models = []
    for method in ([], ["--method", "thesis", "--lambda", 20], ["--features", folder / "features"]):
        ccrwatch("fit", *history, "-o", folder / "model", *method)
        models.append(read_model(folder / "model"))
    ccrwatch("inspect", folder / "live.ccr")
    ccrwatch("backtest", folder / "live.ccr", *history[1:], "--model", folder / "model", "--partitions", 2)
    return models


def run_worker(model: Model) -> None:
    # Only a record with spare slots and no header has them checked.
    padded = Message(offset=0, value=bytes(Layout().record_bytes))
    parse_records(Messages.of([padded]), model.layout, model.features)
    monitor = Monitor(stuck_seconds=math.inf)
    with stand_in_cluster() as cluster, Reader(cluster) as reader:
        promote(model, Feeds(reader))
        publisher, log, scored = Publisher(cluster.settings, model.layout), EventLog(reader, model.policy), 0
        with worker_thread(cluster, monitor) as worker:
            for part in SIMULATION.live():
                publisher.publish(part.batch)
                publisher.flush()
                records = case_file_records(part.batch[[row for row, _ in part.labels]], model)
                publish_verdicts(cluster.settings, [verdict for _, verdict in part.labels], records)
                while scored < publisher.sent and not worker.done():
                    time.sleep(0.5)
                    scored += sum(1 for _ in log.events())
            generate_latest(monitor.registry)


def run_on_raw_events(folder: Path) -> None:
    """With a history, rules and ranking by loss, and then the review page on the alerts."""
    bank = simulated_bank(LIVE_DAYS)
    (folder / "rules.toml").write_text(RULES)
    with stand_in_cluster(has_raw_events=True) as cluster, Reader(cluster) as reader:
        list(name_event_source(cluster, "payments", None, may_start_empty=False))
        model = launch(bank, Feeds(reader))
        policy = PolicyOptions(rank=LOSS, rules=folder / "rules.toml").for_model(model)
        promote(model := replace(model, policy=policy), Feeds(reader), force=True)
        with worker_thread(cluster, Monitor(stuck_seconds=math.inf)) as worker:
            story = Story(bank, reader, model, worker, lambda _: None)
            story.tell(LIVE_DAYS, day_s=0.5)
            # A long event is checked by a kernel of its own.
            story.score(story.payments[-1].with_columns(id=pl.lit("long"), note=pl.lit("x" * 1000)))
            open_pages(cluster)


def open_pages(cluster: Cluster) -> None:
    with Book(cluster.settings, cluster).follow() as book:
        while not book.is_loaded:
            time.sleep(0.1)
        access, review = Access(), next(iter(book.contents().reviews))
        client = create_app(book, access).test_client()
        for path in ("/", "/review", "/values", "/report.html"):
            response = client.get(path, query_string={"token": access.token, "id": review.id})
            assert response.status_code == 200, (path, response.text)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        for each in fit_each_learner(Path(scratch)):
            run_worker(each)
        run_on_raw_events(Path(scratch))
