"""`ccrwatch run`"""

import gc
import logging
import signal
import sys
from threading import Event

import click
from confluent_kafka import KafkaException

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.topics import check_topics
from ccrwatch.worker.monitoring.logs import log_as_json
from ccrwatch.worker.monitoring.monitor import Monitor
from ccrwatch.worker.monitoring.server import LOOPBACK, USUAL_PORT, serving
from ccrwatch.worker.run import run_worker
from ccrwatch.worker.settings import Settings

_log = logging.getLogger("ccrwatch")


@click.command()
@kafka_options
@click.option("--instance", help="A stable name, unique to this worker, for a quick restart after a crash.")
@click.option("--metrics", metavar="[HOST:]PORT", help=f"Metrics and probes ({LOOPBACK}:{USUAL_PORT}).")
@click.option("--emit", metavar="all|alerts", help="Which records get an event (all).")
@click.option("--event-format", metavar="msgpack|json", help="How events are written (msgpack).")
@click.option("--commit-ms", metavar="N", help=f"Longest wait before a commit ({Settings.commit_ms}).")
@click.option("--snapshot-records", metavar="N", help=f"Between snapshots ({Settings.snapshot_records}).")
@click.option("--snapshot-seconds", metavar="N", help=f"Between snapshots ({Settings.snapshot_seconds}).")
@click.option("--dead-letter-run", metavar="N", help=f"In a row, to pause ({Settings.dead_letter_run}).")
@click.option(
    "--patience-seconds", metavar="N", help=f"With no commit, to exit ({Settings.patience_seconds})."
)
@click.option(
    "--stuck-seconds", metavar="N", help=f"Of a silent loop, to fail liveness ({Settings.stuck_seconds})."
)
def command(settings: Settings) -> None:
    """Score and learn as a member of the consumer group, until SIGTERM or Ctrl-C."""
    log_as_json()
    stopping = Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    monitor = Monitor(settings.stuck_seconds)
    try:
        with serving(monitor, settings.metrics) as url:
            _log.info(f"starting as a member of {settings.name}", extra={"metrics": url})
            cluster = Cluster(settings)
            check_topics(cluster)
            gc.freeze()  # numba's many objects would otherwise be walked by every full collection
            run_worker(cluster, monitor, stopping)
    except (InputError, KafkaException) as error:
        _log.error(error.args[0].str() if isinstance(error, KafkaException) else str(error))
        sys.exit(1)
    except Exception:
        _log.exception("unexpected failure")
        sys.exit(1)
    _log.info("stopped")
