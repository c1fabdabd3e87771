"""`ccrwatch dump`"""

from pathlib import Path
from tempfile import TemporaryDirectory

import click

from ccrwatch.ingest.bounds import Bound, Range
from ccrwatch.ingest.ccr.files import CcrWriter
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.labels import write_labels
from ccrwatch.ingest.recipe.rules import recipe_beside
from ccrwatch.ingest.times import format_time
from ccrwatch.ingest.verdict import Verdict
from ccrwatch.worker.cli import history_options as options
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.files import check_writable, replacing
from ccrwatch.worker.jobs.dump import Dump
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.settings import Settings

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.option("-o", "--output", required=True, type=_FILE, metavar="OUT.ccr|OUT.parquet|OUT.csv")
@click.option("--labels-out", type=_FILE, metavar="LABELS.csv", help="The verdicts on those records.")
@options.from_option
@options.to_option
@kafka_options
def command(
    settings: Settings, output: Path, labels_out: Path | None, start: Bound | None, stop: Bound | None
) -> None:
    """Save the input's records in time order, and the verdicts on them, for the next fit.

    An output named .parquet or .csv gets the raw events instead, as a table with all their fields.
    """
    wanted = Range(start, stop)
    check_writable(output, inputs=[])
    if labels_out:
        check_writable(labels_out, inputs=[output])
    is_table = output.suffix.lower() in (".parquet", ".pq", ".csv")
    verdicts = (_dump_events if is_table else _dump_records)(settings, output, wanted)
    if labels_out:
        with replacing(labels_out) as file:
            write_labels(file, verdicts)
        click.echo(f"wrote {len(verdicts):,} verdicts to {labels_out}")


def _dump_events(settings: Settings, output: Path, wanted: Range) -> list[Verdict]:
    from ccrwatch.worker.jobs.raw_topic import dump_events

    with Reader(Cluster(settings)) as reader:
        topic, verdicts = dump_events(Feeds(reader), wanted, output)
    times_ms = topic.events.times_ms
    period = f"{format_time(times_ms[0])} to {format_time(times_ms[-1])}"
    click.echo(f"wrote {len(times_ms):,} events to {output}, {period}")
    for note in topic.notes:
        options.TERMINAL.warn(note)
    return verdicts


def _dump_records(settings: Settings, output: Path, wanted: Range) -> list[Verdict]:
    topic = settings.topics.transactions
    with Reader(Cluster(settings)) as reader, TemporaryDirectory(prefix="ccrwatch-dump-") as scratch:
        feeds = Feeds(reader)
        model = feeds.live_model()
        dump = Dump(feeds, model, wanted, Path(scratch))
        if not len(dump):
            raise InputError(f"{topic} holds no record in that range")
        layout = Layout(id_bytes=model.layout.id_bytes, slots=dump.slots, recipe=model.layout.recipe)
        with replacing(output) as file, file.open("wb") as stream:
            writer = CcrWriter(stream, layout)
            for batch in dump.batches():
                writer.write(batch)
        has_lost_some = any(span.start for span in reader.cluster.spans(topic).values())
    click.echo(f"wrote {len(dump):,} records to {output}, {dump.period}")
    if model.recipe_json and output.is_file():
        with replacing(recipe_beside(output)) as file:
            file.write_text(model.recipe_json, encoding="utf-8")
    if dump.refused:
        click.echo(f"warning: left out {dump.refused:,} messages that are not sound records", err=True)
    if has_lost_some:
        click.echo(f"warning: retention has removed older records from {topic}", err=True)
    return dump.verdicts
