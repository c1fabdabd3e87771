"""A worker: every stage of a deployment, of which the consumer group hands it a part."""

from threading import Event

from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.monitoring.monitor import Monitor
from ccrwatch.worker.runtime.loop import run_stages
from ccrwatch.worker.stages.learner.stage import LearnerStage
from ccrwatch.worker.stages.scorer.stage import ScorerStage


def run_worker(cluster: Cluster, monitor: Monitor, stopping: Event) -> None:
    """Until `stopping` is set. Raises InputError when Kafka cannot be made to take commits."""
    run_stages([LearnerStage(monitor.registry), ScorerStage(monitor.registry)], cluster, monitor, stopping)
