"""A worker: every stage of a deployment, of which the consumer group hands it a part."""

from threading import Event

from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.topics import has_history
from ccrwatch.worker.monitoring.monitor import Monitor
from ccrwatch.worker.runtime.loop import run_stages
from ccrwatch.worker.runtime.stage import Stage
from ccrwatch.worker.stages.learner.stage import LearnerStage
from ccrwatch.worker.stages.scorer.stage import ScorerStage


def run_worker(cluster: Cluster, monitor: Monitor, stopping: Event) -> None:
    """Until `stopping` is set. Raises InputError when Kafka cannot be made to take commits."""
    stages: list[Stage] = [LearnerStage(monitor.registry), ScorerStage(monitor)]
    if has_history(cluster):  # only raw events need the table library
        from ccrwatch.worker.stages.history.stage import HistoryStage

        stages.append(HistoryStage(monitor))
    run_stages(stages, cluster, monitor, stopping)
