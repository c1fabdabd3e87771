"""Fill numba's cache: fit each kind of learner, and run the real worker with it on the embedded mock.

numba compiles for the exact types of a call, so only the worker's own calls fill the cache with
what the worker needs.
"""

import math
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from prometheus_client import generate_latest

from ccrwatch.ingest.simulator import Simulation
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.admin.alerts import EventLog
from ccrwatch.worker.admin.labelling import publish_verdicts
from ccrwatch.worker.admin.past_records import case_file_records
from ccrwatch.worker.admin.promotion import promote
from ccrwatch.worker.admin.publishing import Publisher
from ccrwatch.worker.cli.main import main
from ccrwatch.worker.demo.stand_in import stand_in_cluster, worker_thread
from ccrwatch.worker.jobs.model_files import read_model
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.monitoring.monitor import Monitor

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


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        for each in fit_each_learner(Path(scratch)):
            run_worker(each)
    ccrwatch("demo", "--days", 8)  # raw events, and their history
