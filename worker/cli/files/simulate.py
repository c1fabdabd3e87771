"""`ccrwatch simulate`"""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from ccrwatch.ingest.ccr.files import CcrWriter
from ccrwatch.ingest.ccr.layout import MAX_SLOTS
from ccrwatch.ingest.labels import write_labels
from ccrwatch.ingest.simulator import NEW_TYPE, Simulation
from ccrwatch.ingest.simulator.payments import payments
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

    The folder raw gets a stream of its own, of card payments as tables: payments.csv, the same in two halves
    as history.csv and live.csv, and their labels.csv and truth.csv.
    """
    simulation = Simulation(**settings)
    (folder / "raw").mkdir(parents=True, exist_ok=True)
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
        _write_cases(folder, labels, truth, outputs)
        raw_summary = _write_payments(folder / "raw", simulation, outputs)

    new = [verdict.time_ms for verdict in truth if verdict.case_type == NEW_TYPE]
    appearance = f"; type {NEW_TYPE} first appears at {format_time(new[0])}" if new else ""
    click.echo(f"{folder / 'history.ccr'}: {simulation.history_records:,} records")
    click.echo(
        f"{folder / 'live.ccr'}: {simulation.records - simulation.history_records:,} records{appearance}"
    )
    click.echo(f"{folder / 'labels.csv'}: {len(labels):,} labelled cases")
    click.echo(f"{folder / 'truth.csv'}: all {len(truth):,} cases")
    click.echo(raw_summary)


def _write_payments(folder: Path, simulation: Simulation, outputs: ExitStack) -> str:
    labels: list[Verdict] = []
    truth: list[Verdict] = []
    whole, history, live = (
        outputs.enter_context(outputs.enter_context(replacing(folder / name)).open("wb"))
        for name in ("payments.csv", "history.csv", "live.csv")
    )
    for part in payments(simulation):
        for stream in (whole, live if part.is_live else history):
            rows = part.frame.write_csv(
                include_header=not stream.tell(), datetime_format="%Y-%m-%dT%H:%M:%S%.3fZ", float_precision=2
            )
            stream.write(rows.encode())
        labels += part.labels
        truth += part.truth
    _write_cases(folder, labels, truth, outputs)
    return (
        f"{folder / 'payments.csv'}: {simulation.records:,} card payments, with {len(labels):,} of their "
        f"{len(truth):,} cases in {folder / 'labels.csv'}"
    )


def _write_cases(folder: Path, labels: list[Verdict], truth: list[Verdict], outputs: ExitStack) -> None:
    by_arrival = sorted(labels, key=lambda verdict: verdict.labelled_at_ms)
    write_labels(outputs.enter_context(replacing(folder / "labels.csv")), by_arrival)
    write_labels(outputs.enter_context(replacing(folder / "truth.csv")), truth)
