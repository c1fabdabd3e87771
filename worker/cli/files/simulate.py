"""`ccrwatch simulate`"""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from ccrwatch.ingest.ccr.files import CcrWriter
from ccrwatch.ingest.ccr.layout import MAX_SLOTS
from ccrwatch.ingest.labels import write_labels
from ccrwatch.ingest.simulator import NEW_TYPE, Simulation
from ccrwatch.ingest.times import format_time
from ccrwatch.ingest.verdict import Verdict
from ccrwatch.worker.cli.history_options import DURATION, FRACTION, PATH, TIME
from ccrwatch.worker.files import replacing

_DEFAULT = Simulation()


@click.command()
@click.option("-o", "--output", "folder", type=PATH, required=True, help="The folder to write to.")
@click.option(
    "--records", type=click.IntRange(2), default=_DEFAULT.records, help="History and live together."
)
@click.option(
    "--features", type=click.IntRange(1, MAX_SLOTS), default=_DEFAULT.features, help="In each record."
)
@click.option("--days", type=click.IntRange(1, 36_500), default=_DEFAULT.days, help="That the records span.")
@click.option("--start", "start_ms", type=TIME, default=format_time(_DEFAULT.start_ms), help="The first day.")
@click.option("--case-rate", type=FRACTION, default=_DEFAULT.case_rate, help="The share that are cases.")
@click.option(
    "--label-delay", "label_delay_ms", type=DURATION, default="2d", help="The median wait for a label."
)
@click.option(
    "--seed", type=click.IntRange(0), default=_DEFAULT.seed, help="Other traffic from the same bank."
)
def command(folder: Path, **settings: Any) -> None:
    """Write a bank-like stream: history.ccr, live.ccr, labels.csv and truth.csv.

    70% of the cases are labelled, late; truth.csv holds them all. One type of case appears only in live.ccr.
    """
    simulation = Simulation(**settings)
    folder.mkdir(parents=True, exist_ok=True)
    labels: list[Verdict] = []
    truth: list[Verdict] = []
    with ExitStack() as outputs:
        for name, parts in (("history.ccr", simulation.history()), ("live.ccr", simulation.live())):
            with outputs.enter_context(replacing(folder / name)).open("wb") as stream:
                writer = CcrWriter(stream, simulation.layout)
                for part in parts:
                    writer.write(part.batch)
                    labels += (verdict._replace(codes=None) for _, verdict in part.labels)
                    truth += (verdict._replace(codes=None) for _, verdict in part.truth)
        labels.sort(key=lambda verdict: verdict.labelled_at_ms)
        write_labels(outputs.enter_context(replacing(folder / "labels.csv")), labels)
        write_labels(outputs.enter_context(replacing(folder / "truth.csv")), truth)

    new = [verdict.time_ms for verdict in truth if verdict.case_type == NEW_TYPE]
    appearance = f"; type {NEW_TYPE} first appears at {format_time(new[0])}" if new else ""
    click.echo(f"{folder / 'history.ccr'}: {simulation.history_records:,} records")
    click.echo(
        f"{folder / 'live.ccr'}: {simulation.records - simulation.history_records:,} records{appearance}"
    )
    click.echo(f"{folder / 'labels.csv'}: {len(labels):,} labelled cases")
    click.echo(f"{folder / 'truth.csv'}: all {len(truth):,} cases")
