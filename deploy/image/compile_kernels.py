"""Fill numba's cache: fit each kind of learner, and run the real worker with it on the embedded mock.

numba compiles for the exact types of a call, so only the worker's own calls fill the cache with
what the worker needs.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from prometheus_client import generate_latest

from ccrwatch.ingest.simulator import Part, Simulation
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.admin.promotion import promote
from ccrwatch.worker.cli.main import main
from ccrwatch.worker.demo.stand_in import stand_in_cluster
from ccrwatch.worker.demo.story import Story
from ccrwatch.worker.jobs.model_files import read_model
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.monitoring.monitor import Monitor
from ccrwatch.worker.runtime.loop import Worker

# Long enough to fill a learner's store, which has kernels of its own.
SIMULATION = Simulation(records=48_000, features=40, days=12, case_rate=0.02)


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
    return models


def run_worker(model: Model) -> None:
    monitor, stopping = Monitor(stuck_seconds=math.inf), Event()
    with stand_in_cluster() as cluster, ThreadPoolExecutor(1) as thread:
        with Reader(cluster) as reader:
            promote(model, Feeds(reader))
        worker = thread.submit(Worker(cluster, monitor, stopping).run)
        try:
            Story(cluster, model, worker, print).tell(Part.join(SIMULATION.live()), day_s=0.5)
            generate_latest(monitor.registry)
        finally:
            stopping.set()
        worker.result()


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        for each in fit_each_learner(Path(scratch)):
            run_worker(each)
