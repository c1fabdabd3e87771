"""`ccrwatch status`"""

import time

import click

from ccrwatch.worker.admin.status import Member, PartitionStatus, members, partitions
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.cli.tables import Row, format_option, print_rows, printable
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.settings import Settings


@click.command()
@format_option
@kafka_options
def command(settings: Settings, output_format: str) -> None:
    """Show the group's members and, for each partition, its lag, model and latest snapshot."""
    with Reader(Cluster(settings)) as reader:
        statuses = partitions(reader)
        state, group = members(reader)
        live = Feeds(reader).latest_promotion()
    if output_format == "table":
        lag = sum(status.lag for status in statuses)
        click.echo(
            f"group {settings.name}: {state}, {len(group)} member{'s' * (len(group) != 1)}, lag {lag:,}"
        )
        for number, member in enumerate(group, 1):
            click.echo(
                printable(
                    f"member {number}: {member.client} on {member.host}, partitions {member.partitions}"
                )
            )
        if live:
            click.echo(
                f"model {live.model.id}{' (frozen)' * live.model.frozen}; alerts: {live.model.policy}\n"
            )
        else:
            click.echo(f"no model yet: run `ccrwatch promote MODEL{settings.flags}`\n")
    rows = [_row(status, group) for status in statuses]
    print_rows(rows, list(rows[0]), output_format)


def _row(status: PartitionStatus, group: list[Member]) -> Row:
    checkpoint = status.checkpoint
    owners = (number for number, member in enumerate(group, 1) if status.partition in member.partitions)
    return {
        "partition": status.partition,
        "member": next(owners, None),
        "offset": status.offset,
        "lag": status.lag,
        "model": checkpoint and checkpoint.model,
        "cases_offset": checkpoint and checkpoint.cases_offset,
        "snapshot_offset": checkpoint and checkpoint.snapshot.next_offset,
        "snapshot_age_s": checkpoint and round(time.time() - checkpoint.snapshot.taken_ms / 1000),
        "snapshot_bytes": checkpoint and checkpoint.snapshot.size_bytes,
        "trouble": status.trouble,
    }
