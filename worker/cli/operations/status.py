"""`ccrwatch status`"""

from collections.abc import Iterator

import click

from ccrwatch.worker.admin.model_words import fitted_on, moment
from ccrwatch.worker.admin.status import PartitionStatus, Status, group_status
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.cli.tables import format_option, print_rows, printable
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Promotion
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.settings import Settings


@click.command()
@format_option
@kafka_options
def command(settings: Settings, output_format: str) -> None:
    """Show the group's members, the learner and, for each partition, its lag and what stops it."""
    with Reader(Cluster(settings)) as reader:
        status = group_status(reader)
    columns = list(PartitionStatus._fields)
    if output_format == "table":
        click.echo("\n".join(map(printable, _heading(status, settings))) + "\n")
        columns.remove("waiting_verdicts")
    print_rows([each._asdict() for each in status.partitions], columns, output_format)


def _heading(status: Status, settings: Settings) -> Iterator[str]:
    lag, count = sum(each.lag for each in status.partitions), len(status.members)
    yield f"group {settings.name}: {status.state}, {count} member{'s' * (count != 1)}, lag {lag:,}"
    for number, member in enumerate(status.members, 1):
        stages = "".join(f", the {stage}" for stage in member.stages)
        yield f"member {number}: {member.client} on {member.host}, partitions {member.partitions}{stages}"
    if live := status.live:
        yield f"model {live.model.id}{' (frozen)' * live.model.frozen}; alerts: {live.model.policy}"
        yield f"  {_origin(live)}"
    else:
        yield f"no model yet: run `ccrwatch promote MODEL{settings.flags}`"
    if status.history:
        yield status.history
    if learner := status.learner:
        yield (
            f"learner: {learner.records:,} records reported, {learner.verdicts:,} verdicts taken, "
            f"{learner.waiting_verdicts:,} waiting"
        )
    if shadow := status.shadow:
        yield f"shadow {shadow.model.id}{' (frozen)' * shadow.model.frozen}, which raises no alert"
        yield f"  {_origin(shadow)}"
        if learner and learner.shadow == shadow.model.id:
            yield f"  {learner.shadow_records:,} records reported, {learner.shadow_verdicts:,} verdicts taken"


def _origin(promotion: Promotion) -> str:
    model = promotion.model
    return (
        f"since {moment(promotion.published_ms)} UTC; method {model.training.method}, "
        f"fitted on {fitted_on(model.training)}; recipe {model.layout.recipe}"
    )
