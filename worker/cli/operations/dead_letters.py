"""`ccrwatch dead-letters`"""

from collections import Counter, deque

import click
from confluent_kafka import Message

from ccrwatch.ingest.times import format_time
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.cli.tables import Row, format_option, print_rows, printable
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.reader import Reader, headers_of
from ccrwatch.worker.settings import Settings

_COLUMNS = ["refused_at", "partition", "offset", "bytes", "reason", "detail"]


@click.command()
@click.option("--last", type=click.IntRange(1), default=1000, metavar="N", help="List at most the latest N.")
@click.option("--reason", help="Only those refused for this reason.")
@format_option
@kafka_options
def command(settings: Settings, last: int, reason: str | None, output_format: str) -> None:
    """List refused messages: where each came from, and why it was refused."""
    counts: Counter[str] = Counter()
    rows: deque[Row] = deque(maxlen=last)
    with Reader(Cluster(settings)) as reader:
        for row in map(_row, reader.everything(settings.topics.dead_letters)):
            counts[str(row["reason"])] += 1
            if reason in (None, row["reason"]):
                rows.append(row)
    print_rows(list(rows), _COLUMNS, output_format)
    by_reason = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
    click.echo(printable(f"{len(rows):,} listed of {by_reason}" if counts else "no dead letters"), err=True)


def _row(message: Message) -> Row:
    headers = headers_of(message)
    sources = {name: headers.get(f"source-{name}", "") for name in ("partition", "offset", "bytes")}
    return {
        "refused_at": format_time(message.timestamp()[1]),
        **{name: int(text) if text.isdecimal() else None for name, text in sources.items()},
        "reason": headers.get("reason"),
        "detail": headers.get("detail"),
    }
