"""`ccrwatch recover`"""

import click

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.admin.history_stops import recover_history
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.messages.journal import Entry, Kind
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.kafka.topics import has_history
from ccrwatch.worker.kafka.update_log import UpdateLog
from ccrwatch.worker.kafka.writer import send, transaction
from ccrwatch.worker.runtime.stop import StopError
from ccrwatch.worker.settings import Settings
from ccrwatch.worker.stages.scorer.recovery import published_until
from ccrwatch.worker.stages.scorer.restore import restore
from ccrwatch.worker.stages.scorer.stored import Stored


@click.command()
@click.option(
    "--partition", "partitions", type=int, multiple=True, help="Repeats; by default, every stopped one."
)
@click.option(
    "--offset",
    metavar="N|committed|earliest|latest",
    help="Go on from here, even if that skips records or repeats events.",
)
@click.option("--dry-run", is_flag=True, help="Only say what would happen.")
@kafka_options
def command(settings: Settings, partitions: tuple[int, ...], offset: str | None, dry_run: bool) -> None:
    """Let stopped partitions go on, from the first record that has no event yet. Workers may keep running."""
    requests, other_stops = {}, []
    with Reader(Cluster(settings)) as reader:
        updates = UpdateLog(Feeds(reader))
        for partition in reader.cluster.chosen_partitions(partitions):
            stored = Stored(partition, updates)
            try:
                restore(stored)
            except StopError as stop:
                if not stop.needs_recover:
                    other_stops.append(stop.advice(f"partition {partition}", partition, settings.flags))
                    continue
                requests[partition] = request = _request(stored, offset)._replace(state=stored.state_hash)
                click.echo(f"partition {partition}: {stop.what}")
                click.echo(f"partition {partition}: {_consequence(request)}")
        history_stop = (
            not partitions and has_history(reader.cluster) and recover_history(updates.feeds, dry_run)
        )
    if history_stop:
        click.echo(f"the history: {history_stop}\nthe history: goes on from the first raw event that is left")
    if not requests and not other_stops and not history_stop:
        click.echo(
            "nothing to recover: "
            + ("that partition is not stopped" if partitions else "no partition is stopped")
        )
    elif requests and not dry_run:
        with transaction(settings, "recover") as producer:
            for partition, request in requests.items():
                send(producer, settings.topics.journal, partition, [request.message()])
        click.echo("recorded in the journal; the partitions' workers go on by themselves")
    if other_stops:
        raise InputError(other_stops[0])


def _request(stored: Stored, wish: str | None) -> Entry:
    held, reached = stored.input, published_until(stored)
    if reached is None:  # nothing of this topic was ever scored: a group's own offset is a person's choice
        reached = stored.offset if stored.offset is not None and not stored.checkpoint else held.start
    if wish is None:
        return Entry(Kind.RECOVER, min(max(reached, held.start), held.stop), reached)
    named = {"committed": stored.offset, "earliest": held.start, "latest": held.stop}
    offset = int(wish) if wish.isdecimal() and len(wish) < 19 else named.get(wish.lower())
    if offset is None or not held.start <= offset <= held.stop:
        raise InputError(
            f"--offset {wish}: partition {stored.partition} can go on from {held.start} to {held.stop}"
        )
    return Entry(Kind.RECOVER, offset, reached)


def _consequence(request: Entry) -> str:
    going_on = f"goes on from offset {request.offset}"
    if request.offset > request.subject:
        return f"{going_on}; offsets {request.subject} to {request.offset - 1} are never scored"
    if request.offset < request.subject:
        return f"{going_on}; offsets {request.offset} to {request.subject - 1} get a second event"
    return f"{going_on}; no record is skipped or repeated"
