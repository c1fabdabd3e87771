"""`ccrwatch audit`"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.jobs.audit.history import HistoryFindings, audit_history
from ccrwatch.worker.jobs.audit.published import Published
from ccrwatch.worker.jobs.audit.replay import audit_partition
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.kafka.topics import has_history
from ccrwatch.worker.kafka.update_log import UpdateLog
from ccrwatch.worker.settings import Settings
from ccrwatch.worker.stages.scorer.stored import Stored

_UNVERIFIED_EXIT = 3


@click.command()
@click.option("--partition", "partitions", type=int, multiple=True, help="Repeats; by default, all.")
@click.option("--strict", is_flag=True, help=f"Exit with {_UNVERIFIED_EXIT} if any range cannot be verified.")
@kafka_options
def command(settings: Settings, partitions: tuple[int, ...], strict: bool) -> None:
    """Replay the topics from the oldest kept snapshots, and confirm every published score bit for bit."""
    results = []
    with Reader(Cluster(settings)) as reader, TemporaryDirectory(prefix="ccrwatch-audit-") as scratch:
        feeds = Feeds(reader)
        updates = UpdateLog(feeds)
        chosen = [Stored(partition, updates) for partition in reader.cluster.chosen_partitions(partitions)]
        published = Published(chosen, feeds, Path(scratch))
        for stored in chosen:
            results.append(findings := audit_partition(stored, published))
            prefix = f"partition {findings.partition}:"
            click.echo(f"{prefix} {findings.confirmed:,} events confirmed")
            for span, why in findings.unverified:
                click.echo(f"{prefix} cannot verify offsets {span.start} to {span.stop - 1}: {why}")
            if findings.difference:
                click.echo(f"{prefix} DIFFERS at {findings.difference}")
        history = (
            _audit_history(feeds) if not partitions and has_history(reader.cluster) else HistoryFindings()
        )
    if history.difference:
        raise InputError(f"audit failed: the history, {history.difference}")
    if failed := next((findings for findings in results if findings.difference), None):
        raise InputError(f"audit failed: partition {failed.partition}, {failed.difference}")
    confirmed = sum(findings.confirmed for findings in results)
    unverified = (
        sum(len(span) for findings in results for span, _ in findings.unverified) + history.unverified
    )
    rest = f"; {unverified:,} offsets could not be verified" if unverified else ""
    is_incomplete = unverified and (strict or not confirmed)
    outcome = ("incomplete" if confirmed else "proved nothing") if is_incomplete else "passed"
    click.echo(f"audit {outcome}: {confirmed:,} events confirmed{rest}")
    if is_incomplete:
        sys.exit(_UNVERIFIED_EXIT)


def _audit_history(feeds: Feeds) -> HistoryFindings:
    findings = audit_history(feeds)
    click.echo(f"history: {findings.confirmed:,} records confirmed")
    if findings.unverified:
        click.echo(
            f"history: cannot verify {findings.unverified:,} records: their state or raw events are gone"
        )
    return findings
