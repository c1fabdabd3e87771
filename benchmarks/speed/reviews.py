"""Time `alerts`, `show` and `report` as the events grow, and `label` on a large file.

python -m benchmarks.speed.reviews --bootstrap 127.0.0.1:9092
"""

import resource
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import click
import msgpack

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.ccr.files import CcrFile
from ccrwatch.ingest.verdict import Finding, Verdict
from ccrwatch.worker.admin.labelling import publish_verdicts
from ccrwatch.worker.kafka.clients import new_producer
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.messages.cases import HeldRecord
from ccrwatch.worker.kafka.writer import send_alike
from ccrwatch.worker.settings import Settings

REASON = {"feature": "amount", "value": "512.40", "contribution": 1.0}


def ccrwatch(*arguments: object) -> str:
    """The CPU and wall seconds of a command, as a process of its own."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    program = "from ccrwatch.worker.cli.main import main; main()"
    subprocess.run(
        [sys.executable, "-c", program, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return f"{cpu_s:.2f} s CPU, {time.monotonic() - started:.2f} s wall"


def raise_alerts(settings: Settings, count: int) -> None:
    """A hundred a day up to now, each with a verdict."""
    ids, now_ms = [f"alert-{row}" for row in range(count)], int(time.time() * 1000)
    times_ms = [now_ms - (count - row) * DAY_MS // 100 for row in range(count)]
    fields = {"score": 0.5, "alert": True, "partition": 0, "reasons": [REASON] * 5, "amount": 512.4}
    fields |= {"context": {"card": "****1111", "amount": 512.4}, "record": bytes(160), "details": bytes(450)}
    events = [
        msgpack.packb(fields | {"id": ids[row], "time": times_ms[row], "offset": row}) for row in range(count)
    ]
    with new_producer(settings) as producer:
        send_alike(producer, settings.topics.flagged, [each.encode() for each in ids], events)
    verdicts = [
        Verdict(ids[row], Finding.CLEARED if row % 10 else Finding.CASE, "", now_ms, times_ms[row], None)
        for row in range(count)
    ]
    publish_verdicts(settings, verdicts, dict.fromkeys(ids, HeldRecord(bytes(160), "")), "ann")


def add_events(settings: Settings, count: int) -> None:
    event = {
        "id": "plain",
        "time": int(time.time() * 1000),
        "score": 0.0,
        "alert": False,
        "partition": 0,
        "offset": 0,
    }
    with new_producer(settings, **{"batch.num.messages": 1000}) as producer:  # as a busy scorer's commit has
        send_alike(producer, settings.topics.alerts, [None] * count, [msgpack.packb(event)] * count)


@click.command(help=__doc__)
@click.option("--bootstrap", default=Settings.bootstrap)
@click.option("--alerts", default=13_000)
@click.option("--events", default=2_000_000)
@click.option("--records", default=500_000, help="In the input, of which `label` looks for 20,000.")
def command(bootstrap: str, alerts: int, events: int, records: int) -> None:
    settings = Settings(bootstrap=bootstrap, name=f"benchmark-{uuid.uuid4().hex[:8]}")
    flags, cluster = ["--bootstrap", bootstrap, "--name", settings.name], Cluster(settings)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        ccrwatch("simulate", "-o", folder, "--records", 2 * records, "--features", 20)
        history = [folder / "history.ccr", "--labels", folder / "labels.csv", "--to", "30%"]
        ccrwatch("fit", *history, "-o", folder / "model")
        ccrwatch("init", *flags)
        try:
            ccrwatch("promote", folder / "model", *flags)
            raise_alerts(settings, alerts)
            for total, more in ((events // 100, events // 100), (events, events - events // 100)):
                add_events(settings, more)
                for asked in (
                    ["alerts"],
                    ["alerts", "--open"],
                    ["show", "alert-7"],
                    ["report", "-o", folder / "page"],
                ):
                    click.echo(
                        f"{total:,} events, {' '.join(map(str, asked[:2]))}: {ccrwatch(*asked, *flags)}"
                    )
            ccrwatch("publish", folder / "live.ccr", *flags)
            ids = [each.decode() for batch in CcrFile(folder / "live.ccr").batches(0) for each in batch.ids]
            (folder / "ids.csv").write_text("\n".join(["id", *ids[:: len(ids) // 20_000][:20_000]]))
            click.echo(
                f"label in {len(ids):,} records: {ccrwatch('label', '--labels', folder / 'ids.csv', *flags)}"
            )
        finally:
            for deleted in cluster.admin.delete_topics(list(filter(cluster.find, settings.topics))).values():
                deleted.result()


if __name__ == "__main__":
    command()
