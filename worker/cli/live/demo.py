"""`ccrwatch demo`"""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event

import click

from ccrwatch.ingest.simulator import NEW_TYPE, Part, Simulation
from ccrwatch.worker.admin.promotion import promote
from ccrwatch.worker.demo.stand_in import stand_in_cluster
from ccrwatch.worker.demo.story import POLICY, Story, fit_history
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.monitoring.monitor import Monitor
from ccrwatch.worker.monitoring.server import serving
from ccrwatch.worker.run import run_worker


@click.command()
@click.option("--seed", type=click.IntRange(0), default=0, help="Other traffic from the same bank.")
@click.option(
    "--day-seconds", type=click.FloatRange(0, 3600), default=0.7, help="The least time for a simulated day."
)
def command(seed: int, day_seconds: float) -> None:
    """Fit a model, put it live, and watch the worker pick up a new kind of fraud. Nothing to set up."""
    simulation, started = Simulation(seed=seed), time.monotonic()
    click.echo(
        "Kafka here is a stand-in, librdkafka's embedded mock: the worker is real, the guarantees are not."
    )
    click.echo(
        f"Fitting on {simulation.history_records:,} simulated records of {simulation.features:,} features "
        "(the first run also compiles the kernels)..."
    )
    model = fit_history(simulation)
    with ExitStack() as stack:
        cluster = stack.enter_context(stand_in_cluster())
        with Reader(cluster) as reader:
            promote(model, Feeds(reader))
        monitor, stopping = Monitor(stuck_seconds=math.inf), Event()
        url = stack.enter_context(serving(monitor, ""))
        worker = stack.enter_context(ThreadPoolExecutor(1)).submit(run_worker, cluster, monitor, stopping)
        stack.callback(stopping.set)
        click.echo(f"Model {model.id} is live, with a budget of {POLICY}. Metrics: {url}")
        click.echo(f"Labels come about two days late. A new fraud type, {NEW_TYPE}, will appear.\n")
        Story(cluster, model, worker, click.echo).tell(Part.join(simulation.live()), day_seconds)
    worker.result()
    click.echo(
        f"Done in {time.monotonic() - started:.0f} s. For your own data, start with `ccrwatch recipe --help`."
    )
