"""`ccrwatch demo`"""

import math
import sys
import time
from contextlib import ExitStack, suppress

import click

from ccrwatch.ingest.simulator import NEW_TYPE
from ccrwatch.worker.admin.starting import name_event_source
from ccrwatch.worker.demo.bank import REVIEWS_A_DAY, launch, simulated_bank
from ccrwatch.worker.demo.stand_in import stand_in_cluster, worker_thread
from ccrwatch.worker.demo.story import Story
from ccrwatch.worker.demo.visit import offer_page
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.monitoring.monitor import Monitor
from ccrwatch.worker.monitoring.server import serving

_LIVE_DAYS = 40  # those that the story leaves pass while the page is open


@click.command()
@click.option("--seed", type=click.IntRange(0), default=0, help="Other traffic from the same bank.")
@click.option("--days", type=click.IntRange(1, _LIVE_DAYS), default=24, help="Of live payments.")
@click.option(
    "--day-seconds", type=click.FloatRange(0, 3600), default=0.7, help="The least time for a simulated day."
)
def command(seed: int, days: int, day_seconds: float) -> None:
    """From JSON payments to alerts, while a new kind of fraud appears. Nothing to set up.

    In a terminal, it ends by serving the review page on those alerts.
    """
    bank, started = simulated_bank(_LIVE_DAYS, seed), time.monotonic()
    click.echo(
        "Kafka here is a stand-in, librdkafka's embedded mock: the worker is real, the guarantees are not."
    )
    click.echo(
        f"Fitting on {bank.history_records:,} simulated card payments, and warming the history of their "
        "cards and terminals (the first run also compiles the kernels)..."
    )
    with ExitStack() as stack:
        cluster = stack.enter_context(stand_in_cluster(has_raw_events=True))
        reader = stack.enter_context(Reader(cluster))
        list(name_event_source(cluster, "payments", None, may_start_empty=False))
        model, monitor = launch(bank, Feeds(reader)), Monitor(stuck_seconds=math.inf)
        url = stack.enter_context(serving(monitor, ""))
        story = Story(bank, reader, model, stack.enter_context(worker_thread(cluster, monitor)), click.echo)
        click.echo(f"Model {model.id} is live, with {REVIEWS_A_DAY} reviews a day. Metrics: {url}")
        click.echo(
            f"Payments come as JSON, labels two days late. A new fraud type, {NEW_TYPE}, will appear.\n"
        )
        story.tell(days, day_seconds)
        click.echo(
            f"Done in {time.monotonic() - started:.0f} s. For your own data, see `ccrwatch try --help`."
        )
        if sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
            with suppress(KeyboardInterrupt):
                offer_page(story, reader)
