"""`ccrwatch export`"""

from dataclasses import replace
from pathlib import Path

import click

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.scoring.fitted import Model, gives_finite_scores, pack_learner
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.jobs.model_files import describe, write_model
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.runtime.stop import StopError
from ccrwatch.worker.settings import Settings
from ccrwatch.worker.stages.scorer.progress import Progress
from ccrwatch.worker.stages.scorer.restore import resume
from ccrwatch.worker.stages.scorer.stored import Stored


@click.command()
@click.option(
    "-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), metavar="MODEL"
)
@click.option("--partition", type=int, default=0, help="Whose shard.")
@kafka_options
def command(settings: Settings, output: Path, partition: int) -> None:
    """Save a shard's parameters, as of its last commit, as a model to backtest or promote."""
    with Reader(Cluster(settings)) as reader:
        reader.cluster.chosen_partitions([partition])
        stored = Stored(partition, Feeds(reader))
        if stored.offset is None:
            raise InputError(f"partition {partition} has no committed offset, so no parameters to export")
        try:
            model = _as_model(resume(stored).progress, stored.feeds)
        except StopError as stop:
            raise InputError(stop.advice(partition, settings.flags)) from stop
    write_model(model, output)
    click.echo(describe(model))


def _as_model(progress: Progress, feeds: Feeds) -> Model:
    shard, model = progress.shard, progress.shard.model
    if not gives_finite_scores(shard.learner, model.features):
        raise InputError(f"the learner of partition {progress.partition} no longer gives finite scores")
    now_ms = max(shard.event_time.now_ms, model.training.end_ms)
    waiting = feeds.cases(
        range(progress.position.cases_offset, feeds.cluster.span(feeds.topics.cases, 0).stop), model
    )
    verdicts_until_ms = min((case.due_ms - 1 for case in waiting if case.verdict), default=now_ms)
    return replace(
        model,
        packed_learner=pack_learner(shard.learner),
        ledger_state=shard.ledger.state(),
        logit_shares=shard.budget.histogram / shard.budget.histogram.sum(),
        training=replace(model.training, end_ms=now_ms, verdicts_until_ms=min(verdicts_until_ms, now_ms)),
    )
