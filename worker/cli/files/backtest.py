"""`ccrwatch backtest`"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.cli import history_options as options
from ccrwatch.worker.cli.files.table_options import date_order_option, decimal_option
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.cli.policy_options import policy_options
from ccrwatch.worker.cli.tables import printable
from ccrwatch.worker.jobs.backtest.job import backtest
from ccrwatch.worker.jobs.backtest.options import MOST_PARTITIONS, BacktestOptions, Topic, parse_offsets
from ccrwatch.worker.jobs.history import check_outputs
from ccrwatch.worker.jobs.model_files import read_model
from ccrwatch.worker.reports.backtest.outputs import Outputs
from ccrwatch.worker.reports.backtest.results.detection import Json
from ccrwatch.worker.reports.backtest.terminal import summary
from ccrwatch.worker.settings import Settings

_AS_GIVEN = ("truth", "partitions", "frozen", "in_sample", "policy", "label_delay_ms", "sampled", "threads")


output_options = options.together(
    click.option(
        "--truth",
        type=options.PATH,
        multiple=True,
        help="Judge by these labels; no model gets them.",
    ),
    click.option(
        "--scores", type=options.FILE, metavar="OUT.csv", help="Write each record's score and alert."
    ),
    click.option("--report", type=options.FILE, metavar="OUT.html", help="Write the report, as one page."),
    click.option("--json", type=options.FILE, metavar="OUT.json", help="Write the report's figures."),
)


@click.command()
@click.argument("paths", metavar="[CCR...|TABLE]", nargs=-1, type=options.PATH)
@click.option("--topic", help="Replay this topic, of records or raw events, instead of files.")
@click.option(
    "--model",
    "model_paths",
    type=options.FILE,
    multiple=True,
    required=True,
    help="Repeat it to compare models.",
)
@options.labels_option
@click.option(
    "--partitions",
    type=click.IntRange(1, MOST_PARTITIONS),
    help="Spread the records as they would be live (1).",
)
@click.option("--frozen", is_flag=True, help="Score without learning.")
@click.option("--in-sample", is_flag=True, help="Also score the records in the training range.")
@output_options
@policy_options
@options.from_option
@options.to_option
@click.option(
    "--offsets",
    type=options.Parsed("[partition:]start-stop", parse_offsets),
    multiple=True,
    help="Of the topic, up to but not including the stop. Repeat it for more partitions.",
)
@options.label_delay_option
@options.sampled_option
@options.layout_option
@click.option("--recipe", type=options.FILE, help="Encodes a table for a model that carries no recipe.")
@decimal_option
@date_order_option
@click.option("--threads", type=click.IntRange(1), help="No result depends on it (one for each core).")
@kafka_options
def command(settings: Settings, topic: str | None, **given: Any) -> None:
    """Replay .ccr files, a table or a topic as the worker would, and report what the models catch.

    Each label is released at its arrival time. Without --labels, a table's label column gives them,
    and with --topic the cases topic.
    """
    if given["paths"] and given["offsets"]:
        raise InputError("--offsets is for --topic; cut files with --from and --to")
    history, outputs = options.history_of(given), Outputs(given["scores"], given["json"], given["report"])
    chosen = BacktestOptions(
        Topic(topic, settings, dict(given["offsets"])) if topic else None,
        **{name: given[name] for name in _AS_GIVEN},
    )
    check_outputs(outputs, [*history.inputs, *given["model_paths"], *chosen.truth])
    models = {str(path): read_model(path) for path in given["model_paths"]}
    show(backtest(history, models, chosen, outputs, options.TERMINAL), outputs)


def show(results: Json, outputs: Outputs, before: Sequence[str] = ()) -> None:
    for note in results["notes"]:
        click.echo(f"note: {printable(note)}", err=True)
    is_taken = Path("/dev/stdout") in outputs
    for line in (*before, *summary(results)):
        click.echo(printable(line), err=is_taken)
